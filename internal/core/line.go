package core

import "slices"

// A Claim is the work of a caller who waits for room.
type Claim interface {
	// Step adds the next entry if there is room for it, and returns its size, or
	// 0. An entry of [Runs] must not exceed limit. done means that none is left.
	Step(limit int, now Time) (size int, done bool)

	// One of these is the queue's last use of the claim and its Waiter, unless it
	// is withdrawn: Step has said done, or the queue is closed and takes no more.
	Admitted()
	TurnAway()
}

// A Waiter is a place in a queue's line. It must not be copied while in line.
type Waiter struct{ place member[waiting] }

type waiting struct {
	claim Claim
	used  int // size admitted in this turn
	begun bool
}

// A line holds those who wait for room, by priority and then in order of arrival.
type line struct {
	waiters heap[waiting]
	turns   uint64
}

func (l *line) join(w *member[waiting], major int64) {
	l.turns++
	l.waiters.set(w, key{major, l.turns})
}

func (l *line) leave(w *Waiter) { l.remove(&w.place) }

func (l *line) remove(w *member[waiting]) {
	if l.waiters.remove(w); len(l.waiters) == 0 && cap(l.waiters) > maxSpares {
		l.waiters = nil
	}
}

// blocks reports whether a newcomer of the priority would be behind someone.
func (l *line) blocks(priority int8) bool {
	return len(l.waiters) > 0 && l.waiters[0].key.major <= -int64(priority)
}

// turnAway clears the line, of all claims or of those that have not begun.
func (l *line) turnAway(all bool) {
	for _, w := range slices.Clone(l.waiters) {
		if all || !w.val.begun {
			l.remove(w.member)
			w.val.claim.TurnAway()
		}
	}
}

// Enter puts a claim in the line of an open queue. What has room and nobody ahead
// of it is admitted at once.
func (q *Queue[E]) Enter(w *Waiter, c Claim, priority int8, now Time) {
	w.place.val = waiting{claim: c}
	q.line.join(&w.place, -int64(priority))
	q.Admit(now)
}

// Waiting returns the length of the line.
func (q *Queue[E]) Waiting() int { return len(q.line.waiters) }

// Admit hands out room in the order of the line. A small claim may not pass a
// large one, which could otherwise wait for ever; but a long one goes to the back
// after each batch's worth. The driver calls it after a newcomer's [Queue.Add] or
// [Queue.Reserve], whose evictions may have freed more than it took.
func (q *Queue[E]) Admit(now Time) {
	for blocked := false; !blocked && len(q.line.waiters) > 0; {
		first := q.line.waiters[0]
		w := &first.val
		left := max(q.opts.MaxBatchSize-w.used, 1)
		size, done := w.claim.Step(left, now)
		switch {
		case done:
			q.line.remove(first.member)
			w.claim.Admitted()
		case size == 0:
			blocked = true
		case size < left:
			w.used, w.begun = w.used+size, true
		default:
			w.used, w.begun = 0, true
			q.line.join(first.member, first.key.major)
		}
	}
	q.noteSimple()
}
