package load

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

// RoundTrip is callers that each send a request, check its result and send the
// next. Each has its own cancellable context.
type RoundTrip struct {
	Callers   int
	BatchSize int
	Timeout   time.Duration
	Parent    context.Context // of the callers' contexts; may be nil
}

// Turn returns the turn of the contestant that newService starts. It measures
// the time for each call of all the callers together: the inverse of throughput.
func (r RoundTrip) Turn(newService entrant.ServiceMaker) contest.Turn {
	return func(b contest.Budget) (contest.Sample, error) {
		got := newTally(r.BatchSize, 0)
		service, err := newService(config(r.BatchSize, r.Timeout, r.Callers), got.answer)
		if err != nil {
			return nil, err
		}
		var m meter
		want, err := r.call(&m, service, b.Time)
		if err := errors.Join(err, service.Close()); err != nil {
			return nil, err
		}
		err = m.credit(int(want.units), want, got)
		return m.sample(), err
	}
}

// call keeps the callers busy for d from the first call, and returns what they sent.
func (r RoundTrip) call(m *meter, service entrant.Service, d time.Duration) (digest, error) {
	var stop atomic.Bool
	timer := time.AfterFunc(time.Hour, func() { stop.Store(true) })
	defer timer.Stop()
	startTimer := sync.OnceFunc(func() { timer.Reset(d) })

	var units atomic.Int64
	var sum atomic.Uint64
	caller := func(int) error {
		ctx, cancel := context.WithCancel(cmp.Or(r.Parent, context.Background()))
		defer cancel()
		startTimer()
		var sent digest
		for in := rand.Uint64(); sent.units == 0 || !stop.Load(); in++ {
			out, err := service.Do(ctx, in)
			if err == nil {
				err = checkResult(in, out)
			}
			if err != nil {
				return err
			}
			sent.add(in, 1)
		}
		units.Add(sent.units)
		sum.Add(sent.sum)
		return nil
	}
	err := m.race(r.Callers, caller, func() error { return nil })
	return digest{units: units.Load(), sum: sum.Load()}, err
}

// Lone is a round trip with one caller, which times each of its calls. Its
// percentiles are of the time that a call takes beyond the timeout.
type Lone struct {
	BatchSize int
	Timeout   time.Duration
}

// Turn returns the turn of the contestant that newService starts.
func (l Lone) Turn(newService entrant.ServiceMaker) contest.Turn {
	return func(b contest.Budget) (contest.Sample, error) {
		var delays []time.Duration
		timed := func(c entrant.Config, f entrant.BatchFunc) (entrant.Service, error) {
			service, err := newService(c, f)
			do := service.Do
			service.Do = func(ctx context.Context, in uint64) (uint64, error) {
				start := time.Now()
				out, err := do(ctx, in)
				delays = append(delays, time.Since(start)-l.Timeout)
				return out, err
			}
			return service, err
		}
		sample, err := RoundTrip{Callers: 1, BatchSize: l.BatchSize, Timeout: l.Timeout}.Turn(timed)(b)
		if err != nil {
			return nil, err
		}
		slices.Sort(delays)
		if delays[0] < 0 {
			return nil, fmt.Errorf("a call returned %v before its timeout of %v", -delays[0], l.Timeout)
		}
		for metric, percent := range map[contest.Metric]int{P50: 50, P99: 99} {
			sample[metric] = float64(delays[len(delays)*percent/100]) / float64(time.Microsecond)
		}
		return sample, nil
	}
}
