package sim

import (
	"slices"
	"time"
)

// A nodeEvent is something that happens to a node at a time.
type nodeEvent struct {
	at   time.Duration
	node int
}

// A nodeHeap is a binary heap with its earliest event at 0. Unlike container/heap it
// allocates nothing for an event. Ties are not broken, which makes them cheap.
type nodeHeap []nodeEvent

func (h *nodeHeap) push(e nodeEvent) {
	if len(*h) == cap(*h) {
		*h = slices.Grow(*h, len(*h)) // append alone would copy a large heap far more often
	}
	*h = append(*h, e)
	s, hole := *h, len(*h)-1
	for parent := (hole - 1) / 2; hole > 0 && e.at < s[parent].at; parent = (hole - 1) / 2 {
		s[hole], hole = s[parent], parent
	}
	s[hole] = e
}

// pop removes an earliest event, and returns its node.
func (h *nodeHeap) pop() int {
	s, hole := *h, 0
	node, last := s[0].node, len(s)-1
	for child := 1; child < last; child = 2*hole + 1 {
		if s[child+1].at < s[child].at {
			child++
		}
		if s[last].at <= s[child].at {
			break
		}
		s[hole], hole = s[child], child
	}
	s[hole], *h = s[last], s[:last]
	return node
}
