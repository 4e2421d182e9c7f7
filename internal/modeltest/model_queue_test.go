package modeltest

import (
	"slices"
	"time"

	"github.com/batching/batching"
)

// A queue is the model of a Queue or Batcher. This file has its rules for forming
// batches and for room.
type queue struct {
	queueSpec
	id      int
	batches []*batch // that wait for a worker
	line    []*call  // that wait for room
	closed  bool
	aborted bool
	stats   batching.Stats // the counters only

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

func (q *queue) maxTaskSize() int {
	limit := q.Options.MaxBatchSize
	if q.Front.splits() {
		limit *= q.Options.MaxEnqueuedBatches
	}
	if q.Options.MaxTaskSize > 0 {
		return min(limit, q.Options.MaxTaskSize)
	}
	return limit
}

func (q *queue) numEnqueued() int {
	n := 0
	for _, b := range q.batches {
		n += len(b.entries)
	}
	return n
}

func (q *queue) capacity() int {
	return (q.Options.MaxEnqueuedBatches-len(q.batches))*q.Options.MaxBatchSize + q.roomInLast()
}

func (q *queue) roomInLast() int {
	if len(q.batches) == 0 {
		return 0
	}
	return q.Options.MaxBatchSize - q.batches[len(q.batches)-1].size()
}

// add puts an entry in the last batch if it fits, and in a new one if not.
func (q *queue) add(e entry, now time.Duration) {
	if e.item.weight() > q.roomInLast() {
		q.batches = append(q.batches, &batch{queue: q, opened: now})
	}
	last := q.batches[len(q.batches)-1]
	last.entries = append(last.entries, e)
}

// pieceSizes returns how a task is cut: it tops up the last batch, and then fills
// whole ones. A task that stays whole has one size.
func (q *queue) pieceSizes(size int) []int {
	if !q.Front.splits() {
		return []int{size}
	}
	var sizes []int
	for room := q.roomInLast(); size > 0; room = q.Options.MaxBatchSize {
		if n := min(size, room); n > 0 {
			sizes = append(sizes, n)
			size -= n
		}
	}
	return sizes
}

// fits reports whether the items have room, by trying it on a copy.
func (q *queue) fits(items ...item) bool {
	trial := q.emptyCopy()
	for _, b := range q.batches {
		trial.batches = append(trial.batches, &batch{entries: slices.Clone(b.entries)})
	}
	for _, it := range items {
		for _, piece := range it.cut(trial.pieceSizes(it.weight())) {
			trial.add(entry{item: piece}, 0)
		}
	}
	return len(trial.batches) <= q.Options.MaxEnqueuedBatches
}

func (q *queue) emptyCopy() *queue { return &queue{queueSpec: q.queueSpec} }

// remove takes out the entries that match, and the batches that this empties.
func (q *queue) remove(match func(entry) bool) {
	for _, b := range q.batches {
		b.entries = slices.DeleteFunc(b.entries, match)
	}
	q.batches = filter(q.batches, func(b *batch) bool { return len(b.entries) > 0 })
}

// ready reports whether the first batch may be taken, and why.
func (q *queue) ready(now time.Duration) (batching.Reason, bool) {
	if len(q.batches) == 0 {
		return 0, false
	}
	switch first := q.batches[0]; {
	case first.awaitsEagerSplit():
		return 0, false
	case first.size() == q.Options.MaxBatchSize || len(q.batches) > 1:
		return batching.ReasonFull, true
	case now-first.opened >= q.Options.BatchTimeout:
		return batching.ReasonTimeout, true
	case q.closed:
		return batching.ReasonClosing, true
	default:
		return batching.ReasonBackpressure, len(q.line) > 0
	}
}
