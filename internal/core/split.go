package core

import (
	"math"
	"slices"
)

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
}

// A Cut gives the sizes of a task's pieces: the first tops up the last batch,
// and the rest fill new ones.
type Cut struct{ total, first, rest int }

// Cut plans the pieces of a task for which there is room. It returns false if
// the task can stay whole.
func (q *Queue[E]) Cut(it Item) (Cut, bool) {
	if q.shape != Splittable {
		return Cut{}, false
	}
	c := Cut{total: it.Size, first: q.nextRoom(lastLoad(q.find(it))), rest: q.opts.MaxBatchSize}
	return c, it.Size > c.first
}

// Len returns the number of pieces.
func (c Cut) Len() int { return 2 + (c.total-c.first-1)/c.rest }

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
func (q *Queue[E]) Reserve(w Whole[E], it Item, c Cut, held bool, now Time) Reservation[E] {
	q.evictFor(it)
	r, l := Reservation[E]{whole: w, held: held}, q.laneFor(it)
	var placeholder E
	for i := range c.Len() {
		r.last = q.add(l, placeholder, mark[E]{size: c.Size(i), deadline: q.deadlineOf(it, now), whole: w, index: i}, now)
		if held {
			q.hold(r.last.batch, +1)
		}
	}
	if held && q.told <= atOnce && q.readyAt() == Never { // it must give up its place, and its claim on a device
		q.stale = true
	}
	return r
}

// hold changes the number of a batch's held pieces. Nothing is evicted from a lane
// that has any.
func (q *Queue[E]) hold(n *node[forming[E]], delta int32) {
	l := n.val.lane
	n.val.held += delta
	l.held += int(delta)
	if x := q.index; x != nil {
		x.fileVictim(l, x.evictable.keyOf(&l.place).minor)
		q.changed(l)
	}
}

// fileVictim puts a lane in its place in the order of eviction.
func (x *index[E]) fileVictim(l *lane[E], age uint64) {
	k := key{int64(l.priority), age}
	if l.held > 0 {
		k.major = math.MaxInt64
	}
	x.evictable.set(&l.place, k)
}

// Publish puts the pieces of a held reservation in their place, and lets their
// batches go.
func (q *Queue[E]) Publish(r Reservation[E], pieces []E) {
	n := r.last.batch
	for _, piece := range slices.Backward(pieces) {
		b := &n.val
		i, _ := b.findPiece(r.whole)
		b.entries[i], b.marks[i].whole = piece, nil
		q.hold(n, -1)
		n = n.prev
	}
}

// Undo removes the pieces that still wait, and gives their room to the line. If the
// last piece has been evicted, the others stay for the driver to drop.
func (q *Queue[E]) Undo(r Reservation[E], now Time) {
	before := q.readyAt()
	n := r.last.batch
	i, ok := n.val.find(r.last.id)
	for ok {
		prev := n.prev
		if r.held {
			q.hold(n, -1)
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
	for i := range slices.Backward(b.marks) {
		if b.marks[i].whole == w {
			return i, true
		}
	}
	return 0, false
}
