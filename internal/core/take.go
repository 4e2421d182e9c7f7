package core

import (
	"slices"
)

// An Offer is a worker's offer to run a queue's next batch.
type Offer struct {
	now    Time
	device *Device
	spare  int // free workers, this one included, that no other ready queue wants
}

// Take moves the next batch to out if one is ready, and gives its room to the
// line. The slices of out must be empty; their buffers are used, or kept for a
// later batch.
func (q *Queue[E]) Take(o Offer, out *Batch[E]) bool {
	if q.readyAt() > o.now {
		return false
	}
	top := q.nextLane(o.now)
	if q.pacer != nil {
		if top = q.nextTimelyLane(top, o); top == nil {
			q.Admit(o.now)
			return false
		}
	}
	plain := top.group != nil && top.group.id == groupID{} && top.priority == 0 && !q.opts.BucketByLength
	s := q.survey(top)
	out.Wait = o.now.Sub(top.batches.front.val.opened) // gather raises it for what else it takes
	switch {
	case s.full:
		out.Reason = Full
	case q.pacer != nil && s.readyAt != always:
		out.Reason = Target
	case q.pacer == nil && o.now.Sub(s.opened) >= q.opts.BatchTimeout:
		out.Reason = Timeout
	case s.flushed:
		out.Reason = Flush
	case q.closed:
		out.Reason = Closing
	default:
		out.Reason = Backpressure
	}

	// Usually a batch leaves as it was formed, and nothing is copied.
	if first := top.batches.front; q.pacer == nil && q.opts.Rounding == PadUp && q.intact(top) {
		q.takeWhole(first, out)
	} else {
		q.takeShaped(top, o, out)
	}
	if q.pacer != nil && s.readyAt > atOnce && s.readyAt <= o.now {
		q.noteHeld(out, s.readyAt)
	}
	q.lastLen = len(out.Entries)
	if len(q.line.waiters) > 0 {
		q.Admit(o.now)
	}
	if plain && q.batches == 0 && q.index != nil { // back to the fast path, until the next key or priority
		q.index = nil
		q.noteSimple()
	}
	return true
}

// nextTimelyLane sheds the group of top, and returns the top lane of what is left
// of it, or nil.
func (q *Queue[E]) nextTimelyLane(top *lane[E], o Offer) *lane[E] {
	g := top.group
	if q.shedFor(top, o); g != nil {
		top = g.top
	}
	if top == nil || top.batches.len == 0 || top.batches.front.val.held > 0 {
		return nil
	}
	return top
}

// intact reports whether the first batch of a group is one that can run as it is.
func (q *Queue[E]) intact(top *lane[E]) bool {
	b := &top.batches.front.val
	return top.lower == nil && !b.broken && q.within(b.load)
}

// takeShaped takes a batch that may have to be cut, or filled from several.
func (q *Queue[E]) takeShaped(top *lane[E], o Offer, out *Batch[E]) {
	b := noBudget
	if q.pacer != nil {
		b = q.budgetFor(top, o)
	}
	b.now = o.now
	if first := top.batches.front; q.opts.Rounding != PadUp {
		if q.pacer != nil || !q.intact(top) {
			b.rows = q.cutTo(q.rows(q.gather(top, b, nil)))
		} else if b.rows = q.cutTo(q.rows(first.val.load)); b.rows == q.rows(first.val.load) {
			q.takeWhole(first, out)
			return
		}
	}
	out.Entries = slices.Grow(out.Entries, min(q.lastLen, q.tasks))
	if all := q.gather(top, b, out); q.pacer != nil {
		q.started(all, o)
		if out.Reason == Full && q.fits(all, 1) {
			out.Reason = Target
		}
	}
}

func (q *Queue[E]) takeWhole(n *node[forming[E]], out *Batch[E]) {
	n.val.moveTo(out)
	q.lighten(n, n.val.load)
}

// gather makes a batch within the budget from the front of each of a group's
// lanes in turn, and returns its load. If out is nil, it only measures.
func (q *Queue[E]) gather(top *lane[E], limit budget, out *Batch[E]) load {
	var all load
	for l := top; l != nil; {
		lower := l.lower // an emptied lane leaves the group
		for n, more := l.batches.front, true; more && n != nil && n.val.held == 0; {
			next := n.next
			all, more = q.gatherFrom(n, all, &limit, out)
			n = next
		}
		l = lower
	}
	return all
}

// gatherFrom adds the first entries of n to a batch, and reports whether that was
// all of them.
func (q *Queue[E]) gatherFrom(n *node[forming[E]], all load, limit *budget, out *Batch[E]) (load, bool) {
	b := &n.val
	var gone load
	i := 0
	for ; i < len(b.entries); i++ {
		m := b.mark(i)
		if m.size == 0 {
			continue
		}
		tighter := *limit
		tighter.meet(m.deadline)
		size := q.share(all, m.size, &tighter)
		if size == 0 {
			break
		}
		*limit = tighter
		all, gone = q.plus(all, size), q.plus(gone, size)
		if size < m.size {
			if out != nil {
				var head E
				head, b.entries[i] = q.divide(b.entries[i], size)
				b.marks[i].size -= size
				out.append(head, mark[E]{size: size, deadline: m.deadline}, size)
			}
			break
		}
		if out != nil {
			out.append(b.entries[i], m, q.tasksIn(size))
		}
	}
	emptied := i == len(b.entries)
	if out != nil && gone.size > 0 {
		out.Wait = max(out.Wait, limit.now.Sub(b.opened))
		b.removeFirst(i)
		b.broken = true
		if q.pacer != nil && !emptied { // the rest has waited only since it came
			b.opened = max(b.opened, b.marks[0].deadline-Time(q.opts.LatencyTarget))
		}
		q.lighten(n, gone)
	}
	return all, emptied
}

// share returns how much of an entry can join a batch: all, none, or part of a run.
// The first task always can: it was admitted, perhaps under higher limits.
func (q *Queue[E]) share(l load, size int, b *budget) int {
	if q.shape == Runs {
		most := min(b.rows, q.opts.MaxBatchSize)
		if b.weight < float64(most) {
			most = min(most, roundDown(q.opts.AllowedSizes, max(int(b.weight), 1)))
		}
		return max(min(size, most-l.size), 0)
	}
	if l.tasks == 0 {
		return size
	}
	next := q.plus(l, size)
	if !q.fits(l, size) || q.rows(next) > b.rows {
		return 0
	}
	if q.pacer != nil && q.weight(next) > max(b.weight, q.weight(l)) { // filling padding is free
		return 0
	}
	return size
}
