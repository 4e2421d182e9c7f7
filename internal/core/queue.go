package core

const maxSpares = 64

// A Queue forms batches from entries of type E.
//
// Its invariants: no batch is empty or over MaxBatchSize; there are at most
// MaxEnqueuedBatches; and whoever is first in the line for room has none.
type Queue[E any] struct {
	batches list[forming[E]]
	tasks   int // in all batches
	opts    QueueOptions
	shape   Shape
	closed  bool
	line    list[waiting]

	// told is the latest time at which the scheduler will next look at this
	// queue, as far as the queue knows. It is Never when the scheduler must hear
	// of any change, and always when it need hear of none.
	told   Time
	stale  bool // the scheduler must hear even of a later time
	ranked bool // and of the number of batches

	spare   *node[forming[E]] // the first of the batches kept for reuse
	spares  int
	lastLen int // entries in the latest batch to be outgrown or taken
}

// Init prepares an empty queue. The options must be resolved.
func (q *Queue[E]) Init(opts QueueOptions, shape Shape) {
	*q = Queue[E]{opts: opts, shape: shape, told: Never}
}

// Options returns the queue's options.
func (q *Queue[E]) Options() *QueueOptions { return &q.opts }

// Len returns the number of waiting tasks and pieces.
func (q *Queue[E]) Len() int { return q.tasks }

// Closed reports whether [Queue.Close] was called.
func (q *Queue[E]) Closed() bool { return q.closed }

// Drained reports whether the queue is closed and has nothing left to run.
func (q *Queue[E]) Drained() bool { return q.closed && q.batches.len == 0 }

// Join adds e to the last batch, if the queue is open to newcomers and that
// batch has room. It is the fast path, and needs no clock. It reports whether
// the batch is now full, which is the one way in which it can make the queue
// stale.
func (q *Queue[E]) Join(e E, size int) (t Ticket[E], ok, filled bool) {
	last := q.batches.back
	if last == nil || q.closed || q.line.len > 0 || size > q.opts.MaxTaskSize {
		return t, false, false
	}
	b := &last.val
	room := q.opts.MaxBatchSize - b.size
	if size > room {
		return t, false, false
	}
	t.batch = last
	if size == 1 && len(b.marks) == 0 {
		t.id = b.firstID + uint64(len(b.entries))
		b.entries = append(b.entries, e)
		b.size++
	} else {
		t.id = b.add(e, mark[E]{size: size})
	}
	q.tasks += q.tasksIn(size)
	return t, true, size == room
}

// Add puts e in the last batch if it fits there, and in a new one if not. The
// caller must know that there is room, and that it is its turn.
func (q *Queue[E]) Add(e E, size int, now Time) Ticket[E] {
	return q.add(e, mark[E]{size: size}, now)
}

func (q *Queue[E]) add(e E, m mark[E], now Time) Ticket[E] {
	if m.size > q.lastRoom() {
		q.open(m.size, now)
	}
	last := q.batches.back
	q.tasks += q.tasksIn(m.size)
	return Ticket[E]{last, last.val.add(e, m)}
}

// tasksIn returns the number of tasks in an entry of the size.
func (q *Queue[E]) tasksIn(size int) int {
	if q.shape == Runs {
		return size
	}
	return 1
}

// open starts a batch for a first entry of the size.
func (q *Queue[E]) open(size int, now Time) {
	if last := q.batches.back; last != nil {
		q.lastLen = len(last.val.entries)
	}
	n := q.spare
	if n == nil {
		n = new(node[forming[E]])
	} else {
		q.spare, n.next = n.next, nil
		q.spares--
	}
	// The batch before is the best guess at how many entries will come.
	if want := min(max(q.lastLen, 2), q.opts.MaxBatchSize-size+1); cap(n.val.entries) < want {
		n.val.entries = make([]E, 0, want)
	}
	n.val.opened = now
	q.batches.pushBack(n)
	q.recounted()
}

// recounted follows a change in the number of batches, on which the rank of a
// ready queue may depend.
func (q *Queue[E]) recounted() { q.stale = q.stale || q.ranked && q.told <= atOnce }

// Withdraw takes a caller's work back: its place in the line, unless w is nil,
// and those of its entries that still wait. Their room goes to the line.
func (q *Queue[E]) Withdraw(w *Waiter, tickets []Ticket[E], now Time) {
	before := q.readyAt()
	if w != nil && q.line.has(&w.node) {
		q.line.remove(&w.node)
	}
	for _, t := range tickets {
		if i, ok := t.batch.val.find(t.id); ok {
			q.remove(t.batch, i)
		}
	}
	q.shrunk(before, now)
}

// remove takes out entry i of a batch, and the batch too if that empties it.
func (q *Queue[E]) remove(n *node[forming[E]], i int) {
	q.tasks -= q.tasksIn(n.val.remove(i))
	if n.val.size == 0 {
		q.detach(n, new(Batch[E]))
	}
}

// shrunk follows removals from a queue that was to be ready at the given time.
func (q *Queue[E]) shrunk(wasReadyAt, now Time) {
	q.admit(now)
	q.stale = q.stale || q.readyAt() != wasReadyAt || q.Drained()
}

// Take moves the first batch to out if it is ready, and gives its room to the
// line. It appends to out.Pieces, and keeps the buffer of out.Entries, which must
// be empty, for a later batch.
func (q *Queue[E]) Take(now Time, out *Batch[E]) bool {
	if q.readyAt() > now {
		return false
	}
	first := q.batches.front
	out.Wait = now.Sub(first.val.opened)
	switch {
	case q.full(first):
		out.Reason = Full
	case out.Wait >= q.opts.BatchTimeout:
		out.Reason = Timeout
	case q.closed:
		out.Reason = Closing
	default:
		out.Reason = Backpressure
	}
	q.detach(first, out)
	q.lastLen = len(out.Entries)
	q.admit(now)
	return true
}

// detach moves a batch out of the queue.
func (q *Queue[E]) detach(n *node[forming[E]], out *Batch[E]) {
	q.batches.remove(n)
	q.recounted()
	n.val.moveTo(out)
	out.Tasks = len(out.Entries)
	if q.shape == Runs {
		out.Tasks = out.Size
	}
	q.tasks -= out.Tasks
	if q.batches.len == 0 { // a queue that may go idle keeps only one
		q.spare, q.spares = nil, 0
	}
	if q.spares < maxSpares {
		q.spare, n.next = n, q.spare
		q.spares++
	}
}

// Close makes every batch ready, and turns away the waiters of whose work
// nothing has been admitted.
func (q *Queue[E]) Close(now Time) {
	q.closed = true
	q.turnAway(false)
	q.admit(now)
}

// Discard empties a closed queue: it turns away all waiters, and returns the
// entries.
func (q *Queue[E]) Discard() []E {
	q.turnAway(true)
	var all []E
	for q.batches.len > 0 {
		var b Batch[E]
		q.detach(q.batches.front, &b)
		all = append(all, b.Entries...)
	}
	return all
}
