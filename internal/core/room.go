package core

import (
	"math"
	"slices"
)

// Room is counted in size units. The queue has MaxEnqueuedBatches × MaxBatchSize.
// A batch with another behind it takes MaxBatchSize whatever it holds, and the
// last batch of a lane takes what it holds. For a single lane that allows exactly
// MaxEnqueuedBatches batches, while many keys can each have a small one.

// MaxPieces bounds the number of pieces of one task, so that a wrong size
// cannot take all memory.
const MaxPieces = 1 << 20

// A Verdict says whether a newcomer's work can be admitted.
type Verdict uint8

// The verdicts.
const (
	Fits     Verdict = iota // it can be added now
	NoRoom                  // it must wait, or try again
	TooLarge                // it would not fit in the empty queue
	TooLate                 // it could not finish by its deadline
	Closed
)

// Items describes the tasks of one caller.
type Items struct {
	N        int
	Sizes    []int // nil if all are 1
	Keys     []Key // nil for none
	Priority int8
	Deadline Time
}

// At describes task i.
func (s *Items) At(i int) Item {
	it := Item{Size: 1, Priority: s.Priority, Deadline: s.Deadline}
	if s.Sizes != nil {
		it.Size = s.Sizes[i]
	}
	if s.Keys != nil {
		it.Key = s.Keys[i]
	}
	return it
}

// Judge gives the verdict on one task. A paced queue counts the task as offered,
// so each is to be judged once.
func (q *Queue[E]) Judge(it Item, now Time) Verdict {
	return q.pace(q.verdict(q.TooLarge(it.Size), q.HasRoom(it), it.Priority), it, it.Size, now)
}

// TooLarge reports whether a task could never be admitted.
func (q *Queue[E]) TooLarge(size int) bool {
	return size > q.opts.MaxTaskSize || size > MaxPieces && size/q.opts.MaxBatchSize > MaxPieces
}

// JudgeAll is like [Queue.Judge] for the tasks of one caller, except those of size
// 0. If they may go in bit by bit, they are neither TooLarge nor said to fit.
func (q *Queue[E]) JudgeAll(items *Items, bitByBit bool, now Time) Verdict {
	v := q.verdict(false, false, items.Priority)
	if !bitByBit {
		v = q.judgeTogether(items)
	}
	if q.pacer == nil {
		return v
	}
	it, total := items.At(0), items.N
	if items.Sizes != nil {
		total = 0
		for _, size := range items.Sizes {
			it.Size, total = max(it.Size, size), add(total, size)
		}
	}
	return q.pace(v, it, total, now)
}

func (q *Queue[E]) judgeTogether(items *Items) Verdict {
	if items.Priority != 0 && q.index == nil {
		q.startIndex()
	}
	now, ifEmpty := items.N, items.N
	if items.Sizes != nil {
		now, ifEmpty = q.costOfAll(items, false), q.costOfAll(items, true)
	}
	tooLarge := ifEmpty > mulSub(q.opts.MaxEnqueuedBatches, q.opts.MaxBatchSize, 0)
	tooLarge = tooLarge || slices.ContainsFunc(items.Sizes, q.TooLarge)
	return q.verdict(tooLarge, q.available(now, items.Priority) == now, items.Priority)
}

func (q *Queue[E]) verdict(tooLarge, hasRoom bool, priority int8) Verdict {
	switch {
	case q.closed:
		return Closed
	case tooLarge:
		return TooLarge
	case !hasRoom || q.line.blocks(priority):
		return NoRoom
	default:
		return Fits
	}
}

// costOfAll returns the room that tasks would take now, or in the empty queue.
func (q *Queue[E]) costOfAll(items *Items, empty bool) int {
	type tail struct {
		id   groupID
		last load // what the last batch of its lane would be
		next *tail
	}
	var (
		total int
		t     *tail
		tails = map[uint64]*tail{}
	)
	for i := range items.N {
		it := items.At(i)
		if it.Size == 0 {
			continue
		}
		if id := q.groupID(it); t == nil || !t.id.equal(id) {
			hash := id.hash()
			for t = tails[hash]; t != nil && !t.id.equal(id); {
				t = t.next
			}
			if t == nil {
				t = &tail{id: id, next: tails[hash]}
				if tails[hash] = t; !empty {
					t.last = lastLoad(q.find(it))
				}
			}
		}
		total = add(total, q.cost(t.last, it.Size))
		if !q.fits(t.last, it.Size) {
			t.last = load{}
		}
		t.last = q.plus(t.last, it.Size)
	}
	return total
}

// HasRoom reports whether there is room for a task, or can be made by eviction,
// regardless of the line.
func (q *Queue[E]) HasRoom(it Item) bool {
	cost := q.cost(lastLoad(q.find(it)), it.Size)
	return q.available(cost, it.Priority) == cost
}

// RunRoom returns how many of a run of it.Size tasks can be added as one entry.
func (q *Queue[E]) RunRoom(it Item) int {
	return q.available(min(it.Size, q.nextRoom(lastLoad(q.find(it)))), it.Priority)
}

// nextRoom returns the largest size that would join a last batch or, if that is
// full, start a new one.
func (q *Queue[E]) nextRoom(last load) int {
	if !q.fits(last, 1) {
		return q.opts.MaxBatchSize
	}
	return q.opts.MaxBatchSize - last.size
}

// cost returns the room that a task takes behind a last batch.
func (q *Queue[E]) cost(last load, size int) int {
	switch {
	case last.tasks == 0 || q.shape == Splittable && q.fits(last, 1):
		return size
	case q.fits(last, size):
		return q.taken(q.plus(last, size)) - q.taken(last)
	default:
		return add(q.opts.MaxBatchSize-q.taken(last), size)
	}
}

// Capacity returns the size units that are still free, saturating at MaxInt.
func (q *Queue[E]) Capacity() int {
	o := &q.opts
	if x := q.index; x != nil {
		return min(mulSub(max(o.MaxEnqueuedBatches-x.shut, 0), o.MaxBatchSize, x.open), math.MaxInt-x.open)
	}
	shut, open := q.tally(&q.first) // the last batch can be filled even if the depth has been lowered
	return mulSub(max(o.MaxEnqueuedBatches-shut, 1), o.MaxBatchSize, open)
}

// tally returns the number of a lane's batches that have another behind them, and
// the room that the last takes.
func (q *Queue[E]) tally(l *lane[E]) (shut, open int) {
	return max(l.batches.len-1, 0), q.taken(lastLoad(l))
}

// lastLoad returns the load of the last batch of l, which may be nil or empty.
func lastLoad[E any](l *lane[E]) load {
	if l == nil || l.batches.back == nil {
		return load{}
	}
	return l.batches.back.val.load
}
