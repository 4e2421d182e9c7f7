package core

import (
	"math"
	"sync/atomic"
	"time"
)

// A queue with a latency target is paced. It learns what its batches cost, and
// from that and its rate of arrivals it plans: how large a batch would ideally be,
// how long to hold one back, and how urgent it is. docs/latency.md gives the rules
// in words. Each constant has been checked against leaving its rule out.
const (
	// Rates are averaged over this many targets.
	window = 8
	// At full load no batch is smaller than this part of the ideal one. Smaller
	// ones drain less than arrives, so that the next would be smaller still.
	floorPart = 0.75
	// A batch is held back only while it is smaller than this part of the ideal one.
	holdPart = 0.9
	// Holding stops for a window once so many arrivals have failed to come during it.
	maxMissed = 12
	// The load from which the floor and the hold apply in full. Queues form before 1.
	fullLoad = 0.9
	// An overloaded queue admits this many times what its share of the workers can
	// serve. The surplus keeps its batches full.
	surplus = 2
	// The most, in targets, by which fairness moves a queue's rank.
	maxDebt = 4
	// A queue that waits for a worker looks for lost causes this often in a target.
	ticks = 16
)

// A pacer is the state of a paced queue. Its floats are nanoseconds or size units.
type pacer struct {
	curves  map[*Device]*curve
	fastest *curve
	waiting int // the summed sizes
	running int

	// Sums that decay over the window, as of at.
	at                                   Time
	span, offered, served, refused, used float64

	// The plan, as of the last report.
	free     *atomic.Int64 // Scheduler.free
	barred   bool          // by MaxInFlight or its devices, from the free workers
	workers  float64       // that it could use at once
	part     demand
	floor    float64 // the smallest batch worth running under backlog
	enough   int     // the size at which a batch is held no longer
	gap      float64 // between admitted units of size
	hold     time.Duration
	debt     float64
	thin     float64 // the part of the arrivals to refuse
	expireAt Time    // when to look for lost causes

	// See noteHeld.
	arrived     Time    // the latest task
	missed      float64 // arrivals that holds in a row have waited for in vain
	unheldUntil Time

	credit      float64 // towards the next admission while arrivals are thinned
	lowest      int8    // the lowest priority offered of late; only that is thinned
	lowestUntil Time
}

// A demand is what a paced queue, or all those with work, ask of the pool.
type demand struct {
	workers float64 // that would serve all that is offered, in ideal batches
	claim   float64 // to worker time under overload
	queues  int
}

func newPacer() *pacer {
	return &pacer{curves: map[*Device]*curve{}, fastest: new(curve), workers: 1, expireAt: Never, lowestUntil: always, unheldUntil: always}
}

func (p *pacer) idle() bool { return p.waiting == 0 && p.running == 0 }

// canStart reports whether a batch could start now.
func (p *pacer) canStart() bool { return p.free == nil || !p.barred && p.free.Load() > 0 }

// drain returns the least time in which its workers could run so much.
func (p *pacer) drain(size int) float64 { return float64(size) * p.fastest.slope / p.workers }

func (p *pacer) decay(now Time, target float64) {
	keep := math.Exp(-float64(now.Sub(p.at)) / (window * target))
	p.at, p.span = now, p.span*keep+window*target*(1-keep)
	p.offered, p.used = p.offered*keep, p.used*keep
	p.served, p.refused = p.served*keep, p.refused*keep
}

// plan brings the pacer, and its part in the pool's demand, up to date.
func (q *Queue[E]) plan(seat *Seat, now Time) {
	p, s, target := q.pacer, seat.sched, float64(q.opts.LatencyTarget)
	p.free, p.barred, p.workers = &s.free, seat.barred(), float64(seat.workers())
	p.decay(now, target)
	span := max(p.span, target)
	p.gap = span / max(p.offered*(1-p.thin), 1e-9)

	// The ideal batch is the largest that can gather and run within the target.
	c := p.fastest
	ideal := max(1, c.best(min(c.fit(target, p.gap), float64(q.opts.MaxBatchSize))))
	p.enough = int(min(math.Round(holdPart*ideal), 1<<30))

	all, part := &s.demand, demand{}
	others := all.workers - p.part.workers
	if !p.idle() {
		// Claims follow demand, so that all lose the same part of their load, but no
		// queue claims more than all the others together.
		part.workers, part.queues = p.offered/span*c.mean(ideal)/ideal, 1
		part.claim = float64(q.opts.Weight) * max(0, min(part.workers, others))
	}
	*all = demand{others + part.workers, all.claim - p.part.claim + part.claim, all.queues - p.part.queues + part.queues}
	if all.queues == 0 {
		*all = demand{} // sheds the errors of rounding
	}
	p.part, p.floor, p.hold, p.debt, p.thin = part, 1, 0, 0, 0
	if part.workers < 1e-9 {
		return
	}
	share := float64(s.workers)
	load := min(1, max(all.workers/share, part.workers/p.workers)/fullLoad)
	p.floor = max(1, math.Round(load*floorPart*ideal))

	// It holds for a part of the time that the ideal batch takes to gather: next to
	// none at low load, and only half if other queues may have the workers by then.
	own := min(1, part.workers/all.workers)
	if hold := load * load * load * (1 + own) / 2 * (target - c.predict(ideal)); hold > target/(4*ticks) && now >= p.unheldUntil {
		p.hold = time.Duration(hold)
	}

	if part.claim > 1e-9 {
		// As far as it is refusing, a queue that is over its share of the workers goes
		// back in line, and one that is under it goes forward.
		share *= part.claim / max(all.claim, part.claim)
		over := min(1, p.used/span/share-1)
		p.debt = maxDebt * target * over * p.refused / (p.refused + p.served + 1e-9)
	}
	share = min(max(share, float64(s.workers)-others), p.workers) // or what the others leave
	p.thin = max(0, 1-surplus*share/part.workers)
}

