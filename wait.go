package batching

import "github.com/batching/batching/internal/core"

// A waiter is a task in its queue's line for room. Whoever frees the room also
// admits the task, so nobody can take the room while its owner wakes up.
type waiter[T Task] struct {
	place core.Waiter
	queue *Queue[T]
	task  T
	item  core.Item

	// Sent on under queue.mu, after the fields below are set.
	decided chan struct{}
	refusal error
	eager   *split[T]
}

// wait admits a task once there is room for it.
func (q *Queue[T]) wait(task T, it core.Item, r *request) error {
	if r.scope.within(q.pool) {
		return q.refuse(ErrNestedCall, 1)
	}
	w, ok := q.waiters.Get().(*waiter[T])
	if !ok {
		w = &waiter[T]{decided: make(chan struct{}, 1)}
	}
	w.queue, w.task, w.item = q, task, it
	defer func() {
		*w = waiter[T]{decided: w.decided}
		q.waiters.Put(w)
	}()

	q.mu.Lock()
	if q.tasks.Closed() {
		w.TurnAway()
	} else {
		q.tasks.Enter(&w.place, w, it.Priority, q.pool.alarm.now())
	}
	q.unlock()

	select {
	case <-w.decided:
	case <-r.ctx.Done():
		if w.leave() {
			q.count(refusedCancelled, 1)
			return r.ctx.Err()
		}
	}
	switch {
	case w.refusal != nil:
		return q.refuse(w.refusal, 1)
	case w.eager != nil:
		return w.eager.runEagerly()
	default:
		return nil
	}
}

// leave takes the waiter out of the line, unless its fate is already decided.
func (w *waiter[T]) leave() bool {
	q := w.queue
	q.mu.Lock()
	defer q.unlock()
	select {
	case <-w.decided:
		return false
	default:
		q.tasks.Withdraw(&w.place, nil, q.pool.alarm.now())
		return true
	}
}

// Step implements core.Claim.
func (w *waiter[T]) Step(_ int, now core.Time) (size int, done bool) {
	switch q := &w.queue.tasks; {
	case q.TooLarge(w.item.Size): // the limits have been lowered
		w.refusal = verdictError(core.TooLarge, w.item.Size, q.Options())
	case q.HasRoom(w.item):
		w.eager = w.queue.admitLocked(w.task, w.item, now)
	default:
		return 0, false
	}
	return w.item.Size, true
}

// Admitted implements core.Claim.
func (w *waiter[T]) Admitted() { w.decided <- struct{}{} }

// TurnAway implements core.Claim.
func (w *waiter[T]) TurnAway() {
	w.refusal = ErrClosed
	w.decided <- struct{}{}
}
