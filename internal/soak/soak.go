package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batching/batching"
)

const (
	numWorkers = 4
	numCallers = 512
	numLanes   = pacedSlot + 1
	pacedSlot  = 2 * int(numFronts) // has a LatencyTarget, and any front
)

type config struct {
	calls int64
	seed  uint64
	limit time.Duration
}

// A soak is one run.
type soak struct {
	config
	start  time.Time
	pool   *batching.Pool
	lanes  [numLanes]atomic.Pointer[lane]
	load   load
	memory [numDevices]atomic.Int64 // that callbacks hold
	served served
	faults faults

	claimed atomic.Int64 // calls that callers have undertaken to make
}

// run soaks a pool, prints the figures, and returns the promises that were broken.
func run(cfg config, w io.Writer) error {
	leaks := watchLeaks()
	pool, err := batching.NewPool(batching.Options{
		Name: "soak", Workers: numWorkers, Logger: slog.New(slog.DiscardHandler),
		Policy: batching.FairTime(), Devices: devices(),
	})
	if err != nil {
		return err
	}
	s := &soak{config: cfg, start: time.Now(), pool: pool}

	var watch watcher
	if err := watch.start(s); err != nil {
		return err
	}
	var churn churner
	if err := churn.start(s); err != nil {
		return err
	}
	ctx, stop := context.WithCancel(context.Background())
	var helpers sync.WaitGroup
	helpers.Go(func() { churn.run(ctx) })
	helpers.Go(func() { s.retune(ctx) })
	helpers.Go(func() { s.repair(ctx) })
	helpers.Go(func() { watch.run(ctx) })
	helpers.Go(func() { s.load.regulate(ctx) })
	helpers.Go(func() { leaks.sampleHeap(ctx, s.progress) })
	seen := s.callAll()
	elapsed := time.Since(s.start)
	stop()
	helpers.Wait()
	churn.closeAll()

	// The pool is still open: without queues it must hold nothing.
	leaked := leaks.check()
	stats := pool.Stats()
	fmt.Fprintf(w, "calls        %d in %v, seed %d\n", seen.calls, elapsed.Round(time.Millisecond), cfg.seed)
	fmt.Fprintf(w, "overload     %v\n", s.load.measure(elapsed))
	fmt.Fprintf(w, "items        %v\n", seen)
	fmt.Fprintf(w, "callbacks    %v\n", &s.served)
	fmt.Fprintf(w, "queues       %v\n", &churn)
	fmt.Fprintf(w, "observers    %v\n", &watch)
	fmt.Fprintf(w, "resources    %v\n", leaks)
	return errors.Join(s.faults.err(), reconcile(seen, &s.served, stats), watch.check(stats), leaked, pool.Close())
}

// callAll runs the callers to the end, and returns what they saw.
func (s *soak) callAll() *ledger {
	callers := make([]caller, numCallers)
	var wg sync.WaitGroup
	for i := range callers {
		callers[i] = caller{soak: s, rand: s.newRand(uint64(i) + 1)}
		wg.Go(callers[i].run)
	}
	wg.Wait()
	var total ledger
	for i := range callers {
		total.add(&callers[i].seen)
	}
	return &total
}

// claim returns how many more calls a caller is to make: 0 when the run is over.
func (s *soak) claim() int64 {
	const chunk = 16
	if time.Since(s.start) >= s.limit {
		return 0
	}
	runtime.Gosched() // a caller who is only ever refused would keep its processor
	before := s.claimed.Add(chunk) - chunk
	return max(0, min(chunk, s.calls-before))
}

// progress goes from 0 to 1, by calls or by time.
func (s *soak) progress() float64 {
	return max(float64(s.claimed.Load())/float64(s.calls), float64(time.Since(s.start))/float64(s.limit))
}

func (s *soak) newRand(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(s.seed, stream)) }

// faults collects broken promises as they are seen.
type faults struct {
	mu    sync.Mutex
	count int
	first []error
}

func (f *faults) add(format string, args ...any) {
	const keep = 20
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count++; f.count <= keep {
		f.first = append(f.first, fmt.Errorf(format, args...))
	}
}

func (f *faults) err() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.count == 0 {
		return nil
	}
	return fmt.Errorf("%d faults while running, beginning with:\n%w", f.count, errors.Join(f.first...))
}
