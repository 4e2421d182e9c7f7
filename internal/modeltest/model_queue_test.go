package modeltest

import (
	"slices"
	"time"

	"github.com/batching/batching"
)

// A queue is the model of a Queue or Batcher. This file has its rules for forming
// batches.
type queue struct {
	queueSpec
	id      int
	batches []*batch // that wait for a worker, oldest first
	kinds   []kind   // of those batches, by how long each has had one
	turns   []kind   // their groups, by when each last ran or else came to have one
	line    []*call  // that wait for room
	closed  bool
	aborted bool
	stats   batching.Stats // the counters only

	evicted []entry // of which Fail has yet to hear
	telling *batch  // those that it hears of next, once it has their pieces
	toldAt  int     // the step in which they were chosen

	served    float64 // batches by weight
	impatient bool    // it is closed, and not everyone who waits for it has a limit
	stranded  bool    // so its batches need no device
}

// An entry is an item in a batch.
type entry struct {
	item  item
	call  *call
	split *split // for a piece, until a worker has it
}

// A kind is what the items of a waiting batch have in common.
type kind struct {
	key      int
	bucket   int
	priority batching.Priority
}

func (q *queue) kindOf(it item, priority batching.Priority) kind {
	k := kind{key: it.key, bucket: 1, priority: priority}
	for q.Options.BucketByLength && k.bucket < it.weight() {
		k.bucket *= 2
	}
	return k
}

// groupOf returns what is equal in the kinds that may run together.
func (q *queue) groupOf(k kind) kind {
	if !q.Options.SeparatePriorities {
		k.priority = 0
	}
	return k
}

func (q *queue) batchesOf(k kind) []*batch {
	return filter(q.batches, func(b *batch) bool { return b.kind == k })
}

// lastOf returns nil if no batch is of the kind.
func (q *queue) lastOf(k kind) *batch {
	for _, b := range slices.Backward(q.batches) {
		if b.kind == k {
			return b
		}
	}
	return nil
}

func (q *queue) numEnqueued() int {
	n := 0
	for _, b := range q.batches {
		n += len(b.entries)
	}
	return n
}

// add puts an entry in the last batch of its kind if it fits, and in a new one if
// not.
func (q *queue) add(e entry, k kind, now time.Duration) {
	last := q.lastOf(k)
	if last == nil || !q.holds(append(last.items(), e.item)) {
		last = &batch{queue: q, kind: k, opened: now}
		q.batches = append(q.batches, last)
	}
	last.entries = append(last.entries, e)
	q.kinds, q.turns = including(q.kinds, k), including(q.turns, q.groupOf(k))
}

// nextRoom returns the size that would top up the last batch of a kind or, if that
// can take nothing, fill a new one.
func (q *queue) nextRoom(k kind) int {
	if last := q.lastOf(k); last != nil && !q.isFull(last.items()) {
		return q.maxBatchSize() - sizeOf(last.items())
	}
	return q.maxBatchSize()
}

// pieceSizes returns how a task is cut: it tops up the last batch, and then fills
// whole ones. A task that stays whole has one size.
func (q *queue) pieceSizes(size int, k kind) []int {
	if !q.Front.splits() {
		return []int{size}
	}
	var sizes []int
	for room := q.nextRoom(k); size > 0; size, room = size-room, q.maxBatchSize() {
		sizes = append(sizes, min(size, room))
	}
	return sizes
}

// waiting reports whether an entry that matches waits for a worker.
func (q *queue) waiting(match func(entry) bool) bool {
	return slices.ContainsFunc(q.batches, func(b *batch) bool { return slices.ContainsFunc(b.entries, match) })
}

// remove takes out the entries that match, and forgets whatever this empties.
func (q *queue) remove(match func(entry) bool) {
	for _, b := range q.batches {
		b.entries = slices.DeleteFunc(b.entries, match)
	}
	q.batches = filter(q.batches, func(b *batch) bool { return len(b.entries) > 0 })
	q.kinds = filter(q.kinds, func(k kind) bool { return q.lastOf(k) != nil })
	q.turns = filter(q.turns, func(group kind) bool { return len(q.kindsIn(group)) > 0 })
}

// kindsIn returns the kinds of a group that have batches, by falling priority.
func (q *queue) kindsIn(group kind) []kind {
	kinds := filter(q.kinds, func(k kind) bool { return q.groupOf(k) == group })
	slices.SortFunc(kinds, func(a, b kind) int { return int(b.priority) - int(a.priority) })
	return kinds
}
