// Package workload holds the loads by which latency targets are measured, and
// serves them in the simulator or on a real pool.
package workload

import (
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/sim"
)

// A Model is one queue, whose batch of n takes PerItem × n + PerBatch.
type Model struct {
	PerItem, PerBatch, Target time.Duration
	Share                     float64 // of the requests, relative to the other models
}

// Fit returns the largest batch that takes at most d, or 1.
func (m Model) Fit(d time.Duration) int { return max(int((d-m.PerBatch)/m.PerItem), 1) }

// A Work is models that share workers.
type Work struct {
	Workers int
	Models  []Model
	Seed    uint64
	Noise   float64 // each batch's cost is off by up to this fraction, either way

	// Trace, if not nil, replaces Poisson arrivals. It has rising times from 0 to 1,
	// and each goes to a model drawn by share.
	Trace []float64
}

func ms(n float64) time.Duration { return time.Duration(n * float64(time.Millisecond)) }

// Alone is a published ResNet profile with a target of 25 ms.
func Alone() Work {
	w := Eight()
	w.Models = w.Models[:1]
	return w
}

// Eight is four models, each with a tight and a loose target.
func Eight() Work {
	w := Work{Workers: 8}
	for _, m := range []struct{ perItem, perBatch, tight, loose, share float64 }{
		{1.082, 5.204, 25, 100, 4},
		{0.25, 4, 20, 60, 8},
		{5, 18, 70, 250, 1},
		{0.5, 12, 40, 150, 2},
	} {
		for _, target := range []float64{m.tight, m.loose} {
			w.Models = append(w.Models, Model{ms(m.perItem), ms(m.perBatch), ms(target), m.share})
		}
	}
	return w
}

// Mix draws 2 to 8 models on 2, 4, 8 or 16 workers.
func Mix(seed uint64) Work {
	r := rand.New(rand.NewPCG(seed, 0))
	logUniform := func(lo, hi float64) float64 { return lo * math.Pow(hi/lo, r.Float64()) }
	w := Work{Workers: 2 << r.IntN(4), Seed: seed}
	for range 2 + r.IntN(7) {
		perItem, perBatch := logUniform(0.2, 5), logUniform(3, 20)
		target := (perItem + perBatch) * logUniform(3, 15)
		w.Models = append(w.Models, Model{ms(perItem), ms(perBatch), ms(target), logUniform(1, 8)})
	}
	return w
}

// Part returns the fraction of the requests that go to model i.
func (w Work) Part(i int) float64 {
	sum := 0.0
	for _, m := range w.Models {
		sum += m.Share
	}
	return w.Models[i].Share / sum
}

// Ceiling returns the requests a second that the workers would serve if every batch
// were as large as its target allows.
func (w Work) Ceiling() float64 {
	seconds := 0.0 // of a worker, for each request
	for i, m := range w.Models {
		n := m.Fit(m.Target)
		seconds += w.Part(i) * (m.PerItem*time.Duration(n) + m.PerBatch).Seconds() / float64(n)
	}
	return float64(w.Workers) / seconds
}

// Arrivals returns each model's requests, at a total rate a second for a time.
func (w Work) Arrivals(rate float64, length time.Duration) [][]sim.Arrival {
	all := make([][]sim.Arrival, len(w.Models))
	if w.Trace == nil {
		for i := range all {
			all[i] = sim.Poisson(rate*w.Part(i), length, w.Seed<<8+uint64(i))
		}
		return all
	}
	r := rand.New(rand.NewPCG(w.Seed, 1))
	for k, n := 0, len(w.Trace); ; k++ { // the trace is repeated
		at := time.Duration((float64(k/n) + w.Trace[k%n]) * float64(n) / rate * float64(time.Second))
		if at >= length {
			return all
		}
		i := 0
		for left := r.Float64(); i < len(all)-1 && left >= w.Part(i); i++ {
			left -= w.Part(i)
		}
		all[i] = append(all[i], sim.Arrival{At: at})
	}
}

// A Setup is a way to configure the pool and its queues.
type Setup struct {
	Policy  batching.Policy
	Options func(Model) batching.QueueOptions
}

// Targets sets nothing but the targets, and the policy that goes with them.
func Targets() Setup {
	return Setup{batching.EarliestDeadline(), func(m Model) batching.QueueOptions {
		return batching.QueueOptions{LatencyTarget: m.Target}
	}}
}

// Config returns one run. It holds the state of the noise, so it is used once.
func (w Work) Config(s Setup, arrivals [][]sim.Arrival, warmup time.Duration) sim.Config {
	c := sim.Config{Options: batching.Options{Workers: w.Workers, Policy: s.Policy}, Warmup: warmup}
	for i, m := range w.Models {
		line, r := sim.Line(m.PerItem, m.PerBatch), rand.New(rand.NewPCG(w.Seed, 2+uint64(i)))
		cost := func(b batching.BatchInfo) time.Duration {
			return time.Duration(float64(line(b)) * (1 + w.Noise*(2*r.Float64()-1)))
		}
		opts := s.Options(m)
		opts.Name = fmt.Sprint(i)
		c.Models = append(c.Models, sim.Model{Options: opts, Cost: cost, Arrivals: arrivals[i], Target: m.Target})
	}
	return c
}
