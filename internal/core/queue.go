package core

import "time"

// maxSpares bounds what a queue keeps for reuse.
const maxSpares = 64

// A Queue forms batches from entries of type E.
//
// Its invariants: no batch is empty; none was over the limits, nor the queue over
// its room, when it last grew; and whoever is first in the line has no room.
type Queue[E any] struct {
	tasks     int  // in all batches
	simple    bool // Join applies: the queue is open, has one lane and no line, and caps only sizes
	shape     Shape
	mayReject bool
	closed    bool
	stale     bool    // the scheduler must hear even of a later time than told
	ranked    bool    // and of the number of batches
	first     lane[E] // the only one, until there is an index
	opts      QueueOptions

	// told is the latest time at which the scheduler will next look at this
	// queue, as far as the queue knows. It is Never when the scheduler must hear
	// of any change, and always when it need hear of none.
	told Time

	batches   int // in all lanes
	line      line
	index     *index[E]
	rejected  *rejected[E]
	sizeCosts *sizeCosts
	pacer     *pacer
	divide    func(E, int) (head, tail E)

	spare   *node[forming[E]] // the first of the batches kept for reuse
	spares  int
	lastLen int // entries in the latest batch to be outgrown or taken
}

// Traits is what a queue must know of its entries.
type Traits[E any] struct {
	Shape Shape

	// Divide cuts a run after its first n tasks. Only [Runs] need it.
	Divide func(run E, n int) (head, tail E)

	// MayReject says that the driver can tell a task's owner when the task is
	// rejected after admission. Otherwise none is.
	MayReject bool
}

// Init prepares an empty queue. The options must be resolved.
func (q *Queue[E]) Init(opts QueueOptions, traits Traits[E]) {
	*q = Queue[E]{shape: traits.Shape, mayReject: traits.MayReject, divide: traits.Divide, told: Never}
	q.setOptions(opts)
}

func (q *Queue[E]) setOptions(opts QueueOptions) {
	q.opts = opts
	if opts.Rounding == Cheapest && q.sizeCosts == nil {
		q.sizeCosts = &sizeCosts{took: make([]time.Duration, len(opts.AllowedSizes))}
	}
	if opts.LatencyTarget > 0 && q.pacer == nil {
		q.pacer = newPacer()
	}
	q.noteSimple()
}

// noteSimple follows a change of what simple depends on.
func (q *Queue[E]) noteSimple() {
	o := &q.opts
	q.simple = !q.closed && q.index == nil && q.pacer == nil && len(q.line.waiters) == 0 &&
		o.MaxBatchItems == 0 && !o.PadToLongest && !o.BucketByLength
}

// Options returns the queue's options.
func (q *Queue[E]) Options() *QueueOptions { return &q.opts }

// Shape returns the shape of the queue's entries.
func (q *Queue[E]) Shape() Shape { return q.shape }

// Len returns the number of waiting tasks and pieces.
func (q *Queue[E]) Len() int { return q.tasks }

// Closed reports whether [Queue.Close] was called.
func (q *Queue[E]) Closed() bool { return q.closed }

// Drained reports whether the queue is closed and has nothing left to run.
func (q *Queue[E]) Drained() bool { return q.closed && q.batches == 0 }

// Join is [Queue.JoinItem] for a single task without key or priority, where that
// is quick. It reports whether the batch is now full, which is the one way in
// which it can make the queue stale.
func (q *Queue[E]) Join(e E, size int) (t Ticket[E], ok, filled bool) {
	last := q.first.batches.back
	if last == nil || !q.simple || size > q.opts.MaxTaskSize {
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
	} else {
		t.id = b.add(e, mark[E]{size: size})
	}
	b.size += size
	b.tasks++
	q.tasks++
	return t, true, size == room
}

// CanStart reports whether a newcomer without key or priority, which cannot join
// the last batch, can start the next, where that is quick to say. If so,
// [Queue.Start] adds it.
func (q *Queue[E]) CanStart(size int) bool {
	o := &q.opts
	if !q.simple || q.batches >= o.MaxEnqueuedBatches || size > o.MaxBatchSize || size > o.MaxTaskSize {
		return false
	}
	last := q.first.batches.back
	return last == nil || last.val.size >= o.MaxBatchSize || q.shape == Indivisible || q.shape == Sized
}

// Start adds an entry for which [Queue.CanStart] holds.
func (q *Queue[E]) Start(e E, size int, now Time) Ticket[E] {
	q.open(&q.first, size, now)
	return q.push(&q.first, e, mark[E]{size: size})
}

// JoinItem adds a newcomer to the last batch of its lane, if that and the queue
// have room for it. Unlike [Queue.Add], it needs no clock.
func (q *Queue[E]) JoinItem(e E, it Item) (t Ticket[E], ok, mayBeStale bool) {
	if q.closed || q.pacer != nil || len(q.line.waiters) > 0 || it.Size > q.opts.MaxTaskSize {
		return t, false, false
	}
	l := q.find(it)
	last := lastLoad(l)
	if last.tasks == 0 || !q.fits(last, it.Size) {
		return t, false, false
	}
	grown := q.plus(last, it.Size)
	cost := q.taken(grown) - q.taken(last)
	if q.index != nil && cost > q.Capacity() {
		return t, false, false
	}
	t = q.append(l, e, mark[E]{size: it.Size})
	if alone := l.group == nil || l.group.top.lower == nil; !alone || !q.fits(grown, 1) {
		q.changed(l)
		return t, true, true
	}
	if q.index != nil { // the batch is no readier than it was, so only the room has changed
		l.open += cost
		q.index.open += cost
	}
	return t, true, false
}

