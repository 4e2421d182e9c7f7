package sim

import "time"

// A nodeEntry is a node with the keys that order it in a heap.
type nodeEntry struct {
	priority int
	at       time.Duration
	node     int
}

func (a nodeEntry) before(b nodeEntry) bool {
	if a.priority != b.priority {
		return a.priority > b.priority
	}
	if a.at != b.at {
		return a.at < b.at
	}
	return a.node < b.node
}

// A nodeHeap is a binary heap with its first entry at 0. Unlike container/heap, it
// allocates nothing for an entry and compares inline.
type nodeHeap []nodeEntry

func (h *nodeHeap) push(e nodeEntry) {
	*h = append(*h, e)
	h.raise(len(*h)-1, e)
}

// pop removes the first entry, and returns its node.
func (h *nodeHeap) pop() int {
	s := *h
	node, last := s[0].node, len(s)-1
	// The last entry belongs near the bottom, so it takes fewer comparisons to sink
	// the hole all the way and raise the entry from there.
	hole := 0
	for child := 1; child < last; child = 2*hole + 1 {
		if child+1 < last && s[child+1].before(s[child]) {
			child++
		}
		s[hole], hole = s[child], child
	}
	s.raise(hole, s[last])
	*h = s[:last]
	return node
}

// raise puts e in the hole, or as far above it as it belongs.
func (h nodeHeap) raise(hole int, e nodeEntry) {
	for hole > 0 {
		parent := (hole - 1) / 2
		if !e.before(h[parent]) {
			break
		}
		h[hole], hole = h[parent], parent
	}
	h[hole] = e
}
