package modeltest

import (
	"cmp"
	"slices"
)

// This file has what a queue's options say about one batch.

// countsItems reports whether AllowedSizes counts items rather than summed sizes.
func (s *queueSpec) countsItems() bool { return s.Front.isBatcher() || s.Options.PadToLongest }

func (s *queueSpec) largestAllowed() int {
	if sizes := s.Options.AllowedSizes; len(sizes) > 0 {
		return slices.Max(sizes)
	}
	return 0
}

// maxBatchItems returns 0 if there is no cap.
func (s *queueSpec) maxBatchItems() int {
	if s.countsItems() && s.Front != plainBatcher {
		return cmp.Or(s.Options.MaxBatchItems, s.largestAllowed())
	}
	return s.Options.MaxBatchItems
}

func (s *queueSpec) maxBatchSize() int {
	size := cmp.Or(s.Options.MaxBatchSize, s.largestAllowed())
	if s.Front == plainBatcher { // each item has size 1
		return min(size, cmp.Or(s.Options.MaxBatchItems, size))
	}
	return size
}

func (s *queueSpec) maxTaskSize() int {
	limit := s.maxBatchSize()
	switch {
	case s.Front.splits():
		limit *= s.Options.MaxEnqueuedBatches
	case s.Options.PadToLongest: // a lone item is padded too
		limit /= s.roundUp(1)
	}
	return min(limit, cmp.Or(s.Options.MaxTaskSize, limit))
}

// holds reports whether a batch of the items is within the limits.
func (s *queueSpec) holds(items []item) bool {
	size := sizeOf(items)
	if s.Options.PadToLongest {
		size = longestOf(items) * s.roundUp(len(items))
	}
	return size <= s.maxBatchSize() && len(items) <= cmp.Or(s.maxBatchItems(), len(items))
}

func (s *queueSpec) isFull(items []item) bool {
	return !s.holds(append(slices.Clip(items), item{size: 1}))
}

// rows returns what AllowedSizes counts.
func (s *queueSpec) rows(items []item) int {
	if s.countsItems() {
		return len(items)
	}
	return sizeOf(items)
}

// roundUp returns the next allowed size, or n if there is none.
func (s *queueSpec) roundUp(n int) int {
	for _, size := range s.Options.AllowedSizes {
		if size >= n {
			return size
		}
	}
	return n
}

// roundDown returns the previous allowed size, or n if there is none.
func (s *queueSpec) roundDown(n int) int {
	for _, size := range slices.Backward(s.Options.AllowedSizes) {
		if size <= n {
			return size
		}
	}
	return n
}

// pad returns the items with the copies of the first that make an allowed number,
// and the size for which the model computes.
func (s *queueSpec) pad(items []item) (padded []item, size int) {
	if !s.countsItems() {
		return items, s.roundUp(sizeOf(items))
	}
	padded = slices.Concat(items, slices.Repeat(items[:1], s.roundUp(len(items))-len(items)))
	if s.Options.PadToLongest {
		return padded, longestOf(padded) * len(padded)
	}
	return padded, sizeOf(padded)
}

func sizeOf(items []item) (size int) {
	for _, it := range items {
		size += it.weight()
	}
	return size
}

func longestOf(items []item) (longest int) {
	for _, it := range items {
		longest = max(longest, it.weight())
	}
	return longest
}
