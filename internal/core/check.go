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
	batches, tasks := 0, 0
	for n := q.batches.front; n != nil; n = n.next {
		b := &n.val
		if err := b.check(); err != nil {
			return err
		}
		if b.size < 1 || b.size > q.opts.MaxBatchSize {
			return fmt.Errorf("a batch has size %d of %d", b.size, q.opts.MaxBatchSize)
		}
		batches++
		if q.shape == Runs {
			tasks += b.size
		} else {
			tasks += len(b.entries) - b.gaps
		}
	}
	switch {
	case batches != q.batches.len || batches > q.opts.MaxEnqueuedBatches:
		return fmt.Errorf("%d batches are counted as %d, of %d", batches, q.batches.len, q.opts.MaxEnqueuedBatches)
	case tasks != q.tasks:
		return fmt.Errorf("%d tasks are counted as %d", tasks, q.tasks)
	case q.line.len > 0 && batches == 0:
		return errors.New("a caller waits for room in an empty queue")
	case q.told > q.readyAt() && q.told != always:
		return fmt.Errorf("a batch is ready at %d, but will be looked at by %d", q.readyAt(), q.told)
	}
	return nil
}

func (b *forming[E]) check() error {
	size, gaps, pieces := len(b.entries), 0, 0
	if len(b.marks) > 0 {
		if len(b.marks) != len(b.entries) {
			return fmt.Errorf("%d entries have %d marks", len(b.entries), len(b.marks))
		}
		size = 0
	}
	for i, m := range b.marks {
		if m.id < b.firstID || i > 0 && m.id <= b.marks[i-1].id {
			return fmt.Errorf("id %d is out of order", m.id)
		}
		size += m.size
		if m.size == 0 {
			gaps++
		}
		if m.whole != nil {
			pieces++
		}
	}
	if size != b.size || gaps != b.gaps || b.held < 0 || b.held > pieces {
		return fmt.Errorf("a batch of size %d with %d gaps and %d pieces is counted as %d, %d and %d held",
			size, gaps, pieces, b.size, b.gaps, b.held)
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
