package core

// maxRejected is the number of rejected tasks that may wait for the driver. Past
// it the queue rejects no more, so that a stuck driver cannot take all memory.
const maxRejected = 1 << 16

// A Cause says why a task was rejected after admission.
type Cause uint8

// The causes.
const (
	Evicted Cause = iota // for one of higher priority
	Expired              // it cannot finish by its deadline
	NumCauses
)

// rejected holds entries whose owners have yet to be told, by the cause.
type rejected[E any] [NumCauses]Batch[E]

func (r *rejected[E]) len() (n int) {
	if r != nil {
		for i := range r {
			n += len(r[i].Entries)
		}
	}
	return n
}

// TakeRejected returns entries that have been rejected, all for one cause.
func (q *Queue[E]) TakeRejected() (b Batch[E], cause Cause, ok bool) {
	for cause := range NumCauses {
		if q.rejected != nil && len(q.rejected[cause].Entries) > 0 {
			b, q.rejected[cause] = q.rejected[cause], b
			return b, cause, true
		}
	}
	return b, 0, false
}

func (q *Queue[E]) canReject() bool { return q.mayReject && q.rejected.len() < maxRejected }

// rejects returns the batch to which to add entries rejected for the cause.
func (q *Queue[E]) rejects(cause Cause) *Batch[E] {
	if q.rejected == nil {
		q.rejected = new(rejected[E])
	}
	q.stale = true
	return &q.rejected[cause]
}

// available returns how much of the wanted room a task of the priority can have:
// what is free, and what it can evict.
func (q *Queue[E]) available(want int, priority int8) int {
	have := q.Capacity()
	if have < want && q.index != nil && q.canReject() {
		// A queue whose limits were lowered may first have to make up for that.
		x, o := q.index, &q.opts
		shut, open := x.shut, x.open
		q.eachVictim(0, priority, func(l *lane[E]) bool {
			shut, open = shut-l.shut, open-l.open
			have = mulSub(max(o.MaxEnqueuedBatches-shut, 0), o.MaxBatchSize, open)
			return have < want
		})
	}
	return min(have, want)
}

// eachVictim yields the lanes that a task of the priority may evict from, in the
// part of the heap under index i, until yield returns false.
func (q *Queue[E]) eachVictim(i int, priority int8, yield func(*lane[E]) bool) bool {
	lanes := q.index.evictable
	if i >= len(lanes) || lanes[i].key.major >= int64(priority) {
		return true
	}
	return yield(lanes[i].val) && q.eachVictim(2*i+1, priority, yield) && q.eachVictim(2*i+2, priority, yield)
}

// evictFor makes the room that [Queue.HasRoom] has promised to a task, from the
// youngest work of the lowest priority.
func (q *Queue[E]) evictFor(it Item) {
	if q.index == nil && it.Priority == 0 {
		return
	}
	cost := q.cost(lastLoad(q.find(it)), it.Size)
	for short := cost - q.Capacity(); short > 0; short = cost - q.Capacity() {
		lanes := q.index.evictable
		if len(lanes) == 0 || lanes[0].key.major >= int64(it.Priority) {
			return // only sizes near MaxInt come to this
		}
		n := lanes[0].val.batches.back
		b := &n.val
		i := b.last()
		e, m := b.entries[i], b.mark(i)
		if q.shape == Runs && m.size > short {
			b.entries[i], e = q.divide(e, m.size-short)
			b.marks[i].size -= short
			m.size = short
			q.lighten(n, load{size: short, tasks: short})
		} else {
			q.remove(n, i)
		}
		q.rejects(Evicted).append(e, m, q.tasksIn(m.size))
	}
}
