package batching

import (
	"context"

	"github.com/batching/batching/internal/core"
)

// A waiter is a task in its queue's line for room. Whoever frees the room also
// admits the task, so nobody can take the room while its owner wakes up.
type waiter[T Task] struct {
	place core.Waiter
	queue *Queue[T]
	task  T
	size  int

	// Sent on under queue.mu, after the fields below are set.
	decided chan struct{}
	closed  bool
	eager   *split[T]
}

// wait admits a task once there is room for it.
func (q *Queue[T]) wait(ctx context.Context, task T, size int) error {
	if q.pool.nested(ctx) {
		return q.refuse(ErrNestedCall, 1)
	}
	w, ok := q.waiters.Get().(*waiter[T])
	if !ok {
		w = &waiter[T]{decided: make(chan struct{}, 1)}
	}
	w.queue, w.task, w.size = q, task, size
	defer func() {
		*w = waiter[T]{decided: w.decided}
		q.waiters.Put(w)
	}()

	q.mu.Lock()
	if q.tasks.Closed() {
		w.TurnAway()
	} else {
		q.tasks.Enter(&w.place, w, q.pool.alarm.now())
	}
	q.unlock()

	select {
	case <-w.decided:
	case <-ctx.Done():
		if w.leave() {
			q.count(refusedCancelled, 1)
			return ctx.Err()
		}
	}
	switch {
	case w.closed:
		return q.refuse(ErrClosed, 1)
	case w.eager != nil:
		return w.eager.run()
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
	if !w.queue.tasks.HasRoom(w.size) {
		return 0, false
	}
	w.eager = w.queue.admitLocked(w.task, w.size, now)
	return w.size, true
}

// Admitted implements core.Claim.
func (w *waiter[T]) Admitted() { w.decided <- struct{}{} }

// TurnAway implements core.Claim.
func (w *waiter[T]) TurnAway() {
	w.closed = true
	w.decided <- struct{}{}
}
