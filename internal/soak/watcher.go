package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/batching/batching"
)

// A watcher has one observer that counts the batches of the whole run, and another
// that traces every call for half of the time.
type watcher struct {
	soak                      *soak
	counter                   *batching.Observation
	batches, served, unserved atomic.Int64
}

func (w *watcher) start(s *soak) (err error) {
	w.soak = s
	w.counter, err = s.pool.Observe(batching.Observer{Batch: func(batching.BatchEvent) { w.batches.Add(1) }})
	return err
}

// run switches tracing on and off until ctx ends.
func (w *watcher) run(ctx context.Context) {
	const period = 250 * time.Millisecond
	for pause(ctx, period) {
		tracer, err := w.soak.pool.Observe(batching.Observer{
			Trace:    func(context.Context) context.Context { return context.Background() },
			Batch:    func(e batching.BatchEvent) { w.served.Add(int64(len(e.Callers))) },
			Unserved: func(batching.UnservedEvent) { w.unserved.Add(1) },
		})
		if err != nil {
			w.soak.faults.add("tracing: %v", err)
			return
		}
		pause(ctx, period)
		if running := tracer.Snapshot().Total.Running; running > numWorkers {
			w.soak.faults.add("a snapshot has %d batches running", running)
		}
		tracer.Stop()
	}
}

// check is for when every queue has drained.
func (w *watcher) check(stats batching.Stats) error {
	s, heard := w.counter.Snapshot(), w.batches.Load()
	if heard+s.Dropped != stats.Batches.Total() || len(s.Queues) > 0 {
		return fmt.Errorf("the observer heard of %d and dropped %d of %d batches, and has %d queues left",
			heard, s.Dropped, stats.Batches.Total(), len(s.Queues))
	}
	return nil
}

func (w *watcher) String() string {
	return fmt.Sprintf("heard of %d batches; traced %d callers in batches, and %d unserved",
		w.batches.Load(), w.served.Load(), w.unserved.Load())
}
