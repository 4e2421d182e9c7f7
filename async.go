package batching

import (
	"context"

	"github.com/batching/batching/internal/async"
	"github.com/batching/batching/internal/core"
)

func init() {
	async.Unwrap = func(batcher any) any { return batcher.(interface{ submitter() any }).submitter() }
}

// These keep Submit out of the method sets that users see.
type (
	batcherSubmitter[In, Out any]   struct{ batcher *Batcher[In, Out] }
	swappableSubmitter[In, Out any] struct{ handle *Swappable[In, Out] }
)

func (b *Batcher[In, Out]) submitter() any   { return batcherSubmitter[In, Out]{b} }
func (s *Swappable[In, Out]) submitter() any { return swappableSubmitter[In, Out]{s} }

// Submit implements async.Submitter.
func (s batcherSubmitter[In, Out]) Submit(ctx context.Context, in []In, out []Out, l async.Listener) async.Call {
	b, scope := s.batcher, scopeOf(ctx)
	if b.item.size != nil || b.item.key != nil || b.paced || b.pool.tracer.Load() != nil ||
		scope.within(b.pool) || ctx.Err() != nil {
		return nil
	}
	c := b.newCall(ctx, len(in), nil)
	c.in, c.out, c.listener = in, out, l
	c.items, c.described = len(in), core.Items{N: len(in), Priority: int8(scope.priority)}
	b.mu.Lock()
	if b.joinAll(c) {
		return c
	}
	now := b.pool.alarm.now()
	if b.spans.JudgeAll(&c.described, false, now) != core.Fits {
		b.mu.Unlock()
		c.recycle()
		return nil
	}
	_ = b.enter(c, core.Fits, false, now) // refuses nothing that fits
	return c
}

// Submit implements async.Submitter. What a version has admitted stays with it, so
// a swap concerns only the DoMany that follows a refusal.
func (s swappableSubmitter[In, Out]) Submit(ctx context.Context, in []In, out []Out, l async.Listener) async.Call {
	return batcherSubmitter[In, Out]{s.handle.versions.current.Load().queue}.Submit(ctx, in, out, l)
}

// tellListener is wakeCaller for a call that was submitted.
//
// Only scatter can make a call succeed, and it holds no lock. A failure may be
// found under any of them, so the listener hears of that on a new goroutine.
func (c *call[In, Out]) tellListener() {
	l, succeeded := c.listener, c.errs == nil && c.dismissal == nil
	c.wake <- struct{}{}
	if succeeded {
		l.Over(true)
	} else {
		go l.Over(false)
	}
}

// Wait implements async.Call.
func (c *call[In, Out]) Wait(ctx context.Context) (errs []error, err error) {
	errs, _, err = c.collect(ctx)
	return errs, err
}
