package study

import (
	"slices"
	"sync"

	"github.com/batching/batching/cmd/batchtune/internal/workload"
	"github.com/batching/batching/sim"
)

// A Search says what [Tune] found beside the outcomes.
type Search struct {
	Limit    int // of workers
	Needed   int // the fewest that meet the goal, perhaps over Limit; 0 if no number does
	Settings int // that were tried

	// Hopeless lists the models with too many requests that would be late, or too
	// large, even alone on an idle worker.
	Hopeless []int
}

// Progress is told of each setting that has been tried, one call at a time.
type Progress func(workers, settings int)

type tuner struct {
	space    space
	goal     Goal
	loads    []workload.Workload // with the headroom used up, and as it is
	progress Progress

	mu       sync.Mutex
	settings int
}

// Tune finds the fewest workers, up to limit, with which a setting meets the goal,
// and the best setting for them. If there is none, it finds the one that comes
// closest. The same arguments give the same study.
func Tune(w workload.Workload, goal Goal, limit int, progress Progress) (*Study, error) {
	// Options that contradict each other are refused before the search relies on them.
	if _, err := defaults(w, limit).Run(w, nil); err != nil {
		return nil, err
	}
	t := &tuner{space: newSpace(w), goal: goal, loads: []workload.Workload{w}, progress: progress}
	if goal.Headroom > 0 {
		t.loads = slices.Insert(t.loads, 0, goal.stress(w))
	}
	search := &Search{Limit: limit, Hopeless: hopeless(w, goal)}

	var d *descent
	var err error
	if search.Hopeless == nil {
		if d, err = t.fewestWorkers(limit); err != nil {
			return nil, err
		}
	}
	if d != nil {
		search.Needed = d.workers
	}
	if d == nil || d.workers > limit {
		if d, err = t.newDescent(limit, w); err != nil {
			return nil, err
		}
	}
	if err := d.run(func() bool { return false }); err != nil {
		return nil, err
	}
	search.Settings = t.settings

	s := &Study{Workload: w, Goal: goal, Search: search, Outcomes: []Outcome{
		{Label: Tuned, Setting: t.space.setting(d.at, d.workers)},
		{Label: Paced, Setting: t.space.paced(d.workers)},
		{Label: Defaults, Setting: defaults(w, d.workers)},
	}}
	if err := s.measure(t.loads[0]); err != nil {
		return nil, err
	}
	slices.SortStableFunc(s.Outcomes, s.compare)
	if s.Verdict() == Met {
		search.Needed = d.workers // the last descent may find what an earlier one did not
	}
	return s, nil
}

// compare ranks outcomes by their verdicts, and then on the hardest load that they bear.
func (s *Study) compare(a, b Outcome) int {
	order := []Verdict{Met, Barely, Missed}
	verdict := s.Goal.Judge(a)
	switch c := slices.Index(order, verdict) - slices.Index(order, s.Goal.Judge(b)); {
	case c != 0:
		return c
	case verdict == Missed:
		return scoreOf(a.Report, s.Workload).compare(scoreOf(b.Report, s.Workload))
	default:
		return scoreOf(a.Stressed, s.Workload).compare(scoreOf(b.Stressed, s.Workload))
	}
}

// fewestWorkers doubles the workers from the limit until the goal is met, and then
// bisects. It returns nil if even workload.MaxWorkers are too few.
func (t *tuner) fewestWorkers(limit int) (enough *descent, err error) {
	for tooFew, n := 0, limit; n > tooFew; {
		d, err := t.newDescent(n, t.loads...)
		if err == nil {
			err = d.run(d.met)
		}
		switch {
		case err != nil:
			return nil, err
		case d.met():
			enough = d
		default:
			tooFew = n
		}
		if n = min(2*n, workload.MaxWorkers); enough != nil {
			n = (tooFew + enough.workers) / 2
		}
	}
	return enough, nil
}

func (t *tuner) count(workers int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.settings++
	t.progress(workers, t.settings)
}

func hopeless(w workload.Workload, goal Goal) (models []int) {
	for i, m := range w {
		q := sim.QueueReport{Requests: len(m.Arrivals)}
		for _, a := range m.Arrivals {
			size := max(a.Size, 1)
			if limit := m.Options.MaxBatchSize; m.Takes(size) <= m.Target && (limit == 0 || size <= limit) {
				q.OnTime++
			}
		}
		if !goal.allows(missedShare(q)) {
			models = append(models, i)
		}
	}
	return models
}
