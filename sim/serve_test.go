package sim_test

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/sim"
)

const milli = time.Millisecond

func arrivalsAt(millis ...time.Duration) (arrivals []sim.Arrival) {
	for _, at := range millis {
		arrivals = append(arrivals, sim.Arrival{At: at * milli})
	}
	return arrivals
}

func solo(m sim.Model) sim.Config {
	return sim.Config{Options: batching.Options{Workers: 1}, Models: []sim.Model{m}}
}

func mustRun(t *testing.T, c sim.Config) sim.Report {
	t.Helper()
	r, err := sim.Run(c)
	require.NoError(t, err)
	return r
}

func TestRunReportsAWorkedExample(t *testing.T) {
	// [0 1] runs from 1 to 13; [2 3] waits, and keeps 4 out; it runs from 13 to 25.
	// [30] times out at 35 and runs until 46.
	r := mustRun(t, solo(sim.Model{
		Options:  batching.QueueOptions{Name: "m", MaxBatchSize: 2, BatchTimeout: 5 * milli, MaxEnqueuedBatches: 1},
		Cost:     sim.Line(milli, 10*milli),
		Arrivals: arrivalsAt(30, 0, 1, 2, 3, 4),
		Target:   16 * milli,
	}))
	require.Equal(t, sim.Report{Duration: 46 * milli, Workers: 1, WorkerUse: 35.0 / 46, Queues: []sim.QueueReport{{
		Name: "m", Requests: 6, Served: 5, OnTime: 3, Full: 1,
		Mean: 86 * milli / 5, P50: 16 * milli, P90: 23 * milli, P99: 23 * milli, Max: 23 * milli,
		Batches: 3, BatchSizes: map[int]int{1: 1, 2: 2}, Items: 5, Size: 5, WorkerUse: 35.0 / 46,
	}}}, r)
	require.Equal(t, 1, r.Queues[0].Refused())
	require.InDelta(t, 0.5, r.Queues[0].OnTimeShare(), 1e-9)
	require.InDelta(t, 5.0/3, r.Queues[0].MeanBatchSize(), 1e-9)
}

func TestRunLeavesOutTheWarmUp(t *testing.T) {
	c := solo(sim.Model{Cost: sim.Line(0, 10*milli), Arrivals: arrivalsAt(0, 1, 20)})
	c.Warmup = 15 * milli
	r := mustRun(t, c)
	require.Equal(t, 15*milli, r.Duration)
	require.InDelta(t, 1, r.WorkerUse, 1e-9)
	require.Equal(t, 1, r.Queues[0].Requests)
	require.Equal(t, 1, r.Queues[0].Batches)
}

func TestRunServesBatchesThatWouldWaitForEver(t *testing.T) {
	r := mustRun(t, solo(sim.Model{
		Options: batching.QueueOptions{BatchTimeout: 1<<63 - 1}, Cost: sim.Line(0, milli), Arrivals: arrivalsAt(0, 7),
	}))
	require.Equal(t, 2, r.Queues[0].Served)
	require.Equal(t, 8*milli, r.Duration)
}

func TestPercentilesAreThoseOfTheSortedLatencies(t *testing.T) {
	for seed := range uint64(20) {
		m := sim.Model{
			Options: batching.QueueOptions{MaxBatchSize: 8}, Cost: sim.Line(milli/4, milli),
			Arrivals: sim.Poisson(2000, time.Duration(1+seed*seed)*5*milli, seed),
		}
		var all []time.Duration
		c := solo(m)
		c.OnBatch = func(b sim.BatchRecord) {
			for _, i := range b.Requests {
				all = append(all, b.End-m.Arrivals[i].At)
			}
		}
		q := mustRun(t, c).Queues[0]
		slices.Sort(all)
		at := func(percent int) time.Duration { return all[(len(all)*percent+99)/100-1] }
		require.Equal(t, []time.Duration{at(50), at(90), at(99), at(100)}, []time.Duration{q.P50, q.P90, q.P99, q.Max})
	}
}

