package modeltest

import (
	"cmp"
	"slices"
)

// contenders returns the queues that have a batch to start, in the order of the
// policy. Equals stay in the order of their turns.
func (m *model) contenders() []*queue {
	ready := filter(m.rotation, func(q *queue) bool {
		limit := q.Options.MaxInFlight
		_, ok := q.ready(m.now)
		return ok && (limit == 0 || m.inFlight(q) < limit)
	})
	slices.SortStableFunc(ready, func(a, b *queue) int { return cmp.Compare(m.rank(a), m.rank(b)) })
	return ready
}

func (m *model) rank(q *queue) float64 {
	switch m.Policy {
	case weighted:
		return max(q.served, m.served) // a pause earns nothing
	case ranked:
		return -q.weight()
	case longTail:
		return float64(len(q.batches))
	case longestFirst:
		return -float64(len(q.batches))
	default:
		return 0
	}
}

// takeTurn records that a batch of q starts.
func (m *model) takeTurn(q *queue) {
	m.rotation = append(without(m.rotation, q), q)
	m.served = max(q.served, m.served)
	q.served = m.served + 1/q.weight()
}

func (q *queue) weight() float64 { return float64(max(q.Options.Weight, 1)) }
