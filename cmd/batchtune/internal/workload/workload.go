// Package workload joins what the user says about models to their arrivals.
package workload

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/cmd/batchtune/internal/trace"
	"github.com/batching/batching/sim"
)

// The limits of a workload.
const (
	MaxWorkers = 4096
	MaxLength  = 365 * 24 * time.Hour
)

// A Model is a Spec with its requests.
type Model struct {
	Spec
	Cost     sim.Cost
	Arrivals []sim.Arrival // in order
	Largest  int           // of their sizes; 0 if they have none
}

// Takes returns the time of a batch of that size, padding included.
func (m *Model) Takes(size int) time.Duration { return m.Cost(batching.BatchInfo{Size: size}) }

// Sized reports whether the model's batcher needs batching.WithSize.
func (m *Model) Sized() bool {
	return m.Largest > 0 || m.Options.PadToLongest || m.Options.BucketByLength
}

// A Workload is the models that share a pool.
type Workload []Model

// A Source is all that a Workload is made from.
type Source struct {
	Specs    []Spec // from a file of models; if nil, each model is like Defaults
	Defaults Spec
	Trace    *trace.Trace  // may be nil if each model has a rate
	Speed    float64       // by which Trace is sped up
	Length   time.Duration // of made-up arrivals; 0 means as long as Trace, or a minute
}

// Build gives each model its arrivals.
func (s Source) Build() (Workload, error) {
	var w Workload
	for _, spec := range s.specs() {
		cost, err := spec.cost()
		if err != nil {
			return nil, err
		}
		w = append(w, Model{Spec: spec, Cost: cost})
	}
	if s.Trace != nil {
		if err := w.deal(s.Trace, s.Speed); err != nil {
			return nil, err
		}
	}
	if err := w.makeUp(cmp.Or(s.Length, w.Length(), time.Minute), s.Trace != nil); err != nil {
		return nil, err
	}
	if w.Requests() == 0 {
		return nil, errors.New("no request arrives; raise -rate or -duration")
	}
	return w, nil
}

func (s Source) specs() []Spec {
	switch {
	case s.Specs != nil:
		return s.Specs
	case s.Trace == nil || s.Trace.Names == nil:
		return []Spec{s.Defaults}
	}
	var specs []Spec
	for _, name := range s.Trace.Names {
		spec := s.Defaults
		spec.Options.Name = name.Text
		specs = append(specs, spec)
	}
	slices.SortFunc(specs, func(a, b Spec) int { return cmp.Compare(a.Options.Name, b.Options.Name) })
	return specs
}

// deal hands the rows of a trace to the models without a rate.
func (w Workload) deal(t *trace.Trace, speed float64) error {
	if length := slices.Max(t.Times); float64(length)/speed > float64(MaxLength) {
		return fmt.Errorf("the trace spans %.0f days, which at -speed %v is over a year; look for a stray time, or set -time-unit",
			length.Hours()/24, speed)
	}
	owners, err := w.owners(t.Names)
	if err != nil {
		return err
	}
	for row, at := range t.Times {
		m, a := owners[0], sim.Arrival{At: faster(at, speed)}
		if t.Models != nil {
			m = owners[t.Models[row]]
		}
		if t.Sizes != nil {
			a.Size = max(int(t.Sizes[row]), 1)
		}
		m.Arrivals, m.Largest = append(m.Arrivals, a), max(m.Largest, a.Size)
	}
	for _, m := range owners {
		// Ties go by size, so that the order of the rows has no effect.
		slices.SortFunc(m.Arrivals, func(a, b sim.Arrival) int { return cmp.Or(cmp.Compare(a.At, b.At), a.Size-b.Size) })
	}
	return nil
}

// owners returns the model of each name in a trace or, without names, of all its rows.
func (w Workload) owners(names []trace.Name) ([]*Model, error) {
	var known []string
	byName := map[string]*Model{}
	for i := range w {
		if m := &w[i]; m.Rate == 0 {
			known, byName[m.Options.Name] = append(known, m.Options.Name), m
		}
	}
	switch {
	case known == nil:
		return nil, errors.New("a model takes its arrivals from either -trace or -rate, and each has a rate")
	case names == nil && len(known) > 1:
		return nil, fmt.Errorf("the trace does not say which of %s a row is for; name the column with -model-column", trace.List(known))
	case names == nil:
		return []*Model{byName[known[0]]}, nil
	}
	owners := make([]*Model, len(names))
	for i, name := range names {
		if owners[i] = byName[name.Text]; owners[i] == nil {
			return nil, fmt.Errorf("line %d of the trace: the model %q is none of %s", name.Line, name.Text, trace.List(known))
		}
	}
	return owners, nil
}

// makeUp draws the arrivals of the models with a rate, the same on every run.
func (w Workload) makeUp(length time.Duration, traced bool) error {
	var rate float64
	for _, m := range w {
		if rate += m.Rate; m.Rate == 0 && !traced {
			return fmt.Errorf("%s has no arrivals; give -trace or -rate", m.Title())
		}
	}
	if rate*length.Seconds() > trace.MaxRows {
		return fmt.Errorf("%.0f requests a second for %v are more than %d; lower -duration", rate, length, trace.MaxRows)
	}
	for i := range w {
		if m := &w[i]; m.Rate > 0 {
			m.Arrivals = sim.Bursty(m.Rate, length, m.Peak, m.Burst, uint64(i))
		}
	}
	return nil
}

// Title returns the model's name as it stands in a sentence.
func (m *Model) Title() string {
	if m.Options.Name == "" {
		return "the model"
	}
	return fmt.Sprintf("model %q", m.Options.Name)
}

// Faster returns the same requests at factor times the rate.
func (w Workload) Faster(factor float64) Workload {
	if factor == 1 {
		return w
	}
	w = slices.Clone(w)
	for i := range w {
		w[i].Arrivals = slices.Clone(w[i].Arrivals)
		for j, a := range w[i].Arrivals {
			w[i].Arrivals[j].At = faster(a.At, factor)
		}
	}
	return w
}

func faster(at time.Duration, factor float64) time.Duration {
	return time.Duration(math.Round(float64(at) / factor))
}

// Requests returns their number, over all models.
func (w Workload) Requests() (n int) {
	for _, m := range w {
		n += len(m.Arrivals)
	}
	return n
}

// Length returns the time of the last arrival.
func (w Workload) Length() (length time.Duration) {
	for _, m := range w {
		if n := len(m.Arrivals); n > 0 {
			length = max(length, m.Arrivals[n-1].At)
		}
	}
	return length
}
