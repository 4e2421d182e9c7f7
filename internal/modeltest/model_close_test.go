package modeltest

import (
	"context"
	"slices"

	"github.com/batching/batching"
)

// A closer is the model of a call of Close or Shutdown that has not returned.
type closer struct {
	shutdown
	queues []*queue
}

func (m *model) shutdown(st shutdown) {
	c := &closer{shutdown: st}
	if st.Queue == wholePool {
		m.closed = true
		c.queues = filter(m.queues, func(q *queue) bool { return !q.closed || m.busy(q) })
	} else {
		c.queues = []*queue{m.queues[st.Queue]}
	}
	m.closers = append(m.closers, c)
	for _, q := range c.queues {
		q.closed, q.impatient = true, q.impatient || !st.Limited
		for _, waiter := range filter(q.line, func(c *call) bool { return !c.begun }) {
			m.dismiss(waiter, batching.ErrClosed)
		}
	}
}

func (m *model) busy(q *queue) bool {
	return len(q.batches) > 0 || m.inFlight(q) > 0 || q.telling != nil
}

// closeOne lets a closer return whose queues have nothing left.
func (m *model) closeOne() bool {
	c := find(m.closers, func(c *closer) bool { return !slices.ContainsFunc(c.queues, m.busy) })
	if c == nil {
		return false
	}
	m.closers = without(m.closers, c)
	end := returned{Call: c.Call}
	if slices.ContainsFunc(c.queues, func(q *queue) bool { return q.stranded }) {
		end.Err = batching.ErrAborted
	}
	m.note(end)
	return true
}

// giveUp is the end of a Shutdown's context. A Queue keeps its tasks.
func (m *model) giveUp(c *closer) {
	m.closers = without(m.closers, c)
	m.note(returned{Call: c.Call, Err: context.Canceled})
	for _, q := range c.queues {
		q.aborted, q.impatient = true, true
	}
	for _, caller := range m.calls {
		if q := caller.queue; q.aborted && q.Front.isBatcher() {
			m.abortCall(caller)
		}
	}
}

func (m *model) abortCall(c *call) {
	c.queue.stats.Failed += int64(c.owed)
	m.dismiss(c, batching.ErrAborted)
}
