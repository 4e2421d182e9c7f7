package study

import (
	"fmt"
	"slices"

	"github.com/batching/batching/cmd/batchtune/internal/workload"
)

// A descent searches the options for one number of workers. It turns one knob at a
// time through all its steps, and keeps the best. Each knob turns for all models at
// once, so that the number of runs does not grow with theirs; then a few turns go to
// the model that does worst.
type descent struct {
	*tuner
	workers int
	loads   []workload.Workload // a setting must meet the goal on all; the hardest is first

	at     point
	best   score // of at
	paced  score
	scores map[string]*score // by setting; many points give the same
}

const (
	sharedRounds = 6
	singleRounds = 4
)

func (t *tuner) newDescent(workers int, loads ...workload.Workload) (*descent, error) {
	d := &descent{tuner: t, workers: workers, loads: loads, at: t.space.origin(), scores: map[string]*score{}}
	scores, err := d.scoreAll([]Setting{t.space.setting(d.at, workers), t.space.paced(workers)})
	if err != nil {
		return nil, err
	}
	d.best, d.paced = scores[0], scores[1]
	return d, nil
}

// met reports whether a setting so far meets the goal.
func (d *descent) met() bool { return d.goal.allows(min(d.best.worstMissed, d.paced.worstMissed)) }

// run descends until done reports true, or no knob helps.
func (d *descent) run(done func() bool) error {
	if err := d.rounds(sharedRounds, func() int { return allModels }, done); err != nil || len(d.at.dials) == 1 {
		return err
	}
	return d.rounds(singleRounds, func() int { return d.best.worst }, func() bool { return done() || d.best.missed == 0 })
}

func (d *descent) rounds(n int, model func() int, done func() bool) error {
	for range n {
		before, m := d.best, model()
		for _, moves := range []func() []point{
			func() []point { return d.at.line(sizeKnob, m) },
			func() []point { return d.at.line(timeoutKnob, m) },
			func() []point { return d.at.line(depthKnob, m) },
			d.otherPolicies,
		} {
			if done() {
				return nil
			}
			if err := d.moveToBest(moves()); err != nil {
				return err
			}
		}
		if d.best == before && d.best.missed > 0 && m == allModels {
			if err := d.moveToBest(d.sideways()); err != nil {
				return err
			}
		}
		if d.best == before {
			break
		}
	}
	return nil
}

// sideways returns the points with the next size up or down, and any depth or any
// timeout. It is for where no knob helps alone: another size may pay only with a
// shorter queue.
func (d *descent) sideways() (points []point) {
	for _, by := range []int{-1, 1} {
		p := d.at.turned(allModels, func(to *dial) { to[sizeKnob] = min(max(to[sizeKnob]+by, 0), steps[sizeKnob]-1) })
		points = slices.Concat(points, p.line(depthKnob, allModels), p.line(timeoutKnob, allModels))
	}
	return points
}

func (d *descent) otherPolicies() (points []point) {
	for _, policy := range d.space.policies() {
		points = append(points, point{policy, d.at.dials})
	}
	return points
}

func (d *descent) moveToBest(points []point) error {
	var settings []Setting
	for _, p := range points {
		settings = append(settings, d.space.setting(p, d.workers))
	}
	scores, err := d.scoreAll(settings)
	for i, s := range scores {
		if s.compare(d.best) < 0 {
			d.at, d.best = points[i], s
		}
	}
	return err
}

// scoreAll runs, side by side, those of the settings that are new.
func (d *descent) scoreAll(settings []Setting) ([]score, error) {
	keys := make([]string, len(settings))
	var fresh []int
	for i, s := range settings {
		keys[i] = fmt.Sprint(s)
		if d.scores[keys[i]] == nil {
			d.scores[keys[i]], fresh = new(score), append(fresh, i)
		}
	}
	if err := each(len(fresh), func(j int) (err error) {
		*d.scores[keys[fresh[j]]], err = d.score(settings[fresh[j]])
		return err
	}); err != nil {
		return nil, err
	}
	scores := make([]score, len(settings))
	for i, key := range keys {
		scores[i] = *d.scores[key]
	}
	return scores, nil
}

// score returns the worst over the loads, up to the first on which s misses the goal.
func (d *descent) score(s Setting) (worst score, err error) {
	defer d.count(d.workers)
	for _, w := range d.loads {
		r, err := s.Run(w, nil)
		if err != nil {
			return score{}, err
		}
		if score := scoreOf(r, w); score.compare(worst) > 0 {
			worst = score
		}
		if !d.goal.allows(worst.worstMissed) {
			break
		}
	}
	return worst, nil
}