func TestRunNamesWhatIsWrong(t *testing.T) {
	line, one := sim.Line(0, milli), arrivalsAt(0)
	for want, c := range map[string]sim.Config{
		"Options.Workers is -1": {Options: batching.Options{Workers: -1}},
		"appears twice":         {Options: batching.Options{Devices: []batching.Device{{Name: "a"}, {Name: "a"}}}},
		"has no Cost":           solo(sim.Model{}),
		"Target is -1ns":        solo(sim.Model{Cost: line, Target: -1}),
		"arrival 1 is at -1ms":  solo(sim.Model{Cost: line, Arrivals: arrivalsAt(0, -1)}),
		"with size -2":          solo(sim.Model{Cost: line, Arrivals: []sim.Arrival{{Size: -2}}}),
		"MaxBatchSize is -1":    solo(sim.Model{Cost: line, Options: batching.QueueOptions{MaxBatchSize: -1}}),
		`no device "gpu"`:       solo(sim.Model{Cost: line, Options: batching.QueueOptions{Devices: []string{"gpu"}}}),
		"takes -1ms":            solo(sim.Model{Cost: sim.Line(0, -milli), Arrivals: one}),
		"negative or too long":  solo(sim.Model{Cost: sim.Line(1<<63-1, 1<<63-1), Arrivals: one}),
	} {
		_, err := sim.Run(c)
		require.ErrorContains(t, err, want)
	}
}

// drawConfig draws a server that is loaded enough for its options to matter. Times
// are random to the nanosecond, so that no two causes coincide: a real pool would
// take those in any order.
func drawConfig(seed uint64) sim.Config {
	r := rand.New(rand.NewPCG(seed, 0))
	between := func(lo, hi time.Duration) time.Duration { return lo + time.Duration(r.Int64N(int64(hi-lo))) }
	policies := []batching.Policy{
		nil, batching.Weighted(), batching.FairTime(), batching.Ranked(), batching.LongTail(), batching.EarliestDeadline(),
	}
	c := sim.Config{Options: batching.Options{Workers: 1 + r.IntN(3), Policy: policies[seed%6]}}
	if r.IntN(3) == 0 {
		c.Options.Devices = []batching.Device{{Name: "a"}, {Name: "b", Limits: map[string]int64{batching.Slots: 2}}}
	}
	for i := range 1 + r.IntN(3) {
		m := sim.Model{
			Options: batching.QueueOptions{
				Name: fmt.Sprint(i), MaxBatchSize: 16, MaxEnqueuedBatches: 1 + r.IntN(4), Weight: r.IntN(4), MaxInFlight: r.IntN(3),
			},
			Cost:     sim.Line(between(milli/10, milli), between(milli, 5*milli)),
			Arrivals: sim.Bursty(float64(300+r.IntN(1500)), 200*milli, 2, 20*milli, r.Uint64()),
		}
		o := &m.Options
		switch r.IntN(4) {
		case 0:
			o.BatchTimeout = between(milli, 5*milli)
		case 1, 2:
			o.LatencyTarget = between(15*milli, 40*milli)
		}
		sized, keys, priorities := r.IntN(3) == 0, 1+2*r.IntN(2), 1+r.IntN(2)
		if sized {
			o.PadToLongest, o.BucketByLength = r.IntN(2) == 0, r.IntN(2) == 0
		} else if r.IntN(3) == 0 {
			o.AllowedSizes, o.Rounding = []int{2, 4, 16}, batching.Rounding(r.IntN(3))
		}
		if c.Options.Devices != nil && r.IntN(2) == 0 {
			o.Devices = []string{"b"}
		}
		for j := range m.Arrivals {
			a := &m.Arrivals[j]
			a.Key, a.Priority = int32(r.IntN(keys)), batching.Priority(r.IntN(priorities))
			if sized {
				a.Size = 1 + r.IntN(5)
			}
		}
		c.Models = append(c.Models, m)
	}
	return c
}

// A ran is a batch, as both the simulator and a real callback see it.
type ran struct {
	batching.BatchInfo
	Start    time.Duration
	Requests []int
}

