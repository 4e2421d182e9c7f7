package modeltest

import (
	"slices"

	"github.com/batching/batching"
)

// victims returns the kinds of work that a task may evict, in the order in which it
// does: the lowest priority first, and of those the kind that came last.
func (q *queue) victims(priority batching.Priority) []kind {
	if !q.Front.isBatcher() && q.Fail == absent {
		return nil
	}
	kinds := filter(q.kinds, func(k kind) bool {
		return k.priority < priority && !slices.ContainsFunc(q.batchesOf(k), (*batch).awaitsEagerSplit)
	})
	slices.Reverse(kinds)
	slices.SortStableFunc(kinds, func(a, b kind) int { return int(a.priority) - int(b.priority) })
	return kinds
}

// together returns the next items of a call for which room is made at once. Without
// WithSize, those are all that go into one batch in this turn.
func (c *call) together() []item {
	q, first, n := c.queue, c.outside[0], 1
	most := min(len(c.outside), q.maxBatchSize()-c.turn, q.nextRoom(q.kindOf(first, c.Priority)))
	for q.Front == plainBatcher && n < most && c.outside[n].key == first.key && q.fits(c.Priority, c.outside[:n+1]...) {
		n++
	}
	return c.outside[:n]
}

// makeRoom evicts the youngest entry of the first victim until the call can go on.
func (m *model) makeRoom(c *call) {
	for q, items := c.queue, c.together(); !q.fitsWithout(nil, c.Priority, items); {
		entries := q.lastOf(q.victims(c.Priority)[0]).entries
		youngest := entries[len(entries)-1]
		q.remove(func(e entry) bool { return e == youngest })
		if q.Front.isBatcher() {
			q.stats.Evicted++
			m.deliver(youngest.call, youngest.item, batching.ErrEvicted)
			continue
		}
		q.evicted = append(q.evicted, youngest)
		// Whether it is in time to join those just chosen shows if they wait for Split.
		m.raced = m.raced || q.Front == lazyQueue && q.toldAt == m.step
	}
}

// tellOne brings Fail closer to hearing of evicted tasks. That needs no worker, but
// does need the pieces of those that are split.
func (m *model) tellOne() bool {
	for _, q := range m.queues {
		switch b := q.telling; {
		case b == nil && len(q.evicted) == 0:
		case b == nil:
			q.telling, q.evicted, q.toldAt = &batch{queue: q, entries: q.evicted}, nil, m.step
			return true
		case b.firstPiece() < 0:
			q.stats.Evicted += int64(len(b.entries))
			for _, e := range b.entries {
				m.callFail(q, e.item, batching.ErrEvicted)
			}
			q.telling = nil
			return true
		case m.fetchPiece(b, b.firstPiece()):
			return true
		}
	}
	return false
}
