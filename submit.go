package batching

import (
	"context"
	"fmt"

	"github.com/batching/batching/internal/core"
)

func (b *Batcher[In, Out]) do(ctx context.Context, in In, wait bool) (out Out, err error) {
	if err := b.checkContext(ctx, 1); err != nil {
		return out, err
	}
	size := 1
	if b.item.size != nil {
		if size, err = b.measure(in); err != nil {
			return out, b.refuse(err, 1)
		}
	}
	c := b.newCall(ctx, 1)
	c.oneIn[0] = in
	if b.item.size != nil {
		c.oneSize[0] = size
		c.items, c.sizes = 1, c.oneSize[:]
	}

	b.mu.Lock()
	ticket, joined, filled := b.spans.Join(span[In, Out]{c, 0, 1}, size)
	if joined {
		b.accepted++
		if filled {
			b.unlock()
		} else {
			b.mu.Unlock()
		}
	} else if err := b.enter(c, b.spans.Judge(size), wait); err != nil {
		return out, err
	}

	if !c.await() {
		if joined {
			c.items = 1
			c.record(ticket, 1)
		}
		return out, c.withdraw(ctx)
	}
	if out = c.oneOut[0]; c.errs != nil {
		err = c.errs[0]
	}
	c.recycle()
	return out, err
}

func (b *Batcher[In, Out]) doMany(ctx context.Context, in []In, wait bool) ([]Out, error) {
	if err := b.checkContext(ctx, len(in)); err != nil {
		return nil, err
	}
	sizes, errs, refused := b.measureAll(in)
	for i, err := range errs {
		switch {
		case err == nil:
		case wait:
			_ = b.refuse(err, 1)
		default:
			return nil, b.refuse(fmt.Errorf("item %d: %w", i, err), len(in))
		}
	}

	out := make([]Out, len(in))
	if refused < len(in) {
		c := b.newCall(ctx, len(in)-refused)
		c.in, c.out, c.sizes, c.errs = in, out, sizes, errs
		b.mu.Lock()
		verdict := b.spans.JudgeAll(len(in), sizes)
		if verdict == core.TooLarge && wait {
			verdict = core.NoRoom // it goes in bit by bit
		}
		if err := b.enter(c, verdict, wait); err != nil {
			return nil, err
		}
		if !c.await() {
			return nil, c.withdraw(ctx)
		}
		errs = c.errs
		c.recycle()
	}
	if errs != nil {
		return out, &BatchError{errs}
	}
	return out, nil
}

// checkContext refuses a call of n items whose context rules it out.
func (b *Batcher[In, Out]) checkContext(ctx context.Context, n int) error {
	if b.pool.nested(ctx) {
		return b.refuse(ErrNestedCall, n)
	}
	err := ctx.Err()
	if err != nil {
		b.count(refusedCancelled, n)
	}
	return err
}

// measure returns the size of an item, if that is acceptable.
func (b *Batcher[In, Out]) measure(in In) (size int, err error) {
	guard(&err, func() error {
		size = b.item.size(in)
		return nil
	})
	switch opts := b.spans.Options(); {
	case err != nil:
		return 0, err
	case size < 0:
		return 0, fmt.Errorf("%w: %d", ErrInvalidSize, size)
	case size > opts.MaxTaskSize:
		return 0, verdictError(core.TooLarge, size, opts)
	default:
		return max(size, 1), nil
	}
}

// measureAll returns the sizes of the items, or nil if all have size 1. An item
// that is refused has size 0 and an error; errs is nil if none is.
func (b *Batcher[In, Out]) measureAll(in []In) (sizes []int, errs []error, refused int) {
	if b.item.size == nil {
		return nil, nil, 0
	}
	sizes = make([]int, len(in))
	for i, item := range in {
		var err error
		if sizes[i], err = b.measure(item); err != nil {
			if errs == nil {
				errs = make([]error, len(in))
			}
			errs[i] = err
			refused++
		}
	}
	return sizes, errs, refused
}

// enter admits a call, puts it in the line for room or refuses it. It is called
// with b.mu held, and releases it.
func (b *Batcher[In, Out]) enter(c *call[In, Out], verdict core.Verdict, wait bool) error {
	c.items = c.unanswered
	if verdict == core.Fits || verdict == core.NoRoom && wait {
		b.spans.Enter(&c.place, c, b.pool.alarm.now())
		b.unlock()
		return nil
	}
	b.mu.Unlock()
	n, opts := c.items, b.spans.Options()
	c.recycle()
	if verdict == core.TooLarge {
		return b.refuse(fmt.Errorf("%w: %d items do not fit in %d batches of %d",
			ErrTaskTooLarge, n, opts.MaxEnqueuedBatches, opts.MaxBatchSize), n)
	}
	return b.refuse(verdictError(verdict, 0, opts), n)
}
