package batching

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/batching/batching/internal/core"
)

// A Reason says why a batch stopped waiting for more. Where several hold, it is
// the first of those below.
type Reason uint8

const (
	// ReasonFull means that it reached a limit, or a later task did not fit.
	ReasonFull = Reason(core.Full)
	// ReasonTarget means that LatencyTarget decided its time and size.
	ReasonTarget = Reason(core.Target)
	// ReasonTimeout means that it had waited BatchTimeout, which may be 0.
	ReasonTimeout = Reason(core.Timeout)
	// ReasonFlush means that Flush was called.
	ReasonFlush = Reason(core.Flush)
	// ReasonClosing means that its queue was closed.
	ReasonClosing = Reason(core.Closing)
	// ReasonBackpressure means that a caller was waiting for room.
	ReasonBackpressure = Reason(core.Backpressure)
)

func (r Reason) String() string {
	switch r {
	case ReasonFull:
		return "full"
	case ReasonTarget:
		return "target"
	case ReasonTimeout:
		return "timeout"
	case ReasonFlush:
		return "flush"
	case ReasonClosing:
		return "closing"
	case ReasonBackpressure:
		return "backpressure"
	}
	return fmt.Sprintf("Reason(%d)", uint8(r))
}

// BatchInfo describes a batch to its callback. In a retry under IsolateFailures,
// the numbers are those of the part.
type BatchInfo struct {
	Queue  string // QueueOptions.Name
	Device string // the path of its device, if the pool has devices
	Items  int    // tasks, pieces or items
	Size   int    // their summed sizes

	// What padding, to AllowedSizes or by PadToLongest, adds to Size and to Items.
	Padding, PaddingItems int

	Reason Reason
	Wait   time.Duration // from its first arrival until a worker took it
}

// BatchInfoFromContext describes the batch whose context ctx is, or derives from.
func BatchInfoFromContext(ctx context.Context) (BatchInfo, bool) {
	s := scopeOf(ctx)
	if s.batch == nil {
		return BatchInfo{}, false
	}
	return s.batch.info(s.extent), true
}

// info describes the batch, or the part of it that e measures.
func (c *batchContext) info(e *extent) BatchInfo {
	return BatchInfo{
		Queue: c.station.name, Device: c.device.Path(), Reason: c.reason, Wait: c.wait,
		Items: e.items, Size: e.size, Padding: e.paddedSize - e.size, PaddingItems: e.paddedItems - e.items,
	}
}

// An extent is how much a callback is given.
type extent struct{ items, size, paddedItems, paddedSize int }

// extentOf measures a part of a batch whose sizes are by item, or empty if all are 1.
func (s *station) extentOf(p part, sizes []int) extent {
	size := p.hi - p.lo
	if len(sizes) > 0 {
		size, sizes = 0, sizes[p.lo:p.hi]
		for _, n := range sizes {
			size += n
		}
	}
	return s.pad(p.hi-p.lo, size, sizes)
}

func (s *station) pad(items, size int, sizes []int) extent {
	paddedItems, paddedSize := s.padding.Pad(items, size, sizes)
	return extent{items, size, paddedItems, paddedSize}
}

// A batchContext is the context of one batch.
//
// Most callbacks never wait on their context, so the standard one that does the
// waking is made only when Done is first called.
type batchContext struct {
	station *station
	device  *core.Device

	extent
	wait   time.Duration
	reason Reason

	state   atomic.Uint32
	callers atomic.Int64 // of a Batcher; see addCallers
	inner   atomic.Pointer[innerContext]
}

// The bits of batchContext.state.
const (
	cancelled = 1 << iota
	finished  // the callback has returned
)

// An innerContext has a batch's values, where they are more than the pool's labels. One
// field serves for that and for Done, since a larger batchContext is slower to allocate.
type innerContext struct {
	context.Context
	cancel context.CancelFunc // nil until Done is called
}

// values returns the context with the batch's profile labels and traces.
func (c *batchContext) values() context.Context {
	if inner := c.inner.Load(); inner != nil {
		return inner.Context
	}
	return c.station.pool.labels
}

// setValues is for the worker, before the callback starts.
func (c *batchContext) setValues(values context.Context) {
	c.inner.Store(&innerContext{Context: values})
}

func (c *batchContext) Deadline() (time.Time, bool) { return time.Time{}, false }

func (c *batchContext) Done() <-chan struct{} {
	if inner := c.inner.Load(); inner == nil || inner.cancel == nil {
		ctx, cancel := context.WithCancel(c.values())
		if !c.inner.CompareAndSwap(inner, &innerContext{ctx, cancel}) {
			cancel()
		}
	}
	_ = c.Err()
	return c.inner.Load().Done()
}

// Err also passes a cancellation on to the inner context, so that it and Done
// agree whichever of them and end comes first.
func (c *batchContext) Err() error {
	if c.state.Load() == 0 {
		return nil
	}
	if inner := c.inner.Load(); inner != nil && inner.cancel != nil {
		inner.cancel()
	}
	return context.Canceled
}

func (c *batchContext) Value(key any) any {
	if key == (scopeKey{}) {
		return c
	}
	return c.values().Value(key) // so derived contexts need no goroutine, and pprof.Do puts the labels back
}

// String keeps fmt from reading the fields.
func (c *batchContext) String() string { return fmt.Sprintf("batching.Batch(%q)", c.station.name) }

// begin records that the callback is about to get the given work.
func (c *batchContext) begin(items, size int, sizes []int, reason core.Reason, wait time.Duration) {
	c.extent, c.reason, c.wait = c.station.pad(items, size, sizes), Reason(reason), wait
	c.station.started.count(c)
}

// addCallers cancels the batch when the number of its callers comes to 0, and
// reports whether it has. The number is negative if some leave before the worker
// has added them all.
func (c *batchContext) addCallers(n int) (allLeft bool) {
	allLeft = c.callers.Add(int64(n)) == 0
	if allLeft {
		c.end(cancelled)
	}
	return allLeft
}

// end cancels the context, as cancelled or as finished.
func (c *batchContext) end(how uint32) {
	c.state.Or(how)
	_ = c.Err()
}
