package modeltest

import (
	"slices"

	"github.com/batching/batching"
)

// This file has the rules for a queue's room.

// room returns the size units that the queue has in all. Where there is only one
// kind of work, the last batch can be filled even if the depth has been lowered.
func (q *queue) room() int {
	depth := q.Options.MaxEnqueuedBatches
	if !q.hasKinds() {
		depth = max(depth, len(q.batches))
	}
	return depth * q.maxBatchSize()
}

// used returns the room that is taken. The last batch of a kind takes only what it
// holds, and any other a whole batch's worth.
func (q *queue) used() int {
	used := (len(q.batches) - len(q.kinds)) * q.maxBatchSize()
	for _, k := range q.kinds {
		items := q.lastOf(k).items()
		size := sizeOf(items)
		if q.Options.PadToLongest {
			size = longestOf(items) * len(items)
		}
		used += min(size, q.maxBatchSize())
	}
	return used
}

func (q *queue) capacity() int { return max(q.room()-q.used(), 0) }

// fits reports whether the items have room, if need be by eviction.
func (q *queue) fits(priority batching.Priority, items ...item) bool {
	return q.fitsWithout(q.victims(priority), priority, items)
}

// fitsWithout reports whether the items would have room if some kinds of work were
// gone, by trying it on a copy.
func (q *queue) fitsWithout(gone []kind, priority batching.Priority, items []item) bool {
	trial := q.emptyCopy()
	trial.kinds = filter(q.kinds, func(k kind) bool { return !slices.Contains(gone, k) })
	for _, b := range q.batches {
		if slices.Contains(trial.kinds, b.kind) {
			trial.batches = append(trial.batches, &batch{kind: b.kind, entries: slices.Clip(b.entries)})
		}
	}
	for _, it := range items {
		k := q.kindOf(it, priority)
		for _, piece := range it.cut(trial.pieceSizes(it.weight(), k)) {
			trial.add(entry{item: piece}, k, 0)
		}
	}
	return trial.used() <= q.room()
}

func (q *queue) emptyCopy() *queue { return &queue{queueSpec: q.queueSpec} }

// placeInLine returns the number of waiting callers who are ahead of a newcomer.
func (q *queue) placeInLine(c *call) int {
	return len(filter(q.line, func(other *call) bool { return other.Priority >= c.Priority }))
}

func (q *queue) joinLine(c *call) {
	q.line, c.turn = slices.Insert(q.line, q.placeInLine(c), c), 0
}
