package core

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
	Closed
)

// Judge gives the verdict on one task.
func (q *Queue[E]) Judge(size int) Verdict {
	tooLarge := size > q.opts.MaxTaskSize || size > MaxPieces && size/q.opts.MaxBatchSize > MaxPieces
	return q.verdict(tooLarge, q.HasRoom(size))
}

// JudgeAll gives the verdict on n tasks together, each within MaxTaskSize. In a
// queue of [Runs], sizes is nil.
func (q *Queue[E]) JudgeAll(n int, sizes []int) Verdict {
	return q.verdict(
		q.newBatches(n, sizes, 0) > q.opts.MaxEnqueuedBatches,
		q.newBatches(n, sizes, q.lastRoom()) <= q.freeSlots())
}

func (q *Queue[E]) verdict(tooLarge, hasRoom bool) Verdict {
	switch {
	case q.closed:
		return Closed
	case tooLarge:
		return TooLarge
	case !hasRoom || q.line.len > 0:
		return NoRoom
	default:
		return Fits
	}
}

// newBatches counts the batches that n tasks would start behind one with the
// given room.
func (q *Queue[E]) newBatches(n int, sizes []int, room int) int {
	if sizes == nil {
		return ceilDiv(max(n-room, 0), q.opts.MaxBatchSize)
	}
	batches := 0
	for _, size := range sizes {
		if size > room {
			batches++
			room = q.opts.MaxBatchSize
		}
		room -= size
	}
	return batches
}

// HasRoom reports whether there is room for a task, regardless of the line.
func (q *Queue[E]) HasRoom(size int) bool {
	if q.shape == Splittable {
		return size <= q.Capacity()
	}
	return size <= q.lastRoom() || q.freeSlots() > 0
}

// NextRoom returns the largest size that would join the last batch or, if that
// is full, start a new one.
func (q *Queue[E]) NextRoom() int {
	if room := q.lastRoom(); room > 0 || q.freeSlots() <= 0 {
		return room
	}
	return q.opts.MaxBatchSize
}

// Capacity returns the size units that are still free, saturating at MaxInt.
func (q *Queue[E]) Capacity() int {
	return mulAdd(q.freeSlots(), q.opts.MaxBatchSize, q.lastRoom())
}

func (q *Queue[E]) freeSlots() int { return q.opts.MaxEnqueuedBatches - q.batches.len }

func (q *Queue[E]) lastRoom() int {
	if q.batches.back == nil {
		return 0
	}
	return q.opts.MaxBatchSize - q.batches.back.val.size
}

func ceilDiv(a, b int) int {
	if a == 0 {
		return 0
	}
	return (a-1)/b + 1
}
