package study

import (
	"github.com/batching/batching"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
	"github.com/batching/batching/sim"
)

// A Policy is the name of the function that returns a batching.Policy.
type Policy string

// The policies.
const (
	RoundRobin       Policy = "RoundRobin"
	Weighted         Policy = "Weighted"
	FairTime         Policy = "FairTime"
	EarliestDeadline Policy = "EarliestDeadline"
	Ranked           Policy = "Ranked"
	LongTail         Policy = "LongTail"
)

// Policies lists the policies.
var Policies = []Policy{RoundRobin, Weighted, FairTime, EarliestDeadline, Ranked, LongTail}

var newPolicy = map[Policy]func() batching.Policy{
	RoundRobin:       batching.RoundRobin,
	Weighted:         batching.Weighted,
	FairTime:         batching.FairTime,
	EarliestDeadline: batching.EarliestDeadline,
	Ranked:           batching.Ranked,
	LongTail:         batching.LongTail,
}

// A Setting is all the options of a pool and its queues.
type Setting struct {
	Workers int
	Policy  Policy
	Queues  []batching.QueueOptions // like the workload
}

// Run simulates s. It calls onBatch, unless that is nil, as each batch starts.
func (s Setting) Run(w workload.Workload, onBatch func(sim.BatchRecord)) (sim.Report, error) {
	c := sim.Config{Options: batching.Options{Workers: s.Workers, Policy: newPolicy[s.Policy]()}, OnBatch: onBatch}
	for i, m := range w {
		c.Models = append(c.Models, sim.Model{Options: s.Queues[i], Cost: m.Cost, Arrivals: m.Arrivals, Target: m.Target})
	}
	return sim.Run(c)
}

// given returns the options as the user has set them.
func given(w workload.Workload, workers int, policy Policy) Setting {
	s := Setting{Workers: workers, Policy: policy}
	for _, m := range w {
		if m.LatencyTarget {
			m.Options.LatencyTarget = m.Target
		}
		s.Queues = append(s.Queues, m.Options)
	}
	return s
}

// defaults returns no more options than the models themselves demand.
func defaults(w workload.Workload, workers int) Setting {
	s := Setting{Workers: workers, Policy: RoundRobin}
	for i := range w {
		s.Queues = append(s.Queues, fixed(&w[i]))
	}
	return s
}

func fixed(m *workload.Model) batching.QueueOptions {
	o := m.Options
	o.BatchTimeout, o.MaxEnqueuedBatches = 0, 0
	return o
}
