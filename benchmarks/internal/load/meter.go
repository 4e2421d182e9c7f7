// Package load holds the kinds of work that contestants are measured on. Every
// turn checks that all its work was done exactly once, and done right.
package load

import (
	"errors"
	"runtime"
	"sync"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
)

// The figures that turns report. An item is a task, a call, or one input of DoMany.
const (
	NsPerItem      contest.Metric = "ns/item"
	NsPerBatch     contest.Metric = "ns/batch"
	AllocsPerItem  contest.Metric = "allocs/item"
	AllocsPerBatch contest.Metric = "allocs/batch"
	MeanBatch      contest.Metric = "mean batch"
	P50            contest.Metric = "p50 µs"
	P99            contest.Metric = "p99 µs"
	Wakeups        contest.Metric = "wake-ups/s"
	BytesPerQueue  contest.Metric = "bytes/queue"
)

// A meter adds up what the measured parts of a turn cost and achieved.
type meter struct {
	elapsed               time.Duration
	allocs                uint64
	items, units, batches int64
}

// race starts n goroutines, and measures from the moment that it releases them
// together until they and then finish have returned.
func (m *meter) race(n int, work func(i int) error, finish func() error) error {
	var ready, done sync.WaitGroup
	release := make(chan struct{})
	errs := make([]error, n)
	ready.Add(n)
	for i := range n {
		done.Go(func() {
			ready.Done()
			<-release
			errs[i] = work(i)
		})
	}
	ready.Wait()

	allocs, start := mallocs(), time.Now()
	close(release)
	done.Wait()
	err := errors.Join(errs...)
	if err == nil {
		err = finish()
	}
	m.elapsed += time.Since(start)
	m.allocs += mallocs() - allocs
	return err
}

// credit counts items as done, provided that got saw exactly the work in want.
func (m *meter) credit(items int, want digest, got *tally) error {
	m.items += int64(items)
	m.units += want.units
	m.batches += got.batches.Load()
	return got.check(want)
}

func (m *meter) sample() contest.Sample {
	items, batches := float64(m.items), float64(m.batches)
	return contest.Sample{
		NsPerItem:      float64(m.elapsed) / items,
		NsPerBatch:     float64(m.elapsed) / batches,
		AllocsPerItem:  float64(m.allocs) / items,
		AllocsPerBatch: float64(m.allocs) / batches,
		MeanBatch:      float64(m.units) / batches,
	}
}

func mallocs() uint64 {
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.Mallocs
}

// repeat calls f once, and again until d has passed or f fails.
func repeat(d time.Duration, f func() error) error {
	for start := time.Now(); ; {
		if err := f(); err != nil || time.Since(start) >= d {
			return err
		}
	}
}
