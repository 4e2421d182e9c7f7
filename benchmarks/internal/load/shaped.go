package load

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

// Shaped is a [RoundTrip] through a Batcher that shapes its batches. So that they
// are of one size whatever the shape, only full ones leave until the turn is over.
// That takes callers enough to fill a batch of every key or bucket.
type Shaped struct {
	Callers   int // at most the items of the budget
	BatchSize int

	// Each of these may be nil.
	Options  func(*batching.QueueOptions)
	Item     batching.BatcherOption[uint64]
	Priority func(in uint64) batching.Priority
}

// Turn measures the time for each call of all the callers together.
func (s Shaped) Turn(b contest.Budget) (contest.Sample, error) {
	c := config(s.BatchSize, time.Hour, s.Callers)
	pool, err := entrant.NewPool(c)
	if err != nil {
		return nil, err
	}
	got := newTally(s.BatchSize, 0)
	service, err := s.serve(pool, entrant.QueueOptions(c), got, b.Time)
	if err != nil {
		return nil, err
	}
	var m meter
	want, err := RoundTrip{Callers: min(s.Callers, b.Items)}.call(&m, service, b.Time)
	if err := errors.Join(err, service.Close()); err != nil {
		return nil, err
	}
	err = m.credit(int(want.units), want, got)
	return m.sample(), err
}

// serve starts a batcher whose timeout falls to 0 at d after the first call.
func (s Shaped) serve(pool *batching.Pool, opts batching.QueueOptions, got *tally, d time.Duration) (entrant.Service, error) {
	if s.Options != nil {
		s.Options(&opts)
	}
	var options []batching.BatcherOption[uint64]
	if s.Item != nil {
		options = append(options, s.Item)
	}
	b, err := batching.NewBatcher(pool, opts, func(ctx context.Context, in []uint64) ([]uint64, error) {
		info, _ := batching.BatchInfoFromContext(ctx)
		got.answer(in[:info.Items])
		return in, nil
	}, options...)
	if err != nil {
		return entrant.Service{}, err
	}

	opts.BatchTimeout = 0
	startTimer := sync.OnceFunc(func() {
		time.AfterFunc(d, func() { _ = b.Reconfigure(opts) }) // if it fails, the turn is reported as stuck
	})
	do := func(ctx context.Context, in uint64) (uint64, error) {
		startTimer()
		if s.Priority != nil {
			ctx = batching.WithPriority(ctx, s.Priority(in))
		}
		return b.Do(ctx, in)
	}
	return entrant.Service{Do: do, Close: pool.Close}, nil
}
