package batching

import "context"

// A Version is one version of a model, for a [Swappable].
type Version[In, Out any] struct {
	// These are the arguments of [NewBatcher]. Limits hold for each version alone:
	// during a swap, two of them run.
	Options        QueueOptions
	Func           BatchFunc[In, Out]
	BatcherOptions []BatcherOption[In]

	// Samples are given to [Batcher.WarmUp], one after the other, before the version
	// gets any call. With none it is not warmed.
	Samples []In

	// Release frees the model, and may be nil. It is called exactly once for each
	// time that the version is handed over, even if that fails, and never before its
	// last batch has finished. It must not close the handle. An error or panic that
	// no Swap or Close returns is logged.
	Release func() error
}

func (v Version[In, Out]) open(p *Pool) (*version[*Batcher[In, Out]], error) {
	opened := &version[*Batcher[In, Out]]{release: v.Release}
	b, err := NewBatcher(p, v.Options, v.Func, v.BatcherOptions...)
	if err != nil {
		return opened, err
	}
	opened.queue, opened.station = b, &b.station
	opened.warmUp = func(ctx context.Context) error {
		for _, sample := range v.Samples {
			if err := b.WarmUp(ctx, sample); err != nil {
				return err
			}
		}
		return nil
	}
	return opened, nil
}

// A Swappable is a [Batcher] whose model can be replaced while it serves. No call
// fails because of a swap, and all the items of one call run on one version. Its
// methods are safe for concurrent use.
type Swappable[In, Out any] struct {
	versions succession[*Batcher[In, Out]]
}

// NewSwappable warms the first version, and returns a handle that serves it. If it
// fails, it has released the version; for that it waits for a cancelled warm-up to
// return. Close the handle to release the last version, even if the pool is closed.
func NewSwappable[In, Out any](ctx context.Context, p *Pool, v Version[In, Out]) (*Swappable[In, Out], error) {
	s := new(Swappable[In, Out])
	if err := s.versions.start(ctx, p, v.open); err != nil {
		return nil, err
	}
	return s, nil
}

// Swap warms v while the old version serves, sends new calls to v, and waits until
// the old version has answered what it admitted and is released. Callers who wait
// for room there move to v. Concurrent swaps warm their versions in turn.
//
// Swap returns nil if v has taken over. Otherwise the old version goes on serving,
// and v is released: the error is that of its options, its warm-up or ctx,
// [ErrClosed] or [ErrNestedCall].
//
// If ctx ends while a version drains, Swap stops waiting and aborts nothing. That
// version is released after its last batch, and Close waits for it.
func (s *Swappable[In, Out]) Swap(ctx context.Context, v Version[In, Out]) error {
	return s.versions.swap(ctx, v.open)
}

// Do is [Batcher.Do] on the current version.
func (s *Swappable[In, Out]) Do(ctx context.Context, in In) (Out, error) {
	return s.do(ctx, in, true)
}

// TryDo is [Batcher.TryDo] on the current version.
func (s *Swappable[In, Out]) TryDo(ctx context.Context, in In) (Out, error) {
	return s.do(ctx, in, false)
}

// DoMany is [Batcher.DoMany] on the current version.
func (s *Swappable[In, Out]) DoMany(ctx context.Context, in []In) ([]Out, error) {
	return s.doMany(ctx, in, true)
}

// TryDoMany is [Batcher.TryDoMany] on the current version.
func (s *Swappable[In, Out]) TryDoMany(ctx context.Context, in []In) ([]Out, error) {
	return s.doMany(ctx, in, false)
}

func (s *Swappable[In, Out]) do(ctx context.Context, in In, wait bool) (out Out, err error) {
	for v, admitted := s.versions.current.Load(), false; v != nil; v = s.versions.successor(v, err) {
		if out, admitted, err = v.queue.do(ctx, in, wait); admitted {
			break
		}
	}
	return out, err
}

func (s *Swappable[In, Out]) doMany(ctx context.Context, in []In, wait bool) (out []Out, err error) {
	for v, admitted := s.versions.current.Load(), false; v != nil; v = s.versions.successor(v, err) {
		if out, admitted, err = v.queue.doMany(ctx, in, wait); admitted {
			break
		}
	}
	return out, err
}

