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

	// While it waits.
	kind    kind
	flushed bool
	isRest  bool // a worker has taken its first entries

	started time.Duration // when a worker took it
	device  string
	reason  batching.Reason

	// Once its callback has begun.
	parts    []part  // the one that is in the callback, and those to be retried
	errs     []error // by entry
	firstErr error   // of the whole
	retries  int
}

func (b *batch) items() []item {
	items := make([]item, 0, len(b.entries)+1)
	for _, e := range b.entries {
		items = append(items, e.item)
	}
	return items
}

// given returns the items that are in the callback, without padding.
func (b *batch) given() []item { return b.items()[b.parts[0].lo:b.parts[0].hi] }

// fact describes the call of the callback. Only a Batcher adds the padding itself.
func (b *batch) fact() inCallback {
	items := b.given()
	padded, paddedSize := b.queue.pad(items)
	info := batching.BatchInfo{
		Queue: b.queue.Options.Name, Device: b.device, Items: len(items), Size: sizeOf(items),
		Padding: paddedSize - sizeOf(items), PaddingItems: len(padded) - len(items),
		Reason: b.reason, Wait: b.started - b.opened,
	}
	if b.queue.Front.isBatcher() {
		items = padded
	}
	return inCallback{items, info, b.cancelled()}
}

func (b *batch) called() bool { return len(b.parts) > 0 }

// cancelled reports whether the batch's context has ended.
func (b *batch) cancelled() bool {
	return b.queue.aborted || b.queue.stranded && b.device == "" || b.queue.Front.isBatcher() && b.deserted()
}

func (b *batch) deserted() bool {
	return !slices.ContainsFunc(b.entries, func(e entry) bool { return !e.call.gone })
}

func (m *model) inCallback() []*batch {
	return filter(m.running, (*batch).called)
}

// prepareOne brings one worker closer to its callback. It fetches the batch's
// pieces in order, and calls nothing if failed splits leave the batch empty.
func (m *model) prepareOne() bool {
	for _, b := range m.running {
		switch piece := b.firstPiece(); {
		case b.called():
		case piece >= 0:
			if m.fetchPiece(b, piece) {
				return true
			}
		case len(b.entries) == 0:
			m.freeWorker(b)
			return true
		default:
			b.parts, b.errs = []part{{0, len(b.entries)}}, make([]error, len(b.entries))
			b.queue.countBatch(b.fact().Info)
			return true
		}
	}
	return false
}

func (m *model) freeWorker(b *batch) {
	m.running = without(m.running, b)
	b.queue.stats.RunTime += m.now - b.started
}
