package core

import (
	"cmp"
	"math"
	"time"
)

// deadlineOf returns the deadline of a task that is admitted now, or 0 in a queue
// without a target.
func (q *Queue[E]) deadlineOf(it Item, now Time) Time {
	if q.pacer == nil {
		return 0
	}
	deadline := min(now.Add(q.opts.LatencyTarget), Last)
	if it.Deadline != 0 {
		deadline = min(deadline, it.Deadline)
	}
	return cmp.Or(deadline, 1)
}

// predict returns a time that a batch of so many unpadded units seldom exceeds.
func (q *Queue[E]) predict(c *curve, size float64) float64 {
	if allowed := q.opts.AllowedSizes; len(allowed) > 0 && !q.opts.countsItems(q.shape) {
		size = float64(roundUp(allowed, int(size)))
	}
	return c.predict(size)
}

// pace amends the verdict on a newcomer, of which it is the largest task, and counts
// its size as offered.
func (q *Queue[E]) pace(v Verdict, it Item, size int, now Time) Verdict {
	p := q.pacer
	if p == nil || v == Closed || v == TooLarge {
		return v
	}
	p.arrived = now
	if it.Priority <= p.lowest || now >= p.lowestUntil {
		p.lowest, p.lowestUntil = it.Priority, now.Add(q.opts.LatencyTarget)
	}
	ahead := p.waiting
	if x := q.index; x != nil && len(x.evictable) > 0 && x.evictable[0].key.major < int64(it.Priority) {
		ahead = 0 // it passes some of those, and who can tell how many
	}
	piece := float64(min(it.Size, q.opts.MaxBatchSize)) // the pieces of a task can run side by side
	switch {
	case p.idle(): // a queue can always try one
		p.decay(now, float64(q.opts.LatencyTarget))
	case p.canStart():
	case q.predict(p.fastest, piece)+p.drain(ahead) > float64(q.deadlineOf(it, now)-now):
		v = TooLate
	case p.thin > 0 && it.Priority == p.lowest:
		// Arrivals are thinned evenly. A cap on the length of the queue would admit
		// them in clumps, which grow old together.
		if p.credit += 1 - p.thin; p.credit >= 1 {
			p.credit--
		} else {
			v = TooLate
		}
	}
	if p.offered += float64(size); v == TooLate {
		p.refused += float64(size)
	}
	return v
}

// noteDeadline follows the addition of an entry to a paced lane's last batch.
func (q *Queue[E]) noteDeadline(l *lane[E], m mark[E]) {
	b := &l.batches.back.val
	l.size += m.size
	q.pacer.waiting += m.size
	if n := len(b.marks); n > 1 && m.deadline < b.marks[n-2].deadline {
		b.jumbled, q.stale = true, true
	}
	q.stale = q.stale || q.pacer.waiting == m.size // a first task needs a plan
}

// earliest returns the first deadline in a batch of a paced queue.
func (b *forming[E]) earliest() Time {
	first := Never
	for i := range b.marks {
		if m := &b.marks[i]; m.size > 0 {
			if first = min(first, m.deadline); !b.jumbled {
				break
			}
		}
	}
	return first
}

// latest returns the last deadline in a batch of a paced queue.
func (b *forming[E]) latest() Time {
	last := b.marks[b.last()].deadline
	for i := 0; b.jumbled && i < len(b.marks); i++ {
		last = max(last, b.marks[i].deadline)
	}
	return last
}

// heldUntil returns when a paced group's batch of the size and first deadline is ready.
func (q *Queue[E]) heldUntil(size int, deadline Time) Time {
	p := q.pacer
	if p.hold == 0 || size >= p.enough {
		return atOnce
	}
	return deadline - Time(q.opts.LatencyTarget-p.hold)
}

// urge plans for a paced queue, and refuses what has waited in vain if it is time
// to. It returns when the queue should have a worker, and when to look again.
func (q *Queue[E]) urge(seat *Seat, now Time) (due, lookAt Time) {
	p := q.pacer
	if now >= p.expireAt {
		p.expireAt = Never
		busy := !p.canStart()
		for _, l := range q.lanes() {
			// A worker that is free will shed the first group, but may never reach the rest.
			if busy || l.group != q.peekLane().group && l.batches.front.val.earliest() < now {
				q.shed(l, p.fastest, false, now)
			}
		}
		q.Admit(now)
	}
	q.plan(seat, now)
	if q.batches == 0 {
		p.expireAt = Never
		return now, Never
	}

	// The latest start is the last moment at which the oldest task can lead a batch
	// of the smallest size worth running.
	first := q.peekLane().batches.front.val.earliest()
	latest := first - Time(min(q.predict(p.fastest, p.floor), 1<<61))

	// A task that is overdue and still here cannot be shed, and is looked at ever less.
	next := min(now.Add(max(q.opts.LatencyTarget/ticks, now.Sub(first)/4, time.Microsecond)), distant)
	if q.index == nil {
		next = max(next, latest)
	}
	p.expireAt = min(p.expireAt, next)
	return latest + Time(max(min(p.debt, 1<<61), -(1<<61))), p.expireAt
}