// Add puts e in the last batch of its lane if it fits there, and in a new one if
// not. The caller must know that there is room, and that it is its turn.
func (q *Queue[E]) Add(e E, it Item, now Time) Ticket[E] {
	q.evictFor(it)
	return q.add(q.laneFor(it), e, mark[E]{size: it.Size, deadline: q.deadlineOf(it, now)}, now)
}

func (q *Queue[E]) add(l *lane[E], e E, m mark[E], now Time) Ticket[E] {
	if last := l.batches.back; last == nil || !q.fits(last.val.load, m.size) {
		q.open(l, m.size, now)
	}
	return q.push(l, e, m)
}

// push adds an entry to the lane's last batch.
func (q *Queue[E]) push(l *lane[E], e E, m mark[E]) Ticket[E] {
	t := q.append(l, e, m)
	q.changed(l)
	return t
}

// append is push without the call of changed.
func (q *Queue[E]) append(l *lane[E], e E, m mark[E]) Ticket[E] {
	last := l.batches.back
	t := Ticket[E]{last, last.val.add(e, m)}
	last.val.load = q.plus(last.val.load, m.size)
	q.tasks += q.tasksIn(m.size)
	if q.pacer != nil {
		q.noteDeadline(l, m)
	}
	return t
}

// open starts a batch for a first entry of the size.
func (q *Queue[E]) open(l *lane[E], size int, now Time) {
	if last := l.batches.back; last != nil {
		q.lastLen = len(last.val.entries)
	}
	n := q.spare
	switch {
	case n != nil:
		q.spare, n.next = n.next, nil
		q.spares--
	case size > 1 && q.lastLen <= 2: // large tasks make many batches, so an allocation counts
		withMarks := new(struct {
			node  node[forming[E]]
			marks [2]mark[E]
		})
		n = &withMarks.node
		n.val.marks = withMarks.marks[:0]
	default:
		n = new(node[forming[E]])
	}
	// The batch before is the best guess at how many entries will come. Among many
	// lanes a wrong guess would be multiplied, so there it is kept small.
	want := min(max(q.lastLen, 2), max(q.opts.MaxBatchSize-size, 0)+1)
	if q.index != nil {
		want = min(want, maxSpares)
	}
	if cap(n.val.entries) < want {
		n.val.entries = make([]E, 0, want)
	}
	n.val.lane, n.val.opened = l, now
	l.batches.pushBack(n)
	q.recount(+1)
}

// drop takes an emptied batch out of its lane.
func (q *Queue[E]) drop(n *node[forming[E]]) {
	n.val.lane.batches.remove(n)
	n.val.reset()
	q.recount(-1)
	if q.batches == 0 { // a queue that may go idle keeps only one
		q.spare, q.spares = nil, 0
	}
	if q.spares < maxSpares {
		q.spare, n.next = n, q.spare
		q.spares++
	}
}

// recount changes the number of batches, on which the rank of a ready queue may
// depend.
func (q *Queue[E]) recount(delta int) {
	q.batches += delta
	q.stale = q.stale || q.ranked && q.told <= atOnce
}

// Withdraw takes a caller's work back: its place in the line, unless w is nil,
// and those of its entries that still wait. Their room goes to the line.
func (q *Queue[E]) Withdraw(w *Waiter, tickets []Ticket[E], now Time) {
	before := q.readyAt()
	if w != nil {
		q.line.leave(w)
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
	size := n.val.mark(i).size
	n.val.remove(i)
	q.lighten(n, load{size, q.tasksIn(size), size})
}

// lighten accounts for entries that have left a batch.
func (q *Queue[E]) lighten(n *node[forming[E]], gone load) {
	b, l := &n.val, n.val.lane
	b.size -= gone.size
	b.tasks -= gone.tasks
	q.tasks -= gone.tasks
	if q.pacer != nil {
		l.size -= gone.size
		q.pacer.waiting -= gone.size
	}
	if b.size == 0 {
		q.drop(n)
	} else if b.longest > 0 && gone.longest >= b.longest {
		b.remeasure()
	}
	q.changed(l)
}

// shrunk follows removals from a queue that was to be ready at the given time.
func (q *Queue[E]) shrunk(wasReadyAt, now Time) {
	q.Admit(now)
	q.stale = q.stale || q.readyAt() != wasReadyAt || q.Drained()
}

// Flush makes the batches that wait now ready.
func (q *Queue[E]) Flush() {
	for _, l := range q.lanes() {
		for n := l.batches.back; n != nil && !n.val.flushed; n = n.prev {
			n.val.flushed = true
		}
		q.changed(l)
	}
}

// Reconfigure changes the options of the queue and of its seat, to ones that have
// passed [QueueOptions.CheckChange]. Waiting batches that are over the new limits
// are taken in parts. The queue must report.
func (q *Queue[E]) Reconfigure(opts QueueOptions, seat *Seat, now Time) {
	q.setOptions(opts)
	seat.configure(&opts)
	if q.pacer != nil {
		q.pacer.hold, q.pacer.expireAt = 0, Never
	}
	q.reassess(now)
}

// reassess follows a change of the rules for all lanes.
func (q *Queue[E]) reassess(now Time) {
	for _, l := range q.lanes() {
		q.changed(l)
	}
	q.Admit(now)
}

// Close makes every batch ready, and turns away the waiters of whose work
// nothing has been admitted.
func (q *Queue[E]) Close(now Time) {
	q.closed = true
	q.line.turnAway(false)
	q.reassess(now)
}

// Discard empties a closed queue: it turns away all waiters, and returns the
// entries.
func (q *Queue[E]) Discard() []E {
	q.line.turnAway(true)
	var all []E
	for _, l := range q.lanes() {
		for l.batches.len > 0 {
			var b Batch[E]
			q.takeWhole(l.batches.front, &b)
			all = append(all, b.Entries...)
		}
	}
	return all
}
