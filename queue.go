package batching

import (
	"context"
	"errors"
	"sync"

	"github.com/batching/batching/internal/core"
)

// A Task is a unit of work for a [Queue].
type Task interface {
	// Size is how much of a batch the task takes: at least 1. It is read once.
	Size() int
}

// A Handler holds a queue's callbacks. Each may run concurrently with itself.
type Handler[T Task] struct {
	// Process runs a batch, and is required. It owns the batch, and may keep or
	// change it. The context is cancelled when Shutdown gives up, and when Process
	// has returned.
	Process func(context.Context, *Batch[T]) error

	// Split cuts a task into pieces of exactly the given sizes, so that it can top
	// up the last batch and be larger than one. It is called at most once a task,
	// for at most about a million pieces. If it is nil, tasks are never split.
	Split func(task T, sizes []int) ([]T, error)

	// LazySplit calls Split on a worker instead of inside Schedule, or just before
	// Fail if a piece is evicted or too late first. It needs Split and Fail.
	LazySplit bool

	// Fail is called for each task or piece that is evicted or too late, or is in a
	// batch whose Process returned an error or panicked, and with the original task
	// when a lazy Split did. If it is nil, such errors are logged, and nothing is
	// evicted.
	Fail func(task T, err error)

	// Key keeps tasks of different keys in different batches, as [WithKey] does for
	// a Batcher. It is called once a task, inside Schedule. It may be nil.
	Key func(T) string
}

// shape checks the handler, and returns the shape of its queue.
func (h Handler[T]) shape() (core.Shape, error) {
	switch {
	case h.Process == nil:
		return 0, errors.New("batching: Handler.Process is nil")
	case h.LazySplit && h.Split == nil:
		return 0, errors.New("batching: Handler.LazySplit is true, but Handler.Split is nil")
	case h.LazySplit && h.Fail == nil:
		return 0, errors.New("batching: Handler.LazySplit is true, but Handler.Fail is nil")
	case h.Split == nil:
		return core.Indivisible, nil
	default:
		return core.Splittable, nil
	}
}

// A Queue gathers tasks into batches for a [Handler]. It returns no results: for
// that, use a [Batcher]. Its methods are safe for concurrent use.
type Queue[T Task] struct {
	station
	tasks      core.Queue[T] // guarded by mu
	spareSplit *split[T]     // the same
	handler    Handler[T]
	keyer      keyer[T]  // of handler.Key
	waiters    sync.Pool // of *waiter[T]
}

// NewQueue adds a queue to a pool. It returns [ErrClosed] if the pool is closed,
// or an error that names the field at fault. Close the queue, or the pool, to
// release it.
func NewQueue[T Task](p *Pool, opts QueueOptions, h Handler[T]) (*Queue[T], error) {
	shape, err := h.shape()
	if err != nil {
		return nil, err
	}
	q := &Queue[T]{handler: h, keyer: newKeyer(h.Key)}
	traits := core.Traits[T]{Shape: shape, MayReject: h.Fail != nil}
	if err := open(p, &q.station, q, &q.tasks, opts, traits); err != nil {
		return nil, err
	}
	return q, nil
}

// Schedule enqueues a task, and never waits for room.
//
// If it returns nil, the task reaches Process exactly once, whole or in pieces,
// unless it goes to Fail instead. If it returns an error, nothing was enqueued:
// that is [ErrQueueFull], [ErrTaskTooLarge], [ErrInvalidSize], [ErrClosed],
// [ErrTooLate], the error of an eager split, or a [*PanicError].
func (q *Queue[T]) Schedule(task T) (err error) {
	if q.keyer != nil {
		return q.schedule(task, request{})
	}
	// This is the whole way of a plain task that joins an open batch, where each call
	// would cost a tenth: so guard, mutex.Lock and the first step of join are written out.
	measured := false
	defer func() {
		if !measured {
			q.count(refusedInvalid, 1)
			err = newPanicError(recover())
		}
	}()
	size := task.Size()
	if measured = true; size < 1 {
		return q.refuse(invalidSize(size), 1)
	}
	if !q.mu.TryLock() {
		q.mu.contend(patient)
	}
	_, joined, filled := q.tasks.Join(task, size)
	if !joined {
		return q.enter(task, core.Item{Size: size}, nil)
	}
	if q.accepted++; filled {
		q.unlock()
	} else {
		q.mu.Unlock()
	}
	return nil
}

// TrySchedule is like [Queue.Schedule], with the [Priority] and deadline of ctx. If
// ctx has ended it returns that error; afterwards ctx has no effect.
func (q *Queue[T]) TrySchedule(ctx context.Context, task T) error {
	return q.scheduleWith(ctx, task, false)
}

