package core

// A load is what counts against the limits of a batch.
type load struct {
	size    int // summed
	tasks   int
	longest int // kept only with PadToLongest
}

// plus returns the load with one more entry.
func (q *Queue[E]) plus(l load, size int) load {
	l.size += size
	l.tasks += q.tasksIn(size)
	if q.opts.PadToLongest {
		l.longest = max(l.longest, size)
	}
	return l
}

// tasksIn returns the number of tasks in an entry of the size.
func (q *Queue[E]) tasksIn(size int) int {
	if q.shape == Runs {
		return size
	}
	return 1
}

// fits reports whether a batch can take one more entry.
func (q *Queue[E]) fits(l load, size int) bool {
	o := &q.opts
	switch {
	case o.MaxBatchItems > 0 && l.tasks >= o.MaxBatchItems:
		return false
	case o.PadToLongest:
		return roundUp(o.AllowedSizes, l.tasks+1) <= o.MaxBatchSize/max(l.longest, size)
	default:
		return size <= o.MaxBatchSize-l.size
	}
}

// within reports whether a batch respects the limits, which it may not if they
// have been lowered.
func (q *Queue[E]) within(l load) bool {
	last := max(l.longest, 1)
	return q.fits(load{l.size - last, l.tasks - 1, l.longest}, last)
}

// taken returns how much of MaxBatchSize a batch takes.
func (q *Queue[E]) taken(l load) int {
	return min(max(l.size, mulSub(l.longest, l.tasks, 0)), q.opts.MaxBatchSize)
}

// weight returns the size of a batch with its padding, by which its cost is learned.
// Where padding copies items of many sizes, it takes their mean.
func (q *Queue[E]) weight(l load) float64 {
	rows := q.rows(l)
	padded := float64(roundUp(q.opts.AllowedSizes, rows))
	if q.opts.PadToLongest {
		return padded * float64(l.longest)
	}
	return padded * float64(l.size) / float64(rows)
}

// rows returns what AllowedSizes counts.
func (q *Queue[E]) rows(l load) int {
	if q.opts.countsItems(q.shape) {
		return l.tasks
	}
	return l.size
}
