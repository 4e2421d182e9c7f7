package core

import (
	"cmp"
	"slices"
	"time"
)

// A Reason says why a batch was ready.
type Reason uint8

// The reasons, in order of precedence. Package batching documents them.
const (
	Full Reason = iota
	Timeout
	Closing
	Backpressure
	NumReasons
)

// A Batch is what [Queue.Take] hands to a worker.
type Batch[E any] struct {
	Entries []E        // the receiver's to keep
	Pieces  []Piece[E] // the entries that are only placeholders, in order
	Size    int        // the summed sizes
	Tasks   int        // the number of tasks or pieces
	Reason  Reason
	Wait    time.Duration // since its first arrival
}

// A Ticket identifies an entry for as long as it waits, whatever else joins or
// leaves. It is harmless afterwards.
type Ticket[E any] struct {
	batch *node[forming[E]]
	id    uint64
}

// A forming is a batch that still waits in its queue.
//
// Usually its entries all have size 1 and all stay. It then keeps nothing about
// them: entry i has the id firstID+i. Otherwise marks[i] describes entries[i],
// and a removed entry leaves a gap until the gaps outnumber the rest. Ids rise
// along the batch and are not used again when the batch is recycled.
type forming[E any] struct {
	entries []E
	size    int
	marks   []mark[E]
	gaps    int
	held    int // pieces whose split has not returned
	opened  Time
	firstID uint64
}

type mark[E any] struct {
	id    uint64
	size  int      // 0 for a gap
	whole Whole[E] // nil unless the entry is a piece
	index int      // of the piece in its whole
}

func (b *forming[E]) nextID() uint64 {
	if n := len(b.marks); n > 0 {
		return b.marks[n-1].id + 1
	}
	return b.firstID + uint64(len(b.entries))
}

// add appends e, described by m except for its id, which add returns.
func (b *forming[E]) add(e E, m mark[E]) uint64 {
	m.id = b.nextID()
	if m.size != 1 || m.whole != nil || len(b.marks) > 0 {
		b.markAll()
		b.marks = append(b.marks, m)
	}
	b.entries = append(b.entries, e)
	b.size += m.size
	return m.id
}

// markAll gives each entry a mark.
func (b *forming[E]) markAll() {
	if len(b.marks) > 0 {
		return
	}
	b.marks = slices.Grow(b.marks, cap(b.entries))
	for i := range b.entries {
		b.marks = append(b.marks, mark[E]{id: b.firstID + uint64(i), size: 1})
	}
}

// find returns the index of the entry with the id, if it is still here.
func (b *forming[E]) find(id uint64) (int, bool) {
	if id < b.firstID {
		return 0, false
	}
	b.markAll()
	i, ok := slices.BinarySearchFunc(b.marks, id, func(m mark[E], id uint64) int { return cmp.Compare(m.id, id) })
	return i, ok && b.marks[i].size > 0
}

// remove takes out the marked entry i and returns its size.
func (b *forming[E]) remove(i int) int {
	var zero E
	size := b.marks[i].size
	b.entries[i], b.marks[i] = zero, mark[E]{id: b.marks[i].id}
	b.size -= size
	b.gaps++
	if 2*b.gaps > len(b.entries) {
		b.closeGaps(len(b.entries) - 1) // the last mark stays, to remember the highest id
	}
	return size
}

// closeGaps closes the gaps before index end.
func (b *forming[E]) closeGaps(end int) {
	n := 0
	for i, m := range b.marks {
		if m.size == 0 && i < end {
			b.gaps--
			continue
		}
		b.entries[n], b.marks[n] = b.entries[i], m
		n++
	}
	clear(b.entries[n:])
	clear(b.marks[n:])
	b.entries, b.marks = b.entries[:n], b.marks[:n]
}

// moveTo gives the entries to out, and leaves b ready for reuse.
func (b *forming[E]) moveTo(out *Batch[E]) {
	next := b.nextID()
	if b.gaps > 0 {
		b.closeGaps(len(b.entries))
	}
	spare := out.Entries
	out.Entries, out.Size = b.entries, b.size
	for i, m := range b.marks {
		if m.whole != nil {
			out.Pieces = append(out.Pieces, Piece[E]{At: i, Of: m.whole, Index: m.index, Size: m.size})
		}
	}
	clear(b.marks)
	*b = forming[E]{firstID: next, entries: spare, marks: b.marks[:0]}
}
