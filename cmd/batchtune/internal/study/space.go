package study

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/batching/batching/cmd/batchtune/internal/trace"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
)

// A knob is an option of a queue that is searched. Its steps are relative to the
// model's target and costs, so that one step means the same for unlike models, and
// they are coarse, so that a result cannot fit the accidents of one trace.
type knob int

const (
	sizeKnob    knob = iota // down the model's ladder of sizes
	timeoutKnob             // in timeouts
	depthKnob               // in depths
	numKnobs
)

var (
	// BatchTimeout, in percent of the target.
	timeouts = []int64{0, 2, 5, 10, 20, 30, 40, 60}
	// MaxEnqueuedBatches, in multiples of those that the workers can finish in time.
	// A short queue sheds a burst, and a long one rides it out.
	depths = []float64{4, 2, 1.5, 1, 0.75, 0.5, 0.25}

	steps = dial{sizeKnob: 10, timeoutKnob: len(timeouts), depthKnob: len(depths)}
	start = dial{sizeKnob: 2, depthKnob: 1}
)

const (
	// Batches are searched up to this many requests of the mean size, for a model
	// that has no limit of its own.
	mostItems = 1024
	// Real workers take time to wake, so a queue needs room for one batch more.
	leastDepth = 2
	// The library's MaxEnqueuedBatches, which LatencyTarget gets no less than.
	defaultDepth = 10
)

// A dial has the step of each knob.
type dial [numKnobs]int

// A point in the space is a setting without its number of workers.
type point struct {
	policy Policy
	dials  []dial // like the workload
}

// allModels stands for the index of a model.
const allModels = -1

// turned returns a copy of p in which turn has changed the dial of a model.
func (p point) turned(model int, turn func(*dial)) point {
	p.dials = slices.Clone(p.dials)
	for i := range p.dials {
		if model == allModels || model == i {
			turn(&p.dials[i])
		}
	}
	return p
}

// line returns the points that differ from p in one knob of a model.
func (p point) line(k knob, model int) (points []point) {
	for step := range steps[k] {
		points = append(points, p.turned(model, func(to *dial) { to[k] = step }))
	}
	return points
}

// A space turns points into settings.
type space struct {
	models  workload.Workload
	ladders [][]int // like models
}

func newSpace(w workload.Workload) space {
	s := space{models: w}
	for i := range w {
		s.ladders = append(s.ladders, ladder(&w[i]))
	}
	return s
}

func (s space) origin() point {
	return point{RoundRobin, slices.Repeat([]dial{start}, len(s.models))}
}

// policies returns those worth trying. Ranked and LongTail serve other ends than
// that all models be on time.
func (s space) policies() []Policy {
	switch {
	case len(s.models) == 1:
		return []Policy{RoundRobin}
	case slices.ContainsFunc(s.models, func(m workload.Model) bool { return m.Options.Weight > 1 }):
		return []Policy{RoundRobin, Weighted, FairTime}
	default:
		return []Policy{RoundRobin, FairTime}
	}
}

func (s space) setting(p point, workers int) Setting {
	setting := Setting{Workers: workers, Policy: p.policy}
	for i, d := range p.dials {
		m, sizes := &s.models[i], s.ladders[i]
		o := fixed(m)
		o.MaxBatchSize = sizes[min(d[sizeKnob], len(sizes)-1)]
		o.BatchTimeout = twoDigits(m.Target * time.Duration(timeouts[d[timeoutKnob]]) / 100)
		o.MaxEnqueuedBatches = depth(m, o.MaxBatchSize, workers, depths[d[depthKnob]])
		setting.Queues = append(setting.Queues, o)
	}
	return setting
}

// paced returns the setting that leaves all to LatencyTarget, with limits that stay
// out of its way.
func (s space) paced(workers int) Setting {
	setting := Setting{Workers: workers, Policy: RoundRobin}
	if len(s.models) > 1 {
		setting.Policy = EarliestDeadline
	}
	for i := range s.models {
		m := &s.models[i]
		o := fixed(m)
		o.LatencyTarget, o.MaxBatchSize = m.Target, s.ladders[i][0]
		if n := depth(m, o.MaxBatchSize, workers, slices.Max(depths)); n > defaultDepth {
			o.MaxEnqueuedBatches = n
		}
		setting.Queues = append(setting.Queues, o)
	}
	return setting
}

// depth returns a multiple of the full batches that can wait and still be on time.
func depth(m *workload.Model, size, workers int, multiple float64) int {
	workers = min(workers, cmp.Or(m.Options.MaxInFlight, workers))
	takes := max(m.Takes(size), 1)
	turns := float64(max(m.Target-takes, m.Target/4)) / float64(takes)
	return int(twoDigits(int64(min(max(math.Ceil(multiple*turns*float64(workers)), leastDepth), 1e6))))
}

// ladder returns the values of MaxBatchSize worth trying, from the first that uses
// up the target down to the last that takes the largest request.
func ladder(m *workload.Model) []int {
	least, most := sizeRange(m)
	rungs := m.Options.AllowedSizes
	if len(rungs) == 0 || m.Sized() { // those of a sized model count its items
		rungs = []int{1, most}
		for n := 2; n < most; n *= 2 {
			rungs = append(rungs, n, n+n/2)
		}
	}
	var sizes []int
	for _, size := range slices.Compact(slices.Sorted(slices.Values(rungs))) {
		if size < least {
			continue
		}
		if len(sizes) > 0 && (size > most || m.Takes(sizes[len(sizes)-1]) > m.Target) {
			break
		}
		sizes = append(sizes, size)
	}
	slices.Reverse(sizes)
	return sizes
}

// sizeRange bounds MaxBatchSize. It stays within a table of costs unless a single
// request does not.
func sizeRange(m *workload.Model) (least, most int) {
	o := m.Options
	least = max(m.Largest, 1)
	if o.PadToLongest && len(o.AllowedSizes) > 0 {
		least = int(min(int64(least)*int64(o.AllowedSizes[0]), trace.MaxSize))
	}
	var sum int64
	for _, a := range m.Arrivals {
		sum += int64(a.Size)
	}
	most = int(min(mostItems*max(sum/int64(max(len(m.Arrivals), 1)), 1), trace.MaxSize))
	switch {
	case m.Costs != nil:
		most = m.Costs[len(m.Costs)-1].Size
	case o.MaxBatchSize > 0 || len(o.AllowedSizes) > 0 && !m.Sized():
		most = trace.MaxSize
	}
	limit := cmp.Or(o.MaxBatchSize, trace.MaxSize)
	return min(least, limit), min(max(most, least), limit)
}

// twoDigits rounds down to two significant digits, as a person would write it.
func twoDigits[N ~int64](n N) N {
	unit := N(1)
	for n/unit >= 100 {
		unit *= 10
	}
	return n / unit * unit
}
