package batching

import (
	"context"

	"github.com/batching/batching/internal/core"
)

// A claim is the part of a [call] that gets its items into the queue, and out
// again. A Do that is admitted at once leaves it empty unless it withdraws.
type claim[In, Out any] struct {
	batcher   *Batcher[In, Out]
	items     int        // to be run
	described core.Items // all of call.in, with size 0 for those that are not to be run
	oneSize   [1]int
	oneKey    [1]core.Key

	// Guarded by batcher.mu.
	admitted  int // items
	outgrown  int // items that became too large while they waited for room
	next      int // index in call.in
	tickets   []core.Ticket[span[In, Out]]
	oneTicket [1]core.Ticket[span[In, Out]]
	place     core.Waiter
}

func (c *claim[In, Out]) describeOne(it core.Item) {
	c.oneSize[0], c.oneKey[0] = it.Size, it.Key
	c.described = core.Items{N: 1, Sizes: c.oneSize[:], Keys: c.oneKey[:], Priority: it.Priority, Deadline: it.Deadline}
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
	q := &c.batcher.spans
	it, ok := c.nextItem()
	if !ok {
		return 0, true
	}
	n := 1
	if q.Shape() == core.Runs {
		it.Size = c.runLength(min(limit, c.described.N-c.next))
		n = q.RunRoom(it)
		it.Size = n
	} else if !q.HasRoom(it) {
		n = 0
	}
	if n == 0 {
		return 0, false
	}
	c.record(q.Add(span[In, Out]{c, c.next, c.next + n}, it, now), n)
	c.batcher.accepted += int64(n)
	return it.Size, c.admitted+c.outgrown == c.items
}

// nextItem moves on to the next item that is to be run, if there is one.
func (c *call[In, Out]) nextItem() (core.Item, bool) {
	b := c.batcher
	for ; c.next < c.described.N; c.next++ {
		switch it := c.described.At(c.next); {
		case it.Size == 0:
		case b.spans.TooLarge(it.Size):
			c.outgrown++
			c.mu.Lock()
			if !c.over {
				c.failLocked(c.next, tooLarge(it.Size, b.spans.Options().MaxTaskSize))
			}
			c.mu.Unlock()
		default:
			return it, true
		}
	}
	return core.Item{}, false
}

// runLength returns how many items from the next on, up to limit, are alike.
func (c *call[In, Out]) runLength(limit int) int {
	if c.described.Keys == nil {
		return limit
	}
	first, n := c.described.At(c.next), 1
	for n < limit && c.described.At(c.next+n) == first {
		n++
	}
	return n
}

// Admitted implements core.Claim. The caller sleeps on until it has its results.
func (c *call[In, Out]) Admitted() {
	if n := c.outgrown; n > 0 {
		c.mu.Lock()
		if !c.over {
			c.items -= n
			c.batcher.count(refusedTooLarge, n)
		}
		c.settle(n, false)
	}
}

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
func (c *call[In, Out]) withdraw(ctx context.Context) (admitted bool, err error) {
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
	return c.admitted > 0, err
}