// shed refuses the oldest tasks of a lane that cannot lead a batch of the floor's
// size, or of all that is left, or that the workers have no time for.
//
// If keepOne is set, or the model seems slower than its target, the newest task
// stays. That is how the model is found to have recovered.
func (q *Queue[E]) shed(l *lane[E], c *curve, keepOne bool, now Time) {
	p, target := q.pacer, q.opts.LatencyTarget
	keepOne = keepOne || p.running == 0 && q.predict(p.fastest, 1) > float64(target) && p.waiting == l.size
	slack := float64(l.batches.back.val.latest() - now)
	floor := min(p.floor, floorPart*c.fit(slack, 0)) // refusing buys no more than the newest allows
	before := l.size

	q.shedHasty(l.batches.front, c, now)
	for n := l.batches.front; n != nil && n.val.held == 0 && q.canReject(); n = l.batches.front {
		b := &n.val
		if b.marks[0].size == 0 {
			b.removeFirst(1)
			continue
		}
		m, unit := b.marks[0], b.marks[0].size
		if q.shape == Runs {
			unit = 1
		}
		lost := m.size // how much of the entry
		if q.predict(c, max(float64(unit), min(float64(l.size), floor))) <= float64(m.deadline-now) {
			excess := p.drain(l.size-unit) - max(slack, float64(m.deadline-now))
			if excess <= 0 {
				break
			}
			if q.shape == Runs {
				lost = min(lost, int(math.Ceil(excess/p.drain(1))))
			}
		} else if q.shape == Runs { // the rest may yet make a smaller batch
			lost = min(lost, max(l.size-int(c.fit(float64(m.deadline-now), 0)), 1))
		}
		if keepOne && lost == l.size {
			if lost -= unit; lost == 0 {
				break
			}
		}
		q.rejectFirst(n, lost)
	}

	p.refused += float64(before - l.size)
}

// shedHasty refuses the tasks behind the first whose own deadlines, sooner than the
// target, can no longer be met. Each would cut a batch short.
func (q *Queue[E]) shedHasty(n *node[forming[E]], c *curve, now Time) {
	b := &n.val
	if !b.jumbled || b.held > 0 {
		return
	}
	var lost []uint64
	ahead := always // the latest deadline so far
	for _, m := range b.marks {
		switch {
		case m.size == 0:
		case m.deadline >= ahead:
			ahead = m.deadline
		case q.predict(c, float64(m.size/q.tasksIn(m.size))) > float64(m.deadline-now):
			lost = append(lost, m.id)
		}
	}
	for _, id := range lost {
		if i, ok := b.find(id); ok && q.canReject() {
			q.rejects(Expired).append(b.entries[i], b.marks[i], q.tasksIn(b.marks[i].size))
			q.remove(n, i)
		}
	}
}

// rejectFirst rejects the first entry of a batch, or so much of it, as too late.
func (q *Queue[E]) rejectFirst(n *node[forming[E]], size int) {
	b := &n.val
	e, m := b.entries[0], b.marks[0]
	if size < m.size {
		e, b.entries[0] = q.divide(e, size)
		b.marks[0].size -= size
		m.size = size
	} else {
		b.removeFirst(1)
	}
	b.broken = true
	q.rejects(Expired).append(e, m, q.tasksIn(size))
	q.lighten(n, load{size, q.tasksIn(size), size})
}

// shedFor sheds the lanes of the group that is about to run.
func (q *Queue[E]) shedFor(top *lane[E], o Offer) {
	c := q.curveOf(o.device)
	if q.predict(c, 1) > float64(q.opts.LatencyTarget) {
		c = q.pacer.fastest // a device that is too slow must not empty the queue
	}
	groups := 1
	if q.index != nil {
		groups = q.index.len()
	}
	keepOne := o.spare >= groups // no other work wants the worker
	for l := top; l != nil; {
		lower := l.lower
		q.shed(l, c, keepOne, o.now)
		l, keepOne = lower, keepOne && l.batches.len == 0
	}
}

// A budget bounds the batch that is being gathered.
type budget struct {
	rows   int
	weight float64 // see Queue.weight

	// If curve is not nil, the weight falls as earlier deadlines are met.
	curve    *curve
	now      Time
	deadline Time
}

var noBudget = budget{rows: math.MaxInt, weight: math.Inf(1)}

// meet lowers the weight to what can run by the deadline.
func (b *budget) meet(deadline Time) {
	if b.curve != nil && deadline < b.deadline {
		b.deadline = deadline
		b.weight = min(b.weight, b.curve.fit(float64(deadline-b.now), 0)+1e-9)
	}
}

// budgetFor returns the bounds of the batch that a paced group can run now.
func (q *Queue[E]) budgetFor(top *lane[E], o Offer) budget {
	b, c := noBudget, q.curveOf(o.device)
	if !c.known() {
		b.weight = 0 // one task, to learn from
		return b
	}
	b.curve, b.now, b.deadline = c, o.now, Never
	if c.kneed {
		b.weight = c.best(q.weight(q.gather(top, b, nil)))
	}
	return b
}

// started counts a batch that has been taken.
func (q *Queue[E]) started(all load, o Offer) {
	p := q.pacer
	p.running++
	p.served += float64(all.size)
	p.used += q.curveOf(o.device).mean(q.weight(all))
	if q.index == nil { // with more lanes, the others have not been shed
		p.expireAt = Never
	}
}
