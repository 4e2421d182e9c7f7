package batching

import "github.com/batching/batching/internal/core"

// rejections gives the error and the counter for work rejected after admission.
var rejections = [core.NumCauses]struct {
	err   error
	fault fault
}{
	core.Evicted: {ErrEvicted, evicted},
	core.Expired: {ErrTooLate, expired},
}

// rejectLocked answers the callers of rejected items.
func (b *Batcher[In, Out]) rejectLocked() {
	for spans, cause, ok := b.spans.TakeRejected(); ok; spans, cause, ok = b.spans.TakeRejected() {
		for _, s := range spans.Entries {
			c := s.call
			c.mu.Lock()
			if !c.over {
				b.count(rejections[cause].fault, s.hi-s.lo)
				for i := s.lo; i < s.hi; i++ {
					c.failLocked(i, rejections[cause].err)
				}
			}
			c.settle(s.hi-s.lo, false)
		}
		if b.spans.Waiting() > 0 { // evicting may have been suspended
			b.spans.Admit(b.pool.alarm.now())
		}
	}
}

// rejectLocked sees to it that Fail hears of rejected tasks. That takes a goroutine
// of its own, which lives while there are any: the workers are likely to be busy.
func (q *Queue[T]) rejectLocked() {
	if !q.failing {
		q.failing = true
		j := new(taskJob[T])
		go func() { q.failRejected(j) }()
	}
}

// failRejected begins with the tasks that its predecessor left in j.
func (q *Queue[T]) failRejected(j *taskJob[T]) {
	done := false
	defer func() {
		if !done { // user code called runtime.Goexit
			go q.failRejected(j)
		}
	}()
	for {
		j.queue = q
		j.resolvePieces()
		if j.tasks == nil { // not yet counted, and without the pieces of failed splits
			j.tasks = j.taken.Entries
			q.count(j.fault, len(j.tasks))
		}
		j.tellFail()
		if done = !q.takeRejected(j); done {
			return
		}
	}
}

// takeRejected puts the next rejected tasks in j, or ends the queue's failing.
func (q *Queue[T]) takeRejected(j *taskJob[T]) bool {
	p := q.pool
	p.mu.Lock()
	defer p.unlock()
	q.mu.Lock()
	defer p.updateLocked(&q.station)
	tasks, cause, ok := q.tasks.TakeRejected()
	*j = taskJob[T]{taken: tasks, err: rejections[cause].err, fault: rejections[cause].fault}
	q.failing = ok
	q.tasks.Admit(p.alarm.now()) // evicting may have been suspended
	return ok
}
