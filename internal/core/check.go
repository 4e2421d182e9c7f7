package core

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
)

// Checking is for tests. While it is on, each [Queue.Report] verifies the
// invariants of the queue and of the scheduler, and panics if one is broken.
var Checking atomic.Bool

func mustHold(errs ...error) {
	if err := errors.Join(errs...); err != nil {
		panic(fmt.Errorf("core: broken invariant: %w", err))
	}
}

func (q *Queue[E]) check() error {
	var batches, tasks, shut, open int
	for _, l := range q.lanes() {
		held, size := 0, 0
		for n := l.batches.front; n != nil; n = n.next {
			if err := q.checkBatch(&n.val, l); err != nil {
				return err
			}
			batches, tasks, held = batches+1, tasks+n.val.tasks, held+int(n.val.held)
			size += n.val.size
		}
		if held != l.held {
			return fmt.Errorf("%d held pieces are counted as %d", held, l.held)
		}
		if q.pacer != nil && size != l.size {
			return fmt.Errorf("a lane of size %d is counted as %d", size, l.size)
		}
		s, o := q.tally(l)
		shut, open = shut+s, open+o
	}
	switch {
	case batches != q.batches || tasks != q.tasks:
		return fmt.Errorf("%d batches of %d tasks are counted as %d of %d", batches, tasks, q.batches, q.tasks)
	case len(q.line.waiters) > 0 && (batches == 0 || q.simple):
		return errors.New("a caller waits for room in an empty queue, or can be overtaken")
	case q.told > q.readyAt() && q.told != always:
		return fmt.Errorf("a batch is ready at %d, but will be looked at by %d", q.readyAt(), q.told)
	case q.index == nil:
		return q.line.waiters.check()
	case shut != q.index.shut || open != q.index.open:
		return fmt.Errorf("%d batches and %d units are tallied as %d and %d", shut, open, q.index.shut, q.index.open)
	}
	return errors.Join(q.line.waiters.check(), q.checkIndex())
}

func (q *Queue[E]) checkIndex() error {
	x := q.index
	var groups []*group[E]
	for _, g := range x.groups {
		for ; g != nil; g = g.next {
			groups = append(groups, g)
		}
	}
	if len(groups) != x.len() {
		return fmt.Errorf("of %d groups, %d are ready and %d pending", len(groups), len(x.ready), len(x.pending))
	}
	for _, g := range groups {
		at := q.survey(g.top).readyAt
		misfiled := g.ready && at > x.now || !g.ready && Time(x.pending.keyOf(&g.place).major) != at
		if misfiled && q.pacer == nil { // a new plan does not refile the groups
			return fmt.Errorf("a group that is ready at %d is misfiled at %d", at, x.now)
		}
	}
	return errors.Join(x.ready.check(), x.pending.check(), x.evictable.check())
}

func (q *Queue[E]) checkBatch(b *forming[E], l *lane[E]) error {
	if len(b.marks) > 0 && len(b.marks) != len(b.entries) {
		return fmt.Errorf("%d entries have %d marks", len(b.entries), len(b.marks))
	}
	var (
		sum          load
		gaps, pieces int32
	)
	for i := range b.entries {
		m := b.mark(i)
		switch {
		case m.id < b.firstID || i > 0 && m.id <= b.mark(i-1).id:
			return fmt.Errorf("id %d is out of order", m.id)
		case m.size == 0:
			gaps++
			continue
		case m.whole != nil:
			pieces++
		}
		sum = q.plus(sum, m.size)
	}
	if sum != b.load || sum.size < 1 || gaps != b.gaps || b.held < 0 || b.held > pieces || b.lane != l {
		return fmt.Errorf("a batch of %+v with %d gaps and %d pieces is counted as %+v, %d and %d held",
			sum, gaps, pieces, b.load, b.gaps, b.held)
	}
	return nil
}

func (s *Scheduler) check() error {
	errs, classes := []error{s.timers.check()}, []*class{&s.unplaced}
	if s.devices != nil {
		classes = slices.AppendSeq(classes, maps.Values(s.devices.classes))
	}
	ready := 0
	for _, c := range classes {
		ready += len(c.ready)
		errs = append(errs, c.check())
	}
	if ready != s.numReady {
		errs = append(errs, fmt.Errorf("%d ready queues are counted as %d", ready, s.numReady))
	}
	for _, d := range s.devices.All() {
		errs = append(errs, d.check())
	}
	return errors.Join(errs...)
}

func (c *class) check() error {
	for _, e := range c.ready {
		if seat := e.val; seat.saturated() || seat.running < 0 {
			return fmt.Errorf("a queue with %d of %d batches running is listed as ready", seat.running, seat.limit)
		}
	}
	if c.site == nil {
		return c.ready.check()
	}
	if c.place.listed() != (len(c.ready) > 0) || c.place.listed() && c.site.ready.keyOf(&c.place) != c.ready[0].key {
		return errors.New("a class is not filed by its first seat")
	}
	return errors.Join(c.ready.check(), c.site.ready.check())
}

func (d *Device) check() error {
	for i, limit := range d.limit {
		if free := d.free[i]; free < min(limit, 0) || free > limit || d.running == 0 && free != limit {
			return fmt.Errorf("%s has %d of %d free with %d batches running", d.path, free, limit, d.running)
		}
	}
	return nil
}

func (h heap[V]) check() error {
	for i, e := range h {
		if e.pos != i+1 || e.key.less(h[(i-1)/2].key) {
			return fmt.Errorf("heap entry %d is out of place", i)
		}
	}
	return nil
}
