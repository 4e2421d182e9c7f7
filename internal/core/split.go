package core

import "slices"

// A Whole is a task that waits as several pieces, in consecutive batches. The
// queue keeps placeholders, so the task can be split before or after they leave.
type Whole[E any] interface {
	// Piece returns piece i or, if the split failed, the task and the error. It
	// is for the driver: this package never calls it.
	Piece(i int) (E, error)
}

// A Piece says which entry of a [Batch] stands for which piece of a task.
type Piece[E any] struct {
	At    int // index in Entries
	Of    Whole[E]
	Index int // of the piece in the task
	Size  int
}

// A Cut gives the sizes of a task's pieces: the first tops up the last batch,
// and the rest fill new ones.
type Cut struct{ total, first, rest int }

// Cut plans the pieces of a task for which there is room. It returns false if
// the task can stay whole.
func (q *Queue[E]) Cut(size int) (Cut, bool) {
	if q.shape != Splittable {
		return Cut{}, false
	}
	c := Cut{total: size, first: q.NextRoom(), rest: q.opts.MaxBatchSize}
	return c, size > c.first
}

// Len returns the number of pieces.
func (c Cut) Len() int { return 1 + ceilDiv(c.total-c.first, c.rest) }

// Size returns the size of piece i.
func (c Cut) Size(i int) int {
	if i == 0 {
		return c.first
	}
	return min(c.rest, c.total-c.first-(i-1)*c.rest)
}

// A Reservation is the room of a task's pieces.
type Reservation[E any] struct {
	last  Ticket[E]
	whole Whole[E]
	held  bool
}

// Reserve adds placeholders for the pieces of w, as just planned. If they are
// held, their batches are not ready until [Queue.Publish] or [Queue.Undo].
func (q *Queue[E]) Reserve(w Whole[E], c Cut, held bool, now Time) Reservation[E] {
	r := Reservation[E]{whole: w, held: held}
	var placeholder E
	for i := range c.Len() {
		r.last = q.add(placeholder, mark[E]{size: c.Size(i), whole: w, index: i}, now)
		if held {
			r.last.batch.val.held++
		}
	}
	return r
}

// Publish lets the batches of a held reservation go.
func (q *Queue[E]) Publish(r Reservation[E], c Cut) {
	n := r.last.batch
	for range c.Len() {
		n.val.held--
		n = n.prev
	}
}

// Undo removes the pieces that still wait, and gives their room to the line.
func (q *Queue[E]) Undo(r Reservation[E], now Time) {
	before := q.readyAt()
	n := r.last.batch
	i, ok := n.val.find(r.last.id)
	for ok {
		prev := n.prev
		if r.held {
			n.val.held--
		}
		q.remove(n, i)
		if n = prev; n == nil {
			break
		}
		i, ok = n.val.findPiece(r.whole)
	}
	q.shrunk(before, now)
}

// findPiece returns the index of the batch's piece of w.
func (b *forming[E]) findPiece(w Whole[E]) (int, bool) {
	for i, m := range slices.Backward(b.marks) {
		if m.whole == w {
			return i, true
		}
	}
	return 0, false
}
