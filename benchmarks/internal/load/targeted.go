package load

import (
	"context"
	"errors"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

// Targeted is a [RoundTrip] through a Batcher with a latency target or, if that is
// 0, with a timeout of 0.
type Targeted struct {
	Callers   int // at most the items of the budget
	BatchSize int
	Target    time.Duration
	Policy    batching.Policy
}

// Turn measures the time for each call of all the callers together.
func (t Targeted) Turn(b contest.Budget) (contest.Sample, error) {
	c := config(t.BatchSize, 0, t.Callers)
	pool, err := batching.NewPool(batching.Options{Workers: c.Workers, Policy: t.Policy})
	if err != nil {
		return nil, err
	}
	got, opts := newTally(t.BatchSize, 0), entrant.QueueOptions(c)
	opts.LatencyTarget = t.Target
	batcher, err := batching.NewBatcher(pool, opts, func(_ context.Context, in []uint64) ([]uint64, error) {
		got.answer(in)
		return in, nil
	})
	if err != nil {
		return nil, err
	}
	var m meter
	want, err := RoundTrip{Callers: min(t.Callers, b.Items)}.call(&m, entrant.Service{Do: batcher.Do}, b.Time)
	if err := errors.Join(err, pool.Close()); err != nil {
		return nil, err
	}
	err = m.credit(int(want.units), want, got)
	return m.sample(), err
}
