package batching

import (
	"context"

	"github.com/batching/batching/internal/core"
)

// A claim is the part of a [call] that gets its items into the queue, and out
// again. A Do that joins an open batch leaves it empty unless it withdraws.
type claim[In, Out any] struct {
	batcher *Batcher[In, Out]
	items   int   // to be run
	sizes   []int // nil without WithSize; 0 for an item that is not to be run
	oneSize [1]int

	// Guarded by batcher.mu.
	admitted  int // items
	next      int // index in call.in
	tickets   []core.Ticket[span[In, Out]]
	oneTicket [1]core.Ticket[span[In, Out]]
	place     core.Waiter
}

// record notes that the next n items are in the queue.
func (c *claim[In, Out]) record(t core.Ticket[span[In, Out]], n int) {
	if c.tickets == nil {
		c.tickets = c.oneTicket[:0]
	}
	c.tickets = append(c.tickets, t)
	c.admitted += n
	c.next += n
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
	c.record(q.Add(span[In, Out]{c, c.next, c.next + n}, size, now), n)
	c.batcher.accepted += int64(n)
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

// withdraw takes an unanswered call that is over out of the queue, and returns
// the caller's error.
func (c *call[In, Out]) withdraw(ctx context.Context) error {
	err, ifAdmitted, ifNot := c.dismissal, failed, refusedClosed
	if err == nil {
		err, ifAdmitted, ifNot = ctx.Err(), abandoned, refusedCancelled
	}
	b := c.batcher
	b.mu.Lock()
	defer b.unlock()
	b.spans.Withdraw(&c.place, c.tickets, b.pool.alarm.now())
	outside := c.items - c.admitted
	b.count(ifAdmitted, c.unanswered-outside)
	b.count(ifNot, outside)
	return err
}