// Stats returns the counters of the current version. [Pool.Stats] has the sum for
// all, where a call that moved to a new version counts in Refused.Closed too.
func (s *Swappable[In, Out]) Stats() Stats { return s.versions.current.Load().queue.Stats() }

// Close closes all versions as [Batcher.Close] does, and waits until they are
// released. It also returns the error of the last version's Release.
func (s *Swappable[In, Out]) Close() error { return s.versions.shutdown(context.Background()) }

// Shutdown is [Swappable.Close] with a limit. If ctx ends first, it aborts all
// versions as [Batcher.Shutdown] does, and returns the error of ctx. Each is still
// released after its last batch; a later Close waits for that.
func (s *Swappable[In, Out]) Shutdown(ctx context.Context) error { return s.versions.shutdown(ctx) }

// A QueueVersion is a [Version] for a [SwappableQueue].
type QueueVersion[T Task] struct {
	// These are the arguments of [NewQueue].
	Options QueueOptions
	Handler Handler[T]

	// Sample is given to [Queue.WarmUp]. If it is nil, the version is not warmed.
	Sample func(n int) []T

	// Release is as in [Version], and may be nil.
	Release func() error
}

func (v QueueVersion[T]) open(p *Pool) (*version[*Queue[T]], error) {
	opened := &version[*Queue[T]]{release: v.Release}
	q, err := NewQueue(p, v.Options, v.Handler)
	if err != nil {
		return opened, err
	}
	opened.queue, opened.station = q, &q.station
	opened.warmUp = func(ctx context.Context) error {
		if v.Sample == nil {
			return nil
		}
		return q.WarmUp(ctx, v.Sample)
	}
	return opened, nil
}

// A SwappableQueue is to a [Queue] what a [Swappable] is to a [Batcher]. All the
// pieces of a task go to one version. Its methods are safe for concurrent use.
type SwappableQueue[T Task] struct {
	versions succession[*Queue[T]]
}

// NewSwappableQueue is [NewSwappable] for a queue.
func NewSwappableQueue[T Task](ctx context.Context, p *Pool, v QueueVersion[T]) (*SwappableQueue[T], error) {
	s := new(SwappableQueue[T])
	if err := s.versions.start(ctx, p, v.open); err != nil {
		return nil, err
	}
	return s, nil
}

// Swap replaces the version, as [Swappable.Swap] describes.
func (s *SwappableQueue[T]) Swap(ctx context.Context, v QueueVersion[T]) error {
	return s.versions.swap(ctx, v.open)
}

// Schedule is [Queue.Schedule] on the current version.
func (s *SwappableQueue[T]) Schedule(task T) error {
	return s.schedule(func(q *Queue[T]) error { return q.Schedule(task) })
}

// TrySchedule is [Queue.TrySchedule] on the current version.
func (s *SwappableQueue[T]) TrySchedule(ctx context.Context, task T) error {
	return s.schedule(func(q *Queue[T]) error { return q.TrySchedule(ctx, task) })
}

// ScheduleWait is [Queue.ScheduleWait] on the current version.
func (s *SwappableQueue[T]) ScheduleWait(ctx context.Context, task T) error {
	return s.schedule(func(q *Queue[T]) error { return q.ScheduleWait(ctx, task) })
}

func (s *SwappableQueue[T]) schedule(on func(*Queue[T]) error) (err error) {
	for v := s.versions.current.Load(); v != nil; v = s.versions.successor(v, err) {
		if err = on(v.queue); err == nil {
			break
		}
	}
	return err
}

// Stats returns the counters of the current version, as [Swappable.Stats] does.
func (s *SwappableQueue[T]) Stats() Stats { return s.versions.current.Load().queue.Stats() }

// Close closes all versions as [Queue.Close] does, and waits until they are
// released. It also returns the error of the last version's Release.
func (s *SwappableQueue[T]) Close() error { return s.versions.shutdown(context.Background()) }

// Shutdown is [SwappableQueue.Close] with a limit. If ctx ends first, it aborts all
// versions as [Queue.Shutdown] does, and returns the error of ctx. Each is still
// released after its last batch; a later Close waits for that.
func (s *SwappableQueue[T]) Shutdown(ctx context.Context) error { return s.versions.shutdown(ctx) }
