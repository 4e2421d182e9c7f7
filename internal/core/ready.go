package core

// full reports whether a batch can take no more: it has reached the limit, or a
// later task did not fit.
func (q *Queue[E]) full(n *node[forming[E]]) bool {
	return n.next != nil || n.val.size >= q.opts.MaxBatchSize
}

// readyAt returns when the first batch is ready, if nothing else happens.
func (q *Queue[E]) readyAt() Time {
	switch first := q.batches.front; {
	case first == nil || first.val.held > 0:
		return Never
	case q.full(first) || q.closed || q.line.len > 0:
		return always
	case q.opts.BatchTimeout == 0:
		return atOnce
	default:
		return first.val.opened.Add(q.opts.BatchTimeout)
	}
}

// Stale reports whether the queue has changed in a way that the scheduler must
// hear of. It says so once: the caller who is told must call [Queue.Report].
func (q *Queue[E]) Stale() bool {
	at := q.readyAt()
	if at >= q.told && !q.stale {
		return false
	}
	q.told, q.stale = min(q.told, at), false
	return true
}

// Report brings the queue's seat up to date.
func (q *Queue[E]) Report(s *Seat) {
	q.told, q.stale = s.update(q.readyAt(), q.batches.len), false
	q.ranked = s.account != nil
	if Checking.Load() {
		mustHold(q.check(), s.sched.check())
	}
}

// Growing reports whether the first batch is ready only because its timeout is
// 0, and so would take more entries. If so, the queue becomes stale when that
// changes, so that a driver can leave the batch for a moment.
func (q *Queue[E]) Growing() bool {
	if q.readyAt() != atOnce {
		return false
	}
	q.told = atOnce
	return true
}
