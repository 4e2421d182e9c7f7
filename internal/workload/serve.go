package workload

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/sim"
)

// A Count is how the requests of one model went, after the warm-up.
type Count struct{ Requests, OnTime int }

// Counts has a Count for each model.
type Counts []Count

// OnTime returns the requests of all models that were answered in time.
func (c Counts) OnTime() (n int) {
	for _, m := range c {
		n += m.OnTime
	}
	return n
}

// Worst returns the least fraction of its requests that a model answered in time.
func (c Counts) Worst() float64 {
	worst := 1.0
	for _, m := range c {
		if m.Requests > 0 {
			worst = min(worst, float64(m.OnTime)/float64(m.Requests))
		}
	}
	return worst
}

// Simulate serves a run with [sim.Run].
func Simulate(c sim.Config) (Counts, error) {
	report, err := sim.Run(c)
	var counts Counts
	for _, q := range report.Queues {
		counts = append(counts, Count{q.Requests, q.OnTime})
	}
	return counts, err
}

// Replay serves a run on a real pool. Each request is a TryDo on a goroutine of its
// own, which times it, and each batch sleeps for its cost: call it inside
// testing/synctest. Arrivals must be in order, and only their times are used.
func Replay(c sim.Config) (Counts, error) {
	pool, err := batching.NewPool(c.Options)
	if err != nil {
		return nil, err
	}
	var (
		start   = time.Now()
		callers sync.WaitGroup
		mu      sync.Mutex // guards counts, failure and the calls of Cost
		counts  = make(Counts, len(c.Models))
		failure error
	)
	for i, m := range c.Models {
		b, err := batching.NewBatcher(pool, m.Options, func(ctx context.Context, in []struct{}) ([]struct{}, error) {
			info, _ := batching.BatchInfoFromContext(ctx)
			mu.Lock()
			took := m.Cost(info)
			mu.Unlock()
			time.Sleep(took)
			return in, nil
		})
		if err != nil {
			callers.Wait()
			return nil, errors.Join(err, pool.Close())
		}
		call := func(at time.Duration) {
			_, err := b.TryDo(context.Background(), struct{}{})
			mu.Lock()
			defer mu.Unlock()
			switch {
			case err != nil && !errors.Is(err, batching.ErrTooLate) && !errors.Is(err, batching.ErrQueueFull):
				failure = err
			case at < c.Warmup:
			case err == nil && time.Since(start)-at <= m.Target:
				counts[i].OnTime++
				fallthrough
			default:
				counts[i].Requests++
			}
		}
		callers.Go(func() {
			for _, a := range m.Arrivals {
				time.Sleep(a.At - time.Since(start))
				callers.Go(func() { call(a.At) })
			}
		})
	}
	callers.Wait()
	return counts, errors.Join(failure, pool.Close())
}
