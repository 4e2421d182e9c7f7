package batching

import (
	"context"
	"slices"
	"sync"

	"github.com/batching/batching/internal/async"
)

// A span is an entry in a batcher's queue: the items lo to hi-1 of a call. With
// WithSize it is always one item.
type span[In, Out any] struct {
	call   *call[In, Out]
	lo, hi int
}

func (s span[In, Out]) divide(n int) (head, tail span[In, Out]) {
	return span[In, Out]{s.call, s.lo, s.lo + n}, span[In, Out]{s.call, s.lo + n, s.hi}
}

// A call is one caller of a [Batcher], from admission until it returns.
//
// Whoever sets over decides how the call ends, and wakes the caller unless it is
// the caller. From then on nobody else uses in or out. A call that was answered
// is in no queue and attached to no batch, and is used again; any other is dropped.
//
// Moving a call between cores is most of what a Do costs, so a plain one writes
// only the fields down to oneOut, which for small items are one cache line.
type call[In, Out any] struct {
	mu         sync.Mutex
	over       bool
	counted    bool // in station.answered
	unanswered int
	done       <-chan struct{} // the caller may reuse its context once it has left, so that is not kept
	batch      *batchContext   // with moreBatches, those that have read some of in, and owe results
	oneIn      [1]In           // these back in and out, except during a DoMany
	oneOut     [1]Out

	trace       *tracedCall // or nil
	moreBatches []*batchContext
	in          []In
	out         []Out
	errs        []error        // nil until an item fails
	dismissal   error          // ErrClosed or ErrAborted, if that is how it ended
	wake        chan struct{}  // has room for the one send
	listener    async.Listener // if the caller is not parked on wake

	claim[In, Out]
}

func (b *Batcher[In, Out]) newCall(ctx context.Context, items int, trace *tracedCall) *call[In, Out] {
	c, ok := b.calls.Get().(*call[In, Out])
	if !ok {
		c = &call[In, Out]{wake: make(chan struct{}, 1)}
		c.batcher, c.in, c.out = b, c.oneIn[:], c.oneOut[:]
	}
	c.done, c.unanswered, c.over = ctx.Done(), items, false
	if trace != nil {
		c.trace = trace
	}
	return c
}

// recycle leaves mu and the batches alone: one that is being aborted may yet look
// for itself there.
func (c *call[In, Out]) recycle() {
	c.done, c.oneIn, c.oneOut = nil, [1]In{}, [1]Out{}
	if c.items > 0 || c.errs != nil || c.trace != nil {
		c.in, c.out, c.errs, c.listener, c.trace = c.oneIn[:], c.oneOut[:], nil, nil, nil
		c.claim = claim[In, Out]{batcher: c.batcher}
	}
	c.batcher.calls.Put(c)
}

func (c *call[In, Out]) attachedLocked(b *batchContext) bool {
	return c.batch == b || slices.Contains(c.moreBatches, b)
}

func (c *call[In, Out]) attachLocked(b *batchContext) {
	if c.batch == nil {
		c.batch = b
	} else {
		c.moreBatches = append(c.moreBatches, b)
	}
}

func (c *call[In, Out]) detachLocked(b *batchContext) {
	if c.batch == b {
		c.batch = nil
	} else if i := slices.Index(c.moreBatches, b); i >= 0 {
		c.moreBatches = slices.Delete(c.moreBatches, i, i+1)
	}
}

// failLocked gives item i an error.
func (c *call[In, Out]) failLocked(i int, err error) {
	if c.errs == nil {
		c.errs = make([]error, len(c.in))
	}
	c.errs[i] = err
}

// settle records that n items have their outcome, and releases c.mu. If those
// were the last, it wakes the caller, after which c is not to be touched.
func (c *call[In, Out]) settle(n int, counted bool) (woke bool) {
	if !c.over {
		c.unanswered -= n
		woke = c.unanswered == 0
		c.over, c.counted = woke, counted
	}
	c.mu.Unlock()
	if woke {
		c.wakeCaller()
	}
	return woke
}

// wakeCaller is the last use of c by whoever has ended it.
func (c *call[In, Out]) wakeCaller() {
	if c.listener == nil {
		c.wake <- struct{}{}
	} else {
		c.tellListener()
	}
}

// dismiss ends the call with err, unless it is over or, if b is not nil, not
// attached to b.
func (c *call[In, Out]) dismiss(err error, b *batchContext) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if (b == nil || c.attachedLocked(b)) && !c.over {
		c.over, c.dismissal = true, err
		c.leaveBatches()
		c.wakeCaller()
	}
}

// await waits until the call is over, and reports whether it was answered. If
// not, the caller must withdraw it.
func (c *call[In, Out]) await() bool {
	if c.done == nil || c.listener != nil && len(c.wake) > 0 {
		<-c.wake
	} else {
		select {
		case <-c.wake:
		case <-c.done:
			if c.leave() {
				return false
			}
			<-c.wake
		}
	}
	if c.dismissal != nil {
		return false
	}
	if c.counted {
		c.batcher.resumed(1)
	}
	return true
}

// collect waits for a call of many items, and is the caller's last use of it. errs
// is by item; with err, the call has ended as a whole.
func (c *call[In, Out]) collect(ctx context.Context) (errs []error, admitted bool, err error) {
	if !c.await() {
		admitted, err = c.withdraw(ctx)
		return nil, admitted, err
	}
	errs = c.errs
	c.recycle()
	return errs, true, nil
}

// leave ends the call, unless it is over, and tells its running batches.
func (c *call[In, Out]) leave() bool {
	c.mu.Lock()
	wasOver := c.over
	c.over = true
	c.mu.Unlock()
	if !wasOver {
		c.leaveBatches()
	}
	return !wasOver
}

// leaveBatches is for whoever has ended an unanswered call.
func (c *call[In, Out]) leaveBatches() {
	if c.batch != nil {
		c.batch.addCallers(-1)
	}
	for _, b := range c.moreBatches {
		b.addCallers(-1)
	}
}
