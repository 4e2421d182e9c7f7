package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"time"
)

const (
	heapSamples = 20

	// heapSlack is how far the live heap may move without a leak: it is mostly the
	// calls in progress, and what the runtime keeps for goroutines and timers.
	heapSlack = 1 << 20
)

// A leakWatch compares the process during and after a run with what it was before.
type leakWatch struct {
	goroutines          int
	fdsBefore, fdsAfter int

	heapBefore, heapAfter uint64
	heap                  []uint64 // evenly through the run
}

func watchLeaks() *leakWatch {
	// The runtime opens descriptors for its poller on first use, and keeps them.
	if r, w, err := os.Pipe(); err == nil {
		_, _ = r.Close(), w.Close()
	}
	return &leakWatch{goroutines: runtime.NumGoroutine(), fdsBefore: descriptors(), heapBefore: liveHeap()}
}

// sampleHeap measures the heap as progress goes from 0 to 1, until ctx ends.
func (w *leakWatch) sampleHeap(ctx context.Context, progress func() float64) {
	for len(w.heap) < heapSamples && pause(ctx, 10*time.Millisecond) {
		if progress()*(heapSamples+1) >= float64(len(w.heap)+1) {
			w.heap = append(w.heap, liveHeap())
		}
	}
}

// check is for when every queue has drained.
func (w *leakWatch) check() error {
	w.fdsAfter = descriptors() // before a collection closes forgotten files
	errs := []error{w.checkGoroutines()}
	if w.fdsAfter > w.fdsBefore {
		errs = append(errs, fmt.Errorf("%d descriptors are left", w.fdsAfter-w.fdsBefore))
	}
	if early, late := w.heapTrend(); late > early+heapSlack {
		errs = append(errs, fmt.Errorf("the heap grew under load: %v bytes", w.heap))
	}
	if w.heapAfter = liveHeap(); w.heapAfter > w.heapBefore+heapSlack {
		errs = append(errs, fmt.Errorf("%d bytes of heap are left", w.heapAfter-w.heapBefore))
	}
	return errors.Join(errs...)
}

// checkGoroutines gives those that have been waited for a while to exit.
func (w *leakWatch) checkGoroutines() error {
	for deadline := time.Now().Add(5 * time.Second); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if runtime.NumGoroutine() <= w.goroutines {
			return nil
		}
	}
	var stacks strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&stacks, 1)
	return fmt.Errorf("%d goroutines are left:\n%s", runtime.NumGoroutine()-w.goroutines, &stacks)
}

// heapTrend returns the medians of the first and last thirds of the samples.
func (w *leakWatch) heapTrend() (early, late uint64) {
	n := len(w.heap) / 3
	if n == 0 {
		return 0, 0
	}
	median := func(s []uint64) uint64 { return slices.Sorted(slices.Values(s))[n/2] }
	return median(w.heap[:n]), median(w.heap[len(w.heap)-n:])
}

func (w *leakWatch) String() string {
	early, late := w.heapTrend()
	fds := fmt.Sprintf("%d before, %d after", w.fdsBefore, w.fdsAfter)
	if w.fdsBefore < 0 {
		fds = "not counted on this system"
	}
	return fmt.Sprintf("heap %d KiB before, %d early, %d late, %d after; descriptors %s",
		w.heapBefore>>10, early>>10, late>>10, w.heapAfter>>10, fds)
}

func liveHeap() uint64 {
	runtime.GC()
	runtime.GC() // a sync.Pool outlasts one collection
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}

// descriptors returns the number that are open, or -1 if the system does not
// list them.
func descriptors() int {
	dir, err := os.Open("/dev/fd")
	if err != nil {
		return -1
	}
	defer dir.Close()
	names, err := dir.Readdirnames(0)
	if err != nil {
		return -1
	}
	return len(names)
}
