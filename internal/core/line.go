package core

// A Claim is the work of a caller who waits for room.
type Claim interface {
	// Step adds the next entry if there is room for it, and returns its size, or
	// 0. An entry of [Runs] must not exceed limit. done means that none is left.
	Step(limit int, now Time) (size int, done bool)

	// One of these is the queue's last use of the claim and its Waiter, unless it
	// is withdrawn: all of the work is in, or the queue is closed and takes no more.
	Admitted()
	TurnAway()
}

// A Waiter is a place in a queue's line. It must not be copied while in line.
type Waiter struct{ node node[waiting] }

type waiting struct {
	claim Claim
	used  int // size admitted in this turn
	begun bool
}

// Enter puts a claim at the end of the line of an open queue. What has room and
// nobody ahead of it is admitted at once.
func (q *Queue[E]) Enter(w *Waiter, c Claim, now Time) {
	w.node.val = waiting{claim: c}
	q.line.pushBack(&w.node)
	q.admit(now)
}

// Waiting returns the length of the line.
func (q *Queue[E]) Waiting() int { return q.line.len }

// admit hands out room in order of arrival. A small claim may not pass a large
// one, which could otherwise wait for ever; but a long one goes to the back
// after each batch's worth.
func (q *Queue[E]) admit(now Time) {
	for n := q.line.front; n != nil; n = q.line.front {
		w := &n.val
		left := q.opts.MaxBatchSize - w.used
		size, done := w.claim.Step(left, now)
		switch {
		case done:
			q.line.remove(n)
			w.claim.Admitted()
		case size == 0:
			return
		case size < left:
			w.used, w.begun = w.used+size, true
		default:
			w.used, w.begun = 0, true
			q.line.remove(n)
			q.line.pushBack(n)
		}
	}
}

// turnAway clears the line, of all claims or of those that have not begun.
func (q *Queue[E]) turnAway(all bool) {
	var next *node[waiting]
	for n := q.line.front; n != nil; n = next {
		next = n.next
		if all || !n.val.begun {
			q.line.remove(n)
			n.val.claim.TurnAway()
		}
	}
}
