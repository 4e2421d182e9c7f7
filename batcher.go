package batching

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/batching/batching/internal/core"
)

// A BatchFunc computes one result for each input, in order. It may run
// concurrently with itself, unless MaxInFlight is 1.
//
// Its error goes to every caller in the batch, as does a panic or a wrong number
// of results. To fail only some items, it returns a [*BatchError] together with
// all the results.
//
// It owns in, and may keep, change or return it. The slice that it returns is
// copied before the batch counts as finished, so with a MaxInFlight of 1 it can
// be used again; what the values point to goes to the callers.
//
// With AllowedSizes, in is padded with copies of its first item, for which it must
// return results too; [BatchInfo] has the real number.
//
// The context holds no caller's values, but for those that an [Observer] keeps to
// trace it. It is cancelled when all the callers have left, when Shutdown gives up,
// and when the function has returned.
type BatchFunc[In, Out any] func(ctx context.Context, in []In) ([]Out, error)

// A Batcher turns single calls into batched calls of a [BatchFunc]. Its methods
// are safe for concurrent use.
//
// A caller whose context ends returns at once with that error, and its items
// leave their batches; those that are already running may still be read. A caller
// with the context of a batch on the same pool gets [ErrNestedCall].
type Batcher[In, Out any] struct {
	station
	spans core.Queue[span[In, Out]] // guarded by mu
	fn    BatchFunc[In, Out]
	item  itemFuncs[In]
	calls sync.Pool // of *call[In, Out]
}

// NewBatcher adds a batcher to a pool. It returns [ErrClosed] if the pool is
// closed, or an error that names the field at fault. Close the batcher, or the
// pool, to release it.
func NewBatcher[In, Out any](p *Pool, opts QueueOptions, fn BatchFunc[In, Out], options ...BatcherOption[In]) (*Batcher[In, Out], error) {
	if fn == nil {
		return nil, errors.New("batching: the BatchFunc is nil")
	}
	b := &Batcher[In, Out]{fn: fn}
	for i, option := range options {
		if option == nil {
			return nil, fmt.Errorf("batching: BatcherOption %d is nil", i)
		}
		option(&b.item)
	}
	traits := core.Traits[span[In, Out]]{Shape: core.Runs, Divide: span[In, Out].divide, MayReject: true}
	if b.item.size != nil {
		traits.Shape = core.Sized
	}
	b.answers = true
	if err := open(p, &b.station, b, &b.spans, opts, traits); err != nil {
		return nil, err
	}
	return b, nil
}

// Do runs one item in a batch, and returns its result. If the queue is full it
// waits for room, in order of arrival.
func (b *Batcher[In, Out]) Do(ctx context.Context, in In) (Out, error) {
	out, _, err := b.do(ctx, in, true)
	return out, err
}

// TryDo is like [Batcher.Do], but returns [ErrQueueFull] instead of waiting for
// room. Servers should prefer it: it keeps the backlog bounded.
func (b *Batcher[In, Out]) TryDo(ctx context.Context, in In) (Out, error) {
	out, _, err := b.do(ctx, in, false)
	return out, err
}

// DoMany runs any number of items, and returns their results in order. It waits
// for room, and goes to the back of the line after each batch's worth. It neither
// changes in nor hands it on.
//
// If any item fails, or has a size that is refused, the others still run: DoMany
// returns all the results, and a [*BatchError] indexed like in. If the call ends
// as a whole, as with [ErrClosed], [ErrAborted] or the error of ctx, it returns
// no results.
func (b *Batcher[In, Out]) DoMany(ctx context.Context, in []In) ([]Out, error) {
	out, _, err := b.doMany(ctx, in, true)
	return out, err
}

// TryDoMany is like [Batcher.DoMany], but admits all the items at once or none.
// It returns [ErrQueueFull] if they do not fit now, [ErrTaskTooLarge] if they
// never could, and the error of the first item whose size is refused.
func (b *Batcher[In, Out]) TryDoMany(ctx context.Context, in []In) ([]Out, error) {
	out, _, err := b.doMany(ctx, in, false)
	return out, err
}

// NumEnqueued returns the number of items not yet on a worker.
func (b *Batcher[In, Out]) NumEnqueued() int { return b.numEnqueued() }

// Capacity returns the size units still free, as [Queue.Capacity] does.
func (b *Batcher[In, Out]) Capacity() int { return b.capacity() }

// Stats returns the batcher's counters. It works after Close too.
func (b *Batcher[In, Out]) Stats() Stats { return b.stats() }

// Close refuses new calls and those that wait for room with [ErrClosed]. It runs
// all that was admitted, and the rest of each DoMany that has begun, without
// waiting for timeouts, and returns when that has finished. It fails only as
// [Pool.DisableDevice] describes.
//
// It may be called more than once. Since it waits for workers, a callback must
// not call it on its own batcher, nor on another of the pool that still has work.
func (b *Batcher[In, Out]) Close() error { return b.shutdown(context.Background()) }

// Shutdown is [Batcher.Close] with a limit. If ctx ends first, it cancels the
// contexts of the running batches, starts no more, gives the admitted callers
// [ErrAborted], and returns the error of ctx. A later Close waits for the running
// batches. With the context of a batch on the same pool, Shutdown does nothing
// and returns [ErrNestedCall].
func (b *Batcher[In, Out]) Shutdown(ctx context.Context) error { return b.shutdown(ctx) }
