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

func (m *model) admitPieces(c *call, task item, sizes []int) {
	s := &split{call: c, task: task, sizes: sizes}
	for _, piece := range task.cut(sizes) {
		c.queue.add(entry{piece, c, s}, m.now)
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
			m.failTask(b.queue, e.split.task, e.split.err)
		}
	}
	return true
}

func (m *model) endSplit(task item, how ending) {
	s := find(m.splits, func(s *split) bool { return s.task == task })
	m.splits = without(m.splits, s)
	s.ended, s.err = true, how.err(task)
	q := s.call.queue
	if s.err != nil {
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
