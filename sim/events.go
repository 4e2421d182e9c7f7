package sim

import (
	"math"
	"time"
)

// A timeHeap holds numbers by a time.
type timeHeap struct{ entries nodeHeap }

func (h *timeHeap) push(at int64, n int) { h.entries.push(nodeEvent{at: time.Duration(at), node: n}) }

func (h *timeHeap) pop() int { return h.entries.pop() }

// first returns the earliest time, or the last of all if there is none.
func (h *timeHeap) first() int64 {
	if len(h.entries) == 0 {
		return math.MaxInt64
	}
	return int64(h.entries[0].at)
}
