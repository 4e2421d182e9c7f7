package main

import (
	"math"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/workload"
	"github.com/batching/batching/sim"
)

const (
	inTime    = 0.99  // what every model must answer in time at a rate that counts as goodput
	precision = 1.005 // of a search
	endless   = 1 << 20
)

// An engine serves runs: the simulator, or a real pool.
type engine struct {
	name  string
	serve func(sim.Config) (workload.Counts, error)
}

var simulator = engine{"simulator", workload.Simulate}

// A bench measures one work. After a failure its figures mean nothing, and err says
// why.
type bench struct {
	workload.Work
	requests int // in a run, at least
	err      error

	// The arrivals of the last run, which a grid uses many times.
	rate     float64
	length   time.Duration
	arrivals [][]sim.Arrival
}

// lengthAt returns the length of a run: enough for the requests, and for a backlog
// to outgrow the loosest target.
func (b *bench) lengthAt(rate float64) time.Duration {
	length := time.Duration(float64(b.requests) / rate * float64(time.Second))
	for _, m := range b.Models {
		length = max(length, m.Target*time.Duration(b.requests)/2500)
	}
	return length
}

// run offers a rate for a time, of which the first tenth is a warm-up. It also
// returns the seconds that are counted.
func (b *bench) run(e engine, s workload.Setup, rate float64, length time.Duration) (workload.Counts, float64) {
	if rate != b.rate || length != b.length {
		b.rate, b.length, b.arrivals = rate, length, b.Arrivals(rate, length)
	}
	warmup := length / 10
	counts, err := e.serve(b.Config(s, b.arrivals, warmup))
	if err != nil {
		b.err = err
	}
	return counts, (length - warmup).Seconds()
}

func (b *bench) sustains(e engine, s workload.Setup, rate float64) bool {
	counts, _ := b.run(e, s, rate, b.lengthAt(rate))
	return b.err == nil && counts.Worst() >= inTime
}

// goodput returns the highest rate that is sustained, or 0 if not even a thousandth
// of the ceiling is.
func (b *bench) goodput(e engine, s workload.Setup) float64 {
	for hi := b.Ceiling(); hi > b.Ceiling()/1000; hi /= 1.5 {
		if b.sustains(e, s, hi/1.5) {
			return b.bisect(e, s, hi/1.5, hi)
		}
	}
	return 0
}

// bisect narrows down goodput from a rate that is sustained and one that is not.
func (b *bench) bisect(e engine, s workload.Setup, lo, hi float64) float64 {
	for hi > lo*precision {
		if mid := math.Sqrt(lo * hi); b.sustains(e, s, mid) {
			lo = mid
		} else {
			hi = mid
		}
	}
	return lo
}

// untuned is what many start with: batch 32 and timeout 0, in round robin.
var untuned = workload.Setup{Options: func(workload.Model) batching.QueueOptions {
	return batching.QueueOptions{MaxBatchSize: 32, MaxEnqueuedBatches: endless}
}}

// A tuning gives each queue a batch size and a timeout, in round robin. Unlike a
// target, it is made with knowledge of the costs.
type tuning struct {
	batch, timeout time.Duration // what a full batch and the timeout take, in percent of the target
	depth          int
}

func (t tuning) setup() workload.Setup {
	return workload.Setup{Options: func(m workload.Model) batching.QueueOptions {
		return batching.QueueOptions{
			MaxBatchSize:       m.Fit(m.Target * t.batch / 100),
			BatchTimeout:       m.Target * t.timeout / 100,
			MaxEnqueuedBatches: t.depth,
		}
	}}
}

// grid returns the tunings to try, a likely one first.
func grid(depth int) []tuning {
	all := []tuning{{50, 20, depth}}
	for batch := time.Duration(20); batch <= 95; batch += 5 {
		for _, timeout := range []time.Duration{0, 2, 5, 10, 15, 20, 25, 30, 35, 40, 50, 60} {
			all = append(all, tuning{batch, timeout, depth})
		}
	}
	return all
}

// tune returns the tuning with the highest goodput, and that. It goes round the
// grid until none sustains more than the best.
func (b *bench) tune() (best tuning, goodput float64) {
	all := grid(endless)
	best, goodput = all[0], max(b.goodput(simulator, all[0].setup()), b.Ceiling()/1000)
	for i, failures := 1, 0; failures < len(all); i = (i + 1) % len(all) {
		s, rate := all[i].setup(), goodput*precision
		if failures++; b.sustains(simulator, s, rate) {
			best, goodput, failures = all[i], b.bisect(simulator, s, rate, b.Ceiling()), 0
		}
	}
	return best, goodput
}

// answered returns the requests a second that are answered in time at a rate.
func (b *bench) answered(e engine, s workload.Setup, rate float64) float64 {
	counts, seconds := b.run(e, s, rate, b.lengthAt(rate))
	return float64(counts.OnTime()) / seconds
}

// tuneForOverload returns the tuning that answers most in time at a rate, when a
// short queue refuses the rest.
func (b *bench) tuneForOverload(rate float64) (best tuning) {
	most := -1.0
	for depth := 1; depth <= 4; depth++ {
		for _, t := range grid(depth) {
			if t.timeout != 20 { // under overload batches fill before any timeout
				continue
			}
			if n := b.answered(simulator, t.setup(), rate); n > most {
				best, most = t, n
			}
		}
	}
	return best
}

// kept returns what is left of a goodput when so many times that is offered: in
// all, and for the model that keeps least of its own.
func (b *bench) kept(e engine, s workload.Setup, goodput, times float64) (all, least float64) {
	counts, seconds := b.run(e, s, goodput*times, b.lengthAt(goodput))
	least = math.Inf(1)
	for i, c := range counts {
		least = min(least, float64(c.OnTime)/seconds/(goodput*b.Part(i)))
	}
	return float64(counts.OnTime()) / seconds / goodput, least
}
