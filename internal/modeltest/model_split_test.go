package modeltest

import "slices"

// A split is the model of a task in pieces. They have their room from admission,
// whether Split has been called or not.
type split struct {
	call  *call
	task  item
	sizes []int
	ended bool
	err   error
}

func (m *model) admitPieces(c *call, task item, sizes []int, k kind) {
	s := &split{call: c, task: task, sizes: sizes}
	for _, piece := range task.cut(sizes) {
		c.queue.add(entry{piece, c, s}, k, m.now)
	}
	if c.queue.Front == lazyQueue {
		m.accept(c)
	} else {
		m.splits = append(m.splits, s)
	}
}

func (b *batch) awaitsEagerSplit() bool {
	return b.queue.Front == eagerQueue &&
		slices.ContainsFunc(b.entries, func(e entry) bool { return e.split != nil && !e.split.ended })
}

// isVoid reports whether the batch has only pieces of tasks whose Split has failed.
func (b *batch) isVoid() bool {
	return !slices.ContainsFunc(b.entries, func(e entry) bool { return e.split == nil || e.split.err == nil })
}

// firstPiece returns the index of the first entry that must be fetched, or -1.
func (b *batch) firstPiece() int {
	return slices.IndexFunc(b.entries, func(e entry) bool { return e.split != nil })
}

// fetchPiece is what a worker does about entry i of its batch. It returns false
// if the worker must wait for Split.
func (m *model) fetchPiece(b *batch, i int) bool {
	switch e := b.entries[i]; {
	case slices.Contains(m.splits, e.split):
		return false
	case !e.split.ended:
		m.splits = append(m.splits, e.split)
	case e.split.err == nil:
		b.entries[i].split = nil
	default:
		b.entries = slices.Delete(b.entries, i, i+1)
		if e.item.piece == 1 {
			b.queue.stats.Failed++
			m.callFail(b.queue, e.split.task, e.split.err)
		}
	}
	return true
}

func (m *model) endSplit(task item, how ending) {
	s := find(m.splits, func(s *split) bool { return s.task == task })
	m.splits = without(m.splits, s)
	s.ended, s.err = true, how.err(task)
	q := s.call.queue
	// A task that has lost pieces to eviction keeps its room until workers get there.
	if s.err != nil && q.waiting(func(e entry) bool { return e.split == s && e.item.piece == len(s.sizes) }) {
		q.remove(func(e entry) bool { return e.split == s })
	}
	switch {
	case q.Front == lazyQueue:
	case s.err == nil:
		m.accept(s.call)
	case how == exits:
		q.countRefused(s.err, 1)
		m.finishCall(s.call, nil, errNoReturn)
	default:
		q.countRefused(s.err, 1)
		m.finishCall(s.call, nil, s.err)
	}
}
