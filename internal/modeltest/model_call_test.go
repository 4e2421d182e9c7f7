package modeltest

import (
	"context"
	"slices"

	"github.com/batching/batching"
)

// A call is the model of a caller who brings work.
type call struct {
	submit
	queue *queue
	gone  bool // it has returned

	outside []item // not yet admitted
	begun   bool   // some have been
	turn    int    // the size admitted since it last joined the line

	// For a batcher.
	outgrown int // items that became too large in the line, and are not yet counted
	owed     int // items that are admitted and have no result
	results  []item
	errs     []error
}

func (m *model) submit(st submit) {
	q := m.queues[st.Queue]
	c := &call{
		submit: st, queue: q, outside: st.items(),
		results: make([]item, len(st.Sizes)), errs: make([]error, len(st.Sizes)),
	}
	m.calls = append(m.calls, c)
	switch err := c.screen(); {
	case err != nil:
		m.dismiss(c, err)
	case len(c.outside) == 0:
		m.answer(c)
	default:
		q.joinLine(c)
	}
}

// screen returns the error with which the call is refused at once. The items of a
// DoMany that have a bad size fail alone.
func (c *call) screen() error {
	q := c.queue
	if c.Expired {
		return context.Canceled
	}
	if c.Nested && q.Front.isBatcher() {
		return batching.ErrNestedCall
	}

	var good []item
	for i, it := range c.outside {
		switch err := q.checkSize(it); {
		case err == nil:
			good = append(good, it)
		case c.Method == doMany:
			c.errs[i] = err
			q.countRefused(err, 1)
		default:
			return err
		}
	}
	c.outside = good

	mustWait := q.placeInLine(c) > 0 || !q.fits(c.Priority, good...)
	switch {
	case len(good) == 0:
		return nil
	case q.closed:
		return batching.ErrClosed
	case good[0].size > q.maxTaskSize(), c.Method == tryDoMany && !q.emptyCopy().fits(c.Priority, good...):
		return batching.ErrTaskTooLarge
	case mustWait && !c.Method.waits():
		return batching.ErrQueueFull
	case mustWait && c.Nested:
		return batching.ErrNestedCall
	default:
		return nil
	}
}

// checkSize returns the fault that is found in measuring an item. A Queue says
// that a task is too large only if it is open.
func (q *queue) checkSize(it item) error {
	switch {
	case it.size == unmeasurable:
		return panickedError{it}
	case it.size < 0, it.size == 0 && !q.Front.isBatcher():
		return batching.ErrInvalidSize
	case it.size > q.maxTaskSize() && q.Front.isBatcher():
		return batching.ErrTaskTooLarge
	default:
		return nil
	}
}

// admitOne deals with one item of a caller who is first in line, if it has room or
// never will.
func (m *model) admitOne() bool {
	for _, q := range m.queues {
		if len(q.line) == 0 {
			continue
		}
		switch c := q.line[0]; {
		case c.outside[0].size > q.maxTaskSize():
			m.refuseNext(c)
			return true
		case q.fits(c.Priority, c.outside[0]):
			m.admitNext(c)
			return true
		}
	}
	return false
}

// next returns the next item of a caller in line, who leaves it with the last.
func (c *call) next() item {
	q, it := c.queue, c.outside[0]
	if c.outside = c.outside[1:]; len(c.outside) == 0 {
		q.line = without(q.line, c)
		q.countRefused(batching.ErrTaskTooLarge, c.outgrown)
		c.outgrown = 0
	}
	return it
}

// refuseNext fails an item that is over limits which were lowered while it waited.
func (m *model) refuseNext(c *call) {
	c.outgrown++
	c.errs[c.next().index] = batching.ErrTaskTooLarge
	m.answerIfDone(c)
}

func (m *model) admitNext(c *call) {
	m.makeRoom(c)
	q, it := c.queue, c.next()
	c.begun = true
	if c.turn += it.weight(); len(c.outside) > 0 && c.turn >= q.maxBatchSize() {
		q.line = without(q.line, c)
		q.joinLine(c)
	}

	k := q.kindOf(it, c.Priority)
	if sizes := q.pieceSizes(it.weight(), k); len(sizes) > 1 {
		m.admitPieces(c, it, sizes, k)
	} else {
		q.add(entry{item: it, call: c}, k, m.now)
		m.accept(c)
	}
}

// accept counts an item as admitted, which is all that a Queue's caller waits for.
func (m *model) accept(c *call) {
	c.queue.stats.Accepted++
	if c.queue.Front.isBatcher() {
		c.owed++
	} else {
		m.finishCall(c, nil, nil)
	}
}

// deliver gives a batcher's caller the outcome of one item.
func (m *model) deliver(c *call, it item, err error) {
	if c.errs[it.index] = err; err == nil {
		c.results[it.index] = it
	}
	c.owed--
	m.answerIfDone(c)
}

func (m *model) answerIfDone(c *call) {
	if c.owed == 0 && len(c.outside) == 0 {
		m.answer(c)
	}
}

// answer ends a batcher's call in which every item has its outcome.
func (m *model) answer(c *call) {
	switch {
	case !slices.ContainsFunc(c.errs, func(err error) bool { return err != nil }):
		m.finishCall(c, c.results, nil)
	case c.Method.many():
		m.finishCall(c, c.results, &batching.BatchError{Errs: c.errs})
	default:
		m.finishCall(c, nil, c.errs[0])
	}
}

// dismiss ends a call as a whole, and takes what it has waiting out of the queue.
func (m *model) dismiss(c *call, err error) {
	q := c.queue
	q.countRefused(err, len(c.outside)+c.outgrown)
	q.line = without(q.line, c)
	q.remove(func(e entry) bool { return e.call == c })
	m.finishCall(c, nil, err)
}

func (m *model) finishCall(c *call, results []item, err error) {
	c.gone = true
	m.calls = without(m.calls, c)
	m.note(returned{c.Call, append([]item(nil), results...), err})
}

// cancel ends a context. That means nothing to a task that has its room.
func (m *model) cancel(id int) {
	c := find(m.calls, func(c *call) bool { return c.Call == id })
	if c != nil && (c.queue.Front.isBatcher() || !c.begun) {
		c.queue.stats.Cancelled += int64(c.owed)
		m.dismiss(c, context.Canceled)
	}
	if c := find(m.closers, func(c *closer) bool { return c.Call == id }); c != nil && c.Limited {
		m.giveUp(c)
	}
}
