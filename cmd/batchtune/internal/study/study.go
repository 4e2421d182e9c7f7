// Package study simulates settings on a workload, and searches for the best.
package study

import (
	"math"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/batching/batching/cmd/batchtune/internal/workload"
	"github.com/batching/batching/sim"
)

// A Goal is what a setting must achieve. Both fields are in percent.
type Goal struct {
	OnTime   float64 // of each model's requests; a refused one is not on time
	Headroom float64 // the extra load under which that should still hold
}

// Met reports whether each model has enough of its requests on time.
func (g Goal) Met(r sim.Report) bool { return g.allows(missedShare(r.Queues[Worst(r)])) }

func (g Goal) allows(missedShare int64) bool {
	return missedShare <= million-int64(math.Round(g.OnTime*million/100))
}

// stress returns w with the headroom used up.
func (g Goal) stress(w workload.Workload) workload.Workload { return w.Faster(1 + g.Headroom/100) }

// A Label says where a setting comes from.
type Label string

// The labels.
const (
	Given    Label = "given"
	Tuned    Label = "tuned"
	Paced    Label = "LatencyTarget"
	Defaults Label = "defaults"
)

// An Outcome is how a setting does.
type Outcome struct {
	Label Label
	Setting
	Report   sim.Report
	Stressed sim.Report // with the goal's headroom used up
}

// A Verdict says how far a setting meets the goal.
type Verdict string

// The verdicts.
const (
	Met    Verdict = "met"
	Barely Verdict = "met without headroom"
	Missed Verdict = "missed"
)

// Judge returns the verdict on an outcome.
func (g Goal) Judge(o Outcome) Verdict {
	switch {
	case !g.Met(o.Report):
		return Missed
	case !g.Met(o.Stressed):
		return Barely
	default:
		return Met
	}
}

// A Study is the result of [Tune] or [Replay].
type Study struct {
	Workload workload.Workload
	Goal     Goal
	Outcomes []Outcome // the best comes first
	Search   *Search   // nil after Replay
}

// Best returns the outcome that the study is about.
func (s *Study) Best() Outcome { return s.Outcomes[0] }

// Verdict returns that on the best outcome.
func (s *Study) Verdict() Verdict { return s.Goal.Judge(s.Best()) }

// Replay runs the options that the models have.
func Replay(w workload.Workload, goal Goal, workers int, policy Policy) (*Study, error) {
	s := &Study{Workload: w, Goal: goal, Outcomes: []Outcome{{Label: Given, Setting: given(w, workers, policy)}}}
	return s, s.measure(goal.stress(w))
}

// measure fills in the reports of the outcomes.
func (s *Study) measure(stressed workload.Workload) error {
	return each(len(s.Outcomes), func(i int) (err error) {
		o := &s.Outcomes[i]
		if o.Report, err = o.Run(s.Workload, nil); err == nil {
			o.Stressed, err = o.Run(stressed, nil)
		}
		return err
	})
}

// each calls f with 0 to n-1, on all processors.
func each(n int, f func(int) error) error {
	var g errgroup.Group
	g.SetLimit(runtime.GOMAXPROCS(0))
	for i := range n {
		g.Go(func() error { return f(i) })
	}
	return g.Wait()
}
