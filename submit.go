package batching

import (
	"context"
	"fmt"

	"github.com/batching/batching/internal/core"
)

// In this file, admitted says whether any of the call got into the queue, which
// err cannot: a BatchFunc may return any error.

func (b *Batcher[In, Out]) do(ctx context.Context, in In, wait bool) (out Out, admitted bool, err error) {
	trace := b.trace(ctx)
	if trace != nil {
		defer trace.end(b.name, &err)
	}
	priority, err := b.checkContext(ctx, 1)
	if err != nil {
		return out, false, err
	}
	it := core.Item{Size: 1, Priority: priority, Deadline: b.deadlineOf(ctx)}
	if b.item.size != nil || b.item.key != nil {
		if err := b.describe(in, &it); err != nil {
			return out, false, b.refuse(err, 1)
		}
	}
	c := b.newCall(ctx, 1, trace)
	c.oneIn[0] = in

	b.mu.Lock()
	ticket, joined := join(&b.station, &b.spans, span[In, Out]{c, 0, 1}, it)
	if !joined {
		now := b.pool.alarm.now()
		verdict := b.spans.Judge(it, now)
		if joined = verdict == core.Fits && b.spans.Waiting() == 0; joined {
			ticket = b.spans.Add(span[In, Out]{c, 0, 1}, it, now)
			b.accepted++
			b.unlock()
		} else {
			c.describeOne(it)
			if err := b.enter(c, verdict, wait, now); err != nil {
				return out, false, err
			}
		}
	}
	if joined && it.Key != nil {
		b.item.key.release(it.Key)
	}

	if !c.await() {
		if joined {
			c.items = 1
			c.record(ticket, 1)
		}
		admitted, err = c.withdraw(ctx)
		return out, admitted, err
	}
	if out = c.oneOut[0]; c.errs != nil {
		err = c.errs[0]
	}
	c.recycle()
	if !joined && it.Key != nil {
		b.item.key.release(it.Key)
	}
	return out, true, err
}

// join admits a task where that needs no verdict, and if it can, releases s.mu.
func join[E any](s *station, q *core.Queue[E], e E, it core.Item) (t core.Ticket[E], ok bool) {
	mayBeStale := false
	if it.Key == nil && it.Priority == 0 {
		if t, ok, mayBeStale = q.Join(e, it.Size); !ok && q.CanStart(it.Size) {
			t, ok, mayBeStale = q.Start(e, it.Size, s.pool.alarm.now()), true, true
		}
	}
	if !ok {
		if t, ok, mayBeStale = q.JoinItem(e, it); !ok {
			return t, false
		}
	}
	s.accepted++
	if mayBeStale {
		s.unlock()
	} else {
		s.mu.Unlock()
	}
	return t, true
}

func (b *Batcher[In, Out]) doMany(ctx context.Context, in []In, wait bool) (out []Out, admitted bool, err error) {
	trace := b.trace(ctx)
	if trace != nil {
		defer trace.end(b.name, &err)
	}
	priority, err := b.checkContext(ctx, len(in))
	if err != nil {
		return nil, false, err
	}
	items, errs, refused := b.describeAll(in)
	items.Priority, items.Deadline = priority, b.deadlineOf(ctx)
	for i, err := range errs {
		switch {
		case err == nil:
		case wait:
			_ = b.refuse(err, 1)
		default:
			return nil, false, b.refuse(fmt.Errorf("item %d: %w", i, err), len(in))
		}
	}

	out = make([]Out, len(in))
	if refused < len(in) {
		c := b.newCall(ctx, len(in)-refused, trace)
		c.in, c.out, c.errs, c.described = in, out, errs, items
		b.mu.Lock()
		if !b.joinAll(c) {
			now := b.pool.alarm.now()
			if err := b.enter(c, b.spans.JudgeAll(&c.described, wait, now), wait, now); err != nil {
				return nil, false, err
			}
		}
		if errs, admitted, err = c.collect(ctx); err != nil {
			return nil, admitted, err
		}
	}
	if errs != nil {
		err = &BatchError{errs}
	}
	return out, true, err
}

