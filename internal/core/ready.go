package core

// A survey is the state of the first batches of a group's lanes.
type survey struct {
	readyAt Time // if nothing else happens and nobody waits for room; Never if they are held
	opened  Time // the earliest
	full    bool // together they can take no more
	flushed bool
}

func (q *Queue[E]) survey(top *lane[E]) survey {
	first := top.batches.front
	if first.val.held > 0 {
		return survey{readyAt: Never}
	}
	s := survey{opened: first.val.opened, full: first.next != nil, flushed: first.val.flushed}
	all := first.val.load
	for l := top.lower; l != nil; l = l.lower {
		if n := l.batches.front; n.val.held == 0 {
			b := &n.val
			all = load{add(all.size, b.size), all.tasks + b.tasks, max(all.longest, b.longest)}
			s.opened, s.flushed, s.full = min(s.opened, b.opened), s.flushed || b.flushed, s.full || n.next != nil
		}
	}
	switch s.full = s.full || all.size >= q.opts.MaxBatchSize || !q.simple && !q.fits(all, 1); {
	case s.full || s.flushed || q.closed:
		s.readyAt = always
	case q.pacer != nil:
		deadline := first.val.earliest()
		for l := top.lower; l != nil; l = l.lower {
			deadline = min(deadline, l.batches.front.val.earliest())
		}
		s.readyAt = q.heldUntil(all.size, deadline)
	case q.opts.BatchTimeout == 0:
		s.readyAt = atOnce
	default:
		s.readyAt = min(s.opened.Add(q.opts.BatchTimeout), distant)
	}
	return s
}

// readyAt returns when the queue has a batch to take, if nothing else happens.
func (q *Queue[E]) readyAt() Time {
	var at Time
	switch x := q.index; {
	case q.batches == 0:
		return Never
	case x == nil && q.batches > 1 && q.first.held == 0:
		return always
	case x == nil:
		at = q.survey(&q.first).readyAt
	case len(x.ready) == 0:
		at = Time(x.pending[0].key.major)
	case x.len() == 1:
		at = q.survey(x.ready[0].val.top).readyAt
	default:
		return always
	}
	if at != Never && len(q.line.waiters) > 0 {
		return always
	}
	return at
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

// Report brings the queue's seat up to date. It returns whether there is
// something for [Queue.TakeRejected].
//
// The time is the scheduler's. For a paced queue it must be fresh: see
// [Scheduler.SetTime].
func (q *Queue[E]) Report(s *Seat) (rejected bool) {
	if q.pacer != nil {
		s.pace(q.urge(s, s.sched.now))
	}
	q.told, q.stale = s.update(q.readyAt(), q.batches), false
	q.ranked = s.account != nil
	if Checking.Load() {
		mustHold(q.check(), s.sched.check())
	}
	return q.rejected.len() > 0
}

// Growing reports whether the next batch is ready only because its timeout is
// 0, and so would take more entries. If so, the queue becomes stale when that
// changes, so that a driver can leave the batch for a moment.
func (q *Queue[E]) Growing() bool {
	if q.readyAt() != atOnce {
		return false
	}
	q.told = atOnce
	return true
}