// noteHeld learns from a batch that was held until the given time. Callers who each
// wait for their answer look like full load, but all come at once and then no more, so
// holding their batch only slows them. That shows as silence in the second half of holds.
func (q *Queue[E]) noteHeld(b *Batch[E], until Time) {
	p := q.pacer
	if half := p.hold / 2; until.Sub(p.arrived) < half {
		p.missed = 0
	} else if p.missed += float64(half) / p.gap * float64(len(b.Entries)) / float64(b.Size); p.missed > maxMissed {
		p.unheldUntil = until.Add(window * min(q.opts.LatencyTarget, math.MaxInt64/window))
	}
}

// An Outcome is how a batch went.
type Outcome struct {
	Device      *Device
	Items, Size int // with their padding; 0 if nothing was left to run
	Took        time.Duration
	OK          bool
}

// Learns reports whether the queue must be told of each batch's end.
func (q *Queue[E]) Learns() bool { return q.sizeCosts != nil || q.pacer != nil }

// Learn records the end of a batch. The queue must report.
func (q *Queue[E]) Learn(o Outcome) {
	if q.sizeCosts != nil && o.OK {
		q.sizeCosts.learn(q.opts.AllowedSizes, q.rows(load{size: o.Size, tasks: o.Items}), o.Took)
	}
	p := q.pacer
	if p == nil {
		return
	}
	if p.running--; o.Size == 0 {
		return
	}
	c, size, took := q.curveOf(o.Device), float64(o.Size), float64(max(o.Took, 1))
	switch {
	case !c.known() && o.Took > q.opts.LatencyTarget && c.excused < int(p.workers):
		c.excused++ // a worker's first batch may be loading or compiling the model
	case !o.OK && (!c.known() || took < c.mean(size)):
		// A batch that failed, or was given up, would have taken at least this long.
	default:
		c.observe(size, took)
		if !p.fastest.known() || c.predict(size) < p.fastest.predict(size) {
			p.fastest = c
		}
	}
}

func (q *Queue[E]) curveOf(d *Device) *curve {
	c := q.pacer.curves[d]
	if c == nil {
		c = &curve{reach: 2}
		for i, sizes := 1, q.opts.AllowedSizes; i < len(sizes); i++ { // far enough to try the next
			c.reach = max(c.reach, float64(sizes[i])/float64(sizes[i-1]))
		}
		q.pacer.curves[d] = c
	}
	return c
}

// Costs yields what the queue has learned that its batches take, by rising size
// for each device, and the fraction that it adds for their noise.
func (q *Queue[E]) Costs(yield func(device string, size int, took time.Duration, margin float64)) {
	if q.pacer == nil {
		return
	}
	for d, c := range q.pacer.curves {
		for _, k := range c.knots {
			size := math.Round(k.size)
			yield(d.Path(), int(size), time.Duration(c.mean(size)), c.margin()-1)
		}
	}
}

// workers returns the number of the seat's batches that could run at once.
func (seat *Seat) workers() int {
	n := seat.sched.workers
	if seat.limit > 0 {
		n = min(n, seat.limit)
	}
	if leaves := seat.Leaves(); leaves != nil {
		var sum int64
		for _, d := range leaves {
			if d.InService() {
				sum += min(d.limit[slots], int64(n))
			}
		}
		n = int(min(max(sum, 1), int64(n)))
	}
	return n
}

// barred reports whether the seat could not use a free worker.
func (seat *Seat) barred() bool {
	for _, d := range seat.Leaves() {
		if d.InService() && d.shortage(seat.class.needs) == nil {
			return seat.saturated()
		}
	}
	return seat.saturated() || seat.class.site != nil
}