// joinAll is join for the items of a DoMany: one, or a run that starts a batch.
func (b *Batcher[In, Out]) joinAll(c *call[In, Out]) (ok bool) {
	items := &c.described
	if items.Sizes != nil || items.Priority != 0 {
		return false
	}
	var ticket core.Ticket[span[In, Out]]
	if all := (span[In, Out]{c, 0, items.N}); items.N == 1 {
		ticket, ok = join(&b.station, &b.spans, all, items.At(0))
	} else if ok = b.spans.CanStart(items.N); ok {
		ticket = b.spans.Start(all, items.N, b.pool.alarm.now())
		b.accepted += int64(items.N)
		b.unlock()
	}
	if ok {
		c.items = items.N
		c.record(ticket, items.N)
	}
	return ok
}

// checkContext returns the priority of a call of n items, or refuses it.
func (b *Batcher[In, Out]) checkContext(ctx context.Context, n int) (priority int8, err error) {
	scope := scopeOf(ctx)
	if scope.within(b.pool) {
		return 0, b.refuse(ErrNestedCall, n)
	}
	if err = ctx.Err(); err != nil {
		b.count(refusedCancelled, n)
	}
	return int8(scope.priority), err
}

// describe fills in the size and key of an item, if they are acceptable.
func (b *Batcher[In, Out]) describe(in In, it *core.Item) (err error) {
	guard(&err, func() error {
		if b.item.size != nil {
			it.Size = b.item.size(in)
		}
		if b.item.key != nil {
			it.Key = b.item.key.keyOf(in)
		}
		return nil
	})
	switch limit := int(b.maxTaskSize.Load()); {
	case err != nil:
		return err
	case it.Size < 0:
		return invalidSize(it.Size)
	case it.Size > limit:
		return tooLarge(it.Size, limit)
	}
	it.Size = max(it.Size, 1)
	return nil
}

// describeAll describes the items. One that is refused has size 0 and an error;
// errs is nil if none is.
func (b *Batcher[In, Out]) describeAll(in []In) (items core.Items, errs []error, refused int) {
	items.N = len(in)
	if b.item.size == nil && b.item.key == nil {
		return items, nil, 0
	}
	items.Sizes = make([]int, len(in))
	if b.item.key != nil {
		items.Keys = make([]core.Key, len(in))
	}
	for i := range in {
		it := core.Item{Size: 1}
		if err := b.describe(in[i], &it); err != nil {
			if errs == nil {
				errs = make([]error, len(in))
			}
			errs[i] = err
			refused++
			continue
		}
		if items.Sizes[i] = it.Size; it.Key == nil {
			continue
		}
		if items.Keys[i] = it.Key; i > 0 && items.Keys[i-1] != nil && it.Key.Equal(items.Keys[i-1]) {
			items.Keys[i] = items.Keys[i-1] // which makes them a run
			b.item.key.release(it.Key)
		}
	}
	return items, errs, refused
}

// enter admits a call, puts it in the line for room or refuses it. It is called
// with b.mu held, and releases it.
func (b *Batcher[In, Out]) enter(c *call[In, Out], verdict core.Verdict, wait bool, now core.Time) error {
	c.items = c.unanswered
	if verdict == core.Fits || verdict == core.NoRoom && wait {
		b.spans.Enter(&c.place, c, c.described.Priority, now)
		b.unlock()
		return nil
	}
	n, opts := c.items, b.spans.Options()
	var err error
	if verdict == core.TooLarge && n > 1 {
		err = fmt.Errorf("%w: %d items do not fit in %d batches of %d",
			ErrTaskTooLarge, n, opts.MaxEnqueuedBatches, opts.MaxBatchSize)
	} else {
		err = verdictError(verdict, c.described.At(0).Size, opts)
	}
	b.mu.Unlock()
	c.recycle()
	return b.refuse(err, n)
}
