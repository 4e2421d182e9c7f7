package modeltest

import (
	"slices"
	"time"

	"github.com/batching/batching"
)

// A batch is the model of one that waits or runs. This file has the rules for
// running it.
type batch struct {
	queue   *queue
	entries []entry
	opened  time.Duration

	started time.Duration // when a worker took it
	device  string
	reason  batching.Reason
	called  bool // its callback has begun
}

func (b *batch) size() int {
	size := 0
	for _, e := range b.entries {
		size += e.item.weight()
	}
	return size
}

func (b *batch) items() []item {
	var items []item
	for _, e := range b.entries {
		items = append(items, e.item)
	}
	return items
}

func (b *batch) info() batching.BatchInfo {
	return batching.BatchInfo{
		Queue: b.queue.Options.Name, Device: b.device, Items: len(b.entries), Size: b.size(),
		Reason: b.reason, Wait: b.started - b.opened,
	}
}

// cancelled reports whether the batch's context has ended.
func (b *batch) cancelled() bool {
	return b.queue.aborted || b.queue.stranded && b.device == "" || b.queue.Front.isBatcher() && b.deserted()
}

func (b *batch) deserted() bool {
	return !slices.ContainsFunc(b.entries, func(e entry) bool { return !e.call.gone })
}

func (m *model) inCallback() []*batch {
	return filter(m.running, func(b *batch) bool { return b.called })
}

// prepareOne brings one worker closer to its callback. It fetches the batch's
// pieces in order, and calls nothing if failed splits leave the batch empty.
func (m *model) prepareOne() bool {
	for _, b := range m.running {
		piece := slices.IndexFunc(b.entries, func(e entry) bool { return e.split != nil })
		switch {
		case b.called:
		case piece >= 0:
			if m.fetchPiece(b, piece) {
				return true
			}
		case len(b.entries) == 0:
			m.freeWorker(b)
			return true
		default:
			b.called = true
			b.queue.countBatch(b.info())
			return true
		}
	}
	return false
}

func (m *model) freeWorker(b *batch) {
	m.running = without(m.running, b)
	b.queue.stats.RunTime += m.now - b.started
}

func (m *model) endBatch(first item, how ending) {
	b := find(m.inCallback(), func(b *batch) bool { return b.entries[0].item == first })
	m.freeWorker(b)
	switch q, err := b.queue, how.err(first); {
	case q.Front.isBatcher():
		m.scatter(b, how, err)
	case err == nil:
	case q.Fail == absent:
		q.stats.Failed += int64(len(b.entries))
		m.note(logged{err})
	default:
		for _, e := range b.entries {
			m.failTask(q, e.item, err)
		}
	}
}

// scatter gives the outcome of a BatchFunc to the callers who are left.
func (m *model) scatter(b *batch, how ending, err error) {
	if err != nil && b.deserted() {
		m.note(logged{err})
	}
	for i, e := range b.entries {
		switch {
		case e.call.gone:
		case how == failsSome && i%2 == 0:
			m.deliver(e.call, e.item, itemError{e.item})
		default:
			m.deliver(e.call, e.item, err)
		}
	}
}

// failTask calls Fail.
func (m *model) failTask(q *queue, task item, err error) {
	q.stats.Failed++
	m.note(failCalled{task, err})
	if err := q.Fail.err(task); err != nil {
		m.note(logged{err})
	}
}