// ScheduleWait is like [Queue.TrySchedule], but waits for room, in order of
// arrival, until ctx ends. Instead of waiting with the context of a batch on the
// same pool, it returns [ErrNestedCall].
func (q *Queue[T]) ScheduleWait(ctx context.Context, task T) error {
	return q.scheduleWith(ctx, task, true)
}

// A request is how a task was given. It is zero for a call without a context.
type request struct {
	ctx   context.Context
	scope scope
	wait  bool
}

func (q *Queue[T]) scheduleWith(ctx context.Context, task T, wait bool) error {
	if err := ctx.Err(); err != nil {
		q.count(refusedCancelled, 1)
		return err
	}
	return q.schedule(task, request{ctx, scopeOf(ctx), wait})
}

func (q *Queue[T]) schedule(task T, r request) error {
	it, err := q.describe(task)
	if err != nil {
		return err
	}
	if it.Priority = int8(r.scope.priority); r.ctx != nil {
		it.Deadline = q.deadlineOf(r.ctx)
	}
	if !q.mu.TryLock() {
		q.mu.contend(patient)
	}
	if err = q.enter(task, it, &r); it.Key != nil {
		q.keyer.release(it.Key)
	}
	return err
}

// describe returns the size and key of a task, or refuses it.
func (q *Queue[T]) describe(task T) (it core.Item, err error) {
	defer func() { // also after runtime.Goexit
		if err != nil {
			q.count(refusedInvalid, 1)
		}
	}()
	guard(&err, func() error {
		if it.Size = task.Size(); it.Size < 1 {
			return invalidSize(it.Size)
		}
		if q.keyer != nil {
			it.Key = q.keyer.keyOf(task)
		}
		return nil
	})
	return it, err
}

// enter admits, queues or refuses a task. It is called with q.mu held, and
// releases it.
func (q *Queue[T]) enter(task T, it core.Item, r *request) error {
	if it.Size <= q.tasks.Options().MaxBatchSize {
		if _, ok := join(&q.station, &q.tasks, task, it); ok {
			return nil
		}
	}
	now := q.pool.alarm.now()
	verdict := q.tasks.Judge(it, now)
	if verdict == core.Fits {
		eager := q.admitLocked(task, it, now)
		if q.tasks.Waiting() > 0 {
			q.tasks.Admit(now)
		}
		q.unlock()
		if eager != nil {
			return eager.runEagerly()
		}
		return nil
	}
	err := verdictError(verdict, it.Size, q.tasks.Options())
	q.mu.Unlock()
	if verdict == core.NoRoom && r != nil && r.wait {
		return q.wait(task, it, r)
	}
	return q.refuse(err, 1)
}

// admitLocked adds a task for which there is room. If it returns a split, the
// room is only reserved, and the task's owner must run the split.
func (q *Queue[T]) admitLocked(task T, it core.Item, now core.Time) *split[T] {
	if cut, ok := q.tasks.Cut(it); !ok {
		q.tasks.Add(task, it, now)
	} else if s := q.reserveLocked(task, it, cut, now); !q.handler.LazySplit {
		return s
	}
	q.accepted++
	return nil
}

// NumEnqueued returns the number of tasks, or pieces, not yet on a worker.
func (q *Queue[T]) NumEnqueued() int { return q.numEnqueued() }

// Capacity returns the size units still free: the room in the last batch and in
// the batches that may still be started, saturating at MaxInt.
func (q *Queue[T]) Capacity() int { return q.capacity() }

// MaxTaskSize returns the size above which a task gets [ErrTaskTooLarge]. So does
// one that would be split into more than 2²⁰ whole batches.
func (q *Queue[T]) MaxTaskSize() int { return int(q.maxTaskSize.Load()) }

// Stats returns the queue's counters. It works after Close too.
func (q *Queue[T]) Stats() Stats { return q.stats() }

// Close refuses new tasks and those that wait for room with [ErrClosed], runs all
// that were admitted without waiting for timeouts, and returns when that has
// finished. It fails only as [Pool.DisableDevice] describes.
//
// It may be called more than once. Since it waits for workers, a callback must
// not call it on its own queue, nor on another of the pool that still has work.
func (q *Queue[T]) Close() error { return q.shutdown(context.Background()) }

// Shutdown is [Queue.Close] with a limit. If ctx ends first, it cancels the
// contexts of the queue's batches and returns the error of ctx. Process still
// gets the remaining batches, with a cancelled context; a later Close waits for
// them. With the context of a batch on the same pool, Shutdown does nothing and
// returns [ErrNestedCall].
func (q *Queue[T]) Shutdown(ctx context.Context) error { return q.shutdown(ctx) }
