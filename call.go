package batching

import (
	"context"
	"slices"
	"sync"

	"github.com/batching/batching/internal/core"
)

// A span is an entry in a batcher's queue: the items lo to hi-1 of a call. With
// WithSize it is always one item.
type span[In, Out any] struct {
	call   *call[In, Out]
	lo, hi int
}

// A call is one caller of a [Batcher], from admission until it returns.
//
// Whoever sets over decides how the call ends, and wakes the caller unless it is
// the caller. From then on nobody else uses in or out. A call that was answered
// is in no queue and attached to no job, and is used again; any other is dropped.
type call[In, Out any] struct {
	wake chan struct{}   // has room for the one send
	done <-chan struct{} // of the caller's context

	mu         sync.Mutex
	over       bool
	unanswered int
	jobs       []*callJob[In, Out] // those that have read some of in, and owe results
	in         []In
	out        []Out
	oneIn      [1]In // these back the slices for a single item
	oneOut     [1]Out
	oneJob     [1]*callJob[In, Out]
	errs       []error // nil until an item fails
	dismissal  error   // ErrClosed or ErrAborted, if that is how it ended

	batcher *Batcher[In, Out]
	items   int   // to be run
	sizes   []int // nil without WithSize; 0 for an item that is not to be run
	oneSize [1]int

	// Guarded by batcher.mu.
	admitted  int // items
	next      int // index in in
	tickets   []core.Ticket[span[In, Out]]
	oneTicket [1]core.Ticket[span[In, Out]]
	place     core.Waiter
}

func (b *Batcher[In, Out]) newCall(ctx context.Context, items int) *call[In, Out] {
	c, ok := b.calls.Get().(*call[In, Out])
	if !ok {
		c = &call[In, Out]{batcher: b, wake: make(chan struct{}, 1)}
		c.jobs = c.oneJob[:0]
	}
	c.done, c.items, c.unanswered, c.over = ctx.Done(), items, items, false
	c.admitted, c.next, c.tickets = 0, 0, c.oneTicket[:0]
	return c
}

// recycle leaves mu and jobs alone: a job that is being aborted may yet look for
// itself there.
func (c *call[In, Out]) recycle() {
	c.in, c.out, c.errs, c.sizes, c.tickets = nil, nil, nil, nil, nil
	c.oneIn, c.oneOut = [1]In{}, [1]Out{}
	c.batcher.calls.Put(c)
}

// admitLocked records that the next n items are in the queue.
func (c *call[In, Out]) admitLocked(t core.Ticket[span[In, Out]], n int) {
	c.tickets = append(c.tickets, t)
	c.admitted += n
	c.next += n
	c.batcher.accepted += int64(n)
}

// Step implements core.Claim.
func (c *call[In, Out]) Step(limit int, now core.Time) (size int, done bool) {
	q, n := &c.batcher.spans, 1
	if c.sizes == nil {
		n = min(c.items-c.admitted, limit, q.NextRoom())
		size = n
	} else {
		for c.sizes[c.next] == 0 {
			c.next++
		}
		size = c.sizes[c.next]
	}
	if size == 0 || !q.HasRoom(size) {
		return 0, false
	}
	c.admitLocked(q.Add(span[In, Out]{c, c.next, c.next + n}, size, now), n)
	return size, c.admitted == c.items
}

// Admitted implements core.Claim. The caller sleeps on until it has its results.
func (c *call[In, Out]) Admitted() {}

// TurnAway implements core.Claim.
func (c *call[In, Out]) TurnAway() {
	if c.admitted == 0 {
		c.dismiss(ErrClosed, nil)
	} else {
		c.dismiss(ErrAborted, nil)
	}
}

// dismiss ends the call with err, unless it is over or, if j is not nil, not
// attached to j.
func (c *call[In, Out]) dismiss(err error, j *callJob[In, Out]) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if (j == nil || slices.Contains(c.jobs, j)) && !c.over {
		c.over, c.dismissal = true, err
		c.wake <- struct{}{}
	}
}

// await returns nil once every item has its result or error.
func (c *call[In, Out]) await(ctx context.Context) error {
	if c.done == nil {
		<-c.wake
	} else {
		select {
		case <-c.wake:
		case <-c.done:
			if c.leave() {
				c.withdraw(abandoned, refusedCancelled)
				return ctx.Err()
			}
			<-c.wake
		}
	}
	if c.dismissal != nil {
		c.withdraw(failed, refusedClosed)
		return c.dismissal
	}
	if c.batcher.lingers {
		c.batcher.resumed(1)
	}
	return nil
}

// leave ends the call, unless it is over, and tells its running batches.
func (c *call[In, Out]) leave() bool {
	c.mu.Lock()
	if c.over {
		c.mu.Unlock()
		return false
	}
	jobs := c.jobs
	c.over, c.jobs = true, nil
	c.mu.Unlock()
	for _, j := range jobs {
		j.addCallers(-1)
	}
	return true
}

// withdraw takes an unanswered call that is over out of the queue, and counts its
// items by whether they had been admitted.
func (c *call[In, Out]) withdraw(admitted, notAdmitted fault) {
	b := c.batcher
	b.mu.Lock()
	defer b.unlock()
	b.spans.Withdraw(&c.place, c.tickets, b.pool.alarm.now())
	outside := c.items - c.admitted
	b.count(admitted, c.unanswered-outside)
	b.count(notAdmitted, outside)
}