// runPool serves c with a real pool. It must be called in a synctest bubble.
func runPool(t *testing.T, c sim.Config) (batches []ran, stats []batching.Stats) {
	t.Helper()
	pool, err := batching.NewPool(c.Options)
	require.NoError(t, err)
	var (
		mu       sync.Mutex
		wg       sync.WaitGroup
		batchers []*batching.Batcher[int, int]
		start    = time.Now()
	)
	for _, m := range c.Models {
		var options []batching.BatcherOption[int]
		if slices.ContainsFunc(m.Arrivals, func(a sim.Arrival) bool { return a.Key != 0 }) {
			options = append(options, batching.WithKey(func(i int) int32 { return m.Arrivals[i].Key }))
		}
		if slices.ContainsFunc(m.Arrivals, func(a sim.Arrival) bool { return a.Size > 0 }) {
			options = append(options, batching.WithSize(func(i int) int { return m.Arrivals[i].Size }))
		}
		b, err := batching.NewBatcher(pool, m.Options, func(ctx context.Context, in []int) ([]int, error) {
			info, _ := batching.BatchInfoFromContext(ctx)
			mu.Lock()
			batches = append(batches, ran{info, time.Since(start), slices.Clone(in[:info.Items])})
			mu.Unlock()
			time.Sleep(m.Cost(info))
			return in, nil
		}, options...)
		require.NoError(t, err)
		batchers = append(batchers, b)
		wg.Go(func() {
			for i, a := range m.Arrivals {
				time.Sleep(a.At - time.Since(start))
				wg.Go(func() { _, _ = b.TryDo(batching.WithPriority(t.Context(), a.Priority), i) })
			}
		})
	}
	wg.Wait()
	require.NoError(t, pool.Close())
	for _, b := range batchers {
		stats = append(stats, b.Stats())
	}
	return batches, stats
}

func TestRunFormsExactlyTheBatchesOfARealPool(t *testing.T) {
	inOrder := func(batches []ran) []ran {
		return slices.SortedFunc(slices.Values(batches), func(a, b ran) int {
			return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.Queue, b.Queue), a.Requests[0]-b.Requests[0])
		})
	}
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			c := drawConfig(seed)
			var simulated []ran
			c.OnBatch = func(b sim.BatchRecord) {
				simulated = append(simulated, ran{b.BatchInfo, b.Start, slices.Clone(b.Requests)})
			}
			report := mustRun(t, c)
			c.OnBatch = nil
			require.Equal(t, report, mustRun(t, c), "a second run")

			synctest.Test(t, func(t *testing.T) {
				served, stats := runPool(t, c)
				served, simulated = inOrder(served), inOrder(simulated)
				for i := range min(len(served), len(simulated)) {
					require.Equal(t, served[i], simulated[i], "batch %d", i)
				}
				require.Len(t, simulated, len(served))
				for i, s := range stats {
					q := report.Queues[i]
					require.Equal(t, len(c.Models[i].Arrivals), q.Requests)
					require.Equal(t,
						[]int64{s.Refused.Full, s.Refused.TooLate, s.Evicted, s.Expired, s.Items, s.Padding},
						[]int64{int64(q.Full), int64(q.TooLate), int64(q.Evicted), int64(q.Expired), int64(q.Served), q.Padding})
				}
			})
		})
	}
}

func BenchmarkRun(b *testing.B) {
	for _, c := range []struct {
		name    string
		options batching.QueueOptions
		policy  batching.Policy
	}{
		{"timeout", batching.QueueOptions{MaxBatchSize: 16, BatchTimeout: 5 * milli}, nil},
		{"target", batching.QueueOptions{LatencyTarget: 50 * milli}, batching.EarliestDeadline()},
	} {
		for _, size := range []struct{ models, requests int }{{1, 1e6}, {1, 1e7}, {8, 1e6}} {
			b.Run(fmt.Sprintf("%s/models=%d/requests=%d", c.name, size.models, size.requests), func(b *testing.B) {
				const rate = 4500
				config := sim.Config{Options: batching.Options{Workers: 8, Policy: c.policy}}
				for i := range size.models {
					config.Models = append(config.Models, sim.Model{
						Options: c.options, Cost: sim.Line(milli, 5*milli),
						Arrivals: sim.Poisson(rate/float64(size.models), time.Duration(size.requests)*time.Second/rate, uint64(i)),
					})
				}
				for b.Loop() {
					_, err := sim.Run(config)
					require.NoError(b, err)
				}
				b.ReportMetric(float64(b.N*size.requests)/b.Elapsed().Seconds()/1e6, "Mrequests/s")
			})
		}
	}
}
