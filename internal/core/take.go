package core

import (
	"math"
	"slices"
	"time"
)

// Take moves the next batch to out if one is ready, and gives its room to the
// line. The slices of out must be empty; their buffers are used, or kept for a
// later batch.
func (q *Queue[E]) Take(now Time, out *Batch[E]) bool {
	if q.readyAt() > now {
		return false
	}
	top := q.nextLane(now)
	plain := top.group != nil && top.group.id == groupID{} && top.priority == 0 && !q.opts.BucketByLength
	s := q.survey(top)
	out.Wait = now.Sub(s.opened)
	switch {
	case s.full:
		out.Reason = Full
	case out.Wait >= q.opts.BatchTimeout:
		out.Reason = Timeout
	case s.flushed:
		out.Reason = Flush
	case q.closed:
		out.Reason = Closing
	default:
		out.Reason = Backpressure
	}

	// Usually a batch leaves as it was formed, and nothing is copied.
	first := top.batches.front
	whole := top.lower == nil && !first.val.broken && q.within(first.val.load)
	maxRows := math.MaxInt
	if q.opts.Rounding != PadUp {
		all := first.val.load
		if !whole {
			all = q.gather(top, maxRows, nil)
		}
		maxRows = q.cutTo(q.rows(all))
		whole = whole && maxRows == q.rows(all)
	}
	if whole {
		q.takeWhole(first, out)
	} else {
		out.Entries = slices.Grow(out.Entries, min(q.lastLen, q.tasks))
		q.gather(top, maxRows, out)
	}
	q.lastLen = len(out.Entries)
	if len(q.line.waiters) > 0 {
		q.Admit(now)
	}
	if plain && q.batches == 0 && q.index != nil { // back to the fast path, until the next key or priority
		q.index = nil
		q.noteSimple()
	}
	return true
}

func (q *Queue[E]) takeWhole(n *node[forming[E]], out *Batch[E]) {
	n.val.moveTo(out)
	q.lighten(n, n.val.load)
}

// gather makes a batch of at most maxRows rows from the front of each of a group's
// lanes in turn, and returns its load. If out is nil, it only measures.
func (q *Queue[E]) gather(top *lane[E], maxRows int, out *Batch[E]) load {
	var all load
	for l := top; l != nil; {
		lower := l.lower // an emptied lane leaves the group
		for n, more := l.batches.front, true; more && n != nil && n.val.held == 0; {
			next := n.next
			all, more = q.gatherFrom(n, all, maxRows, out)
			n = next
		}
		l = lower
	}
	return all
}

// gatherFrom adds the first entries of n to a batch, and reports whether that was
// all of them.
func (q *Queue[E]) gatherFrom(n *node[forming[E]], all load, maxRows int, out *Batch[E]) (load, bool) {
	b := &n.val
	var gone load
	i := 0
	for ; i < len(b.entries); i++ {
		m := b.mark(i)
		if m.size == 0 {
			continue
		}
		size := q.share(all, m.size, maxRows)
		if size == 0 {
			break
		}
		all, gone = q.plus(all, size), q.plus(gone, size)
		if size < m.size {
			if out != nil {
				var head E
				head, b.entries[i] = q.divide(b.entries[i], size)
				b.marks[i].size -= size
				out.append(head, mark[E]{size: size}, size)
			}
			break
		}
		if out != nil {
			out.append(b.entries[i], m, q.tasksIn(size))
		}
	}
	emptied := i == len(b.entries)
	if out != nil && gone.size > 0 {
		b.removeFirst(i)
		b.broken = true
		q.lighten(n, gone)
	}
	return all, emptied
}

// share returns how much of an entry can join a batch: all, none, or part of a run.
// The first entry always can: it was admitted, perhaps under higher limits.
func (q *Queue[E]) share(l load, size, maxRows int) int {
	switch {
	case q.shape == Runs:
		return min(size, min(maxRows, q.opts.MaxBatchSize)-l.size)
	case l.tasks == 0 || q.fits(l, size) && q.rows(q.plus(l, size)) <= maxRows:
		return size
	default:
		return 0
	}
}

// Learns reports whether the queue has a use for [Queue.Learn].
func (q *Queue[E]) Learns() bool { return q.sizeCosts != nil }

// Learn records how long a batch of so many rows, padding included, took to
// succeed.
func (q *Queue[E]) Learn(rows int, took time.Duration) {
	if q.sizeCosts != nil {
		q.sizeCosts.learn(q.opts.AllowedSizes, rows, took)
	}
}
