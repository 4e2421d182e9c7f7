package study

import (
	"cmp"
	"slices"
	"time"

	"github.com/batching/batching/sim"
)

// The limits of a timeline keep it legible, and small for a trace of any length.
const (
	timelineSteps   = 300
	timelineWorkers = 64
	timelineBatches = 1500
	timelineTargets = 8 // the length of its close-up, in the longest target
)

// A Timeline shows what the workers do under the best setting.
type Timeline struct {
	Step time.Duration
	Busy []float64 // the mean number of busy workers in each step of the whole run

	// A close-up of the busiest stretch, on the first Workers.
	From, To time.Duration
	Workers  int
	Batches  []Batch
}

// A Batch is one bar of a timeline.
type Batch struct {
	Model, Worker int
	Start, End    time.Duration
	Late          bool // for at least one of its requests
}

// Timeline runs the best setting again, and records it.
func (s *Study) Timeline() (Timeline, error) {
	best := s.Best()
	t := Timeline{
		Step:    best.Report.Duration/timelineSteps + 1,
		Busy:    make([]float64, timelineSteps),
		Workers: min(best.Workers, timelineWorkers),
	}
	t.From, t.To = s.busiest()
	_, err := best.Run(s.Workload, func(b sim.BatchRecord) {
		for at := b.Start; at < b.End; {
			step := at / t.Step
			next := min((step+1)*t.Step, b.End)
			t.Busy[step] += float64(next-at) / float64(t.Step)
			at = next
		}
		switch {
		case b.End <= t.From || b.Start >= t.To || b.Worker >= t.Workers:
		case len(t.Batches) == timelineBatches:
			t.To = max(b.Start, t.From+1)
		default:
			m := &s.Workload[b.Model]
			late := slices.ContainsFunc(b.Requests, func(i int) bool { return b.End-m.Arrivals[i].At > m.Target })
			t.Batches = append(t.Batches, Batch{b.Model, b.Worker, b.Start, b.End, late})
		}
	})
	t.trim()
	return t, err
}

// trim takes the idle time off both ends of the close-up.
func (t *Timeline) trim() {
	if len(t.Batches) > 0 {
		last := slices.MaxFunc(t.Batches, func(a, b Batch) int { return cmp.Compare(a.End, b.End) })
		t.From = max(t.From, t.Batches[0].Start)
		t.To = max(min(t.To, last.End), t.From+1)
	}
}

// busiest returns a stretch of time around that in which most requests arrive.
func (s *Study) busiest() (from, to time.Duration) {
	var length time.Duration
	for _, m := range s.Workload {
		length = max(length, timelineTargets*m.Target)
	}
	quarter := length / 4
	counts := map[time.Duration]int{}
	var peak time.Duration
	for _, m := range s.Workload {
		for _, a := range m.Arrivals {
			start := a.At.Truncate(quarter)
			if counts[start]++; counts[start] > counts[peak] {
				peak = start
			}
		}
	}
	from = max(peak-quarter, 0)
	return from, max(min(from+length, s.Best().Report.Duration), from+1)
}
