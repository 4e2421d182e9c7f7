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
	Target
	Timeout
	Flush
	Closing
	Backpressure
	NumReasons
)

// A Batch is what [Queue.Take] hands to a worker.
type Batch[E any] struct {
	Entries   []E        // the receiver's to keep
	Sizes     []int      // of the entries, or perhaps empty if all are 1
	Deadlines []Time     // of the entries, in a paced queue
	Pieces    []Piece[E] // the entries that are only placeholders, in order
	Size      int        // the summed sizes
	Tasks     int        // the number of tasks or pieces
	Reason    Reason
	Wait      time.Duration // since its first arrival
}

// append adds an entry, and its size and piece.
func (b *Batch[E]) append(e E, m mark[E], tasks int) {
	b.describe(len(b.Entries), m)
	b.Entries = append(b.Entries, e)
	b.Size += m.size
	b.Tasks += tasks
}

// describe records the size and piece of entry i, the next one.
func (b *Batch[E]) describe(i int, m mark[E]) {
	b.Sizes = append(b.Sizes, m.size)
	if m.deadline != 0 {
		b.Deadlines = append(b.Deadlines, m.deadline)
	}
	if m.whole != nil {
		b.Pieces = append(b.Pieces, Piece[E]{At: i, Of: m.whole, Index: m.index})
	}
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
	load
	marks   []mark[E]
	firstID uint64
	lane    *lane[E]
	opened  Time
	gaps    int32
	held    int32 // pieces whose split has not returned
	flushed bool
	sliced  bool // its buffers may be the ends of large arrays
	jumbled bool // its deadlines do not rise
	broken  bool // a worker has taken its first entries without the rest
}

type mark[E any] struct {
	id       uint64
	size     int      // 0 for a gap
	deadline Time     // 0 unless the queue is paced
	whole    Whole[E] // nil unless the entry is a piece
	index    int      // of the piece in its whole
}

func (b *forming[E]) nextID() uint64 {
	if n := len(b.marks); n > 0 {
		return b.marks[n-1].id + 1
	}
	return b.firstID + uint64(len(b.entries))
}

// add appends e, described by m except for its id, which add returns. The caller
// updates the load.
func (b *forming[E]) add(e E, m mark[E]) uint64 {
	m.id = b.nextID()
	if m.size != 1 || m.whole != nil || m.deadline != 0 || len(b.marks) > 0 {
		b.markAll()
		b.marks = append(b.marks, m)
	}
	b.entries = append(b.entries, e)
	return m.id
}

// mark describes entry i.
func (b *forming[E]) mark(i int) mark[E] {
	if len(b.marks) == 0 {
		return mark[E]{id: b.firstID + uint64(i), size: 1}
	}
	return b.marks[i]
}

// markAll gives each entry a mark.
func (b *forming[E]) markAll() {
	if len(b.marks) > 0 {
		return
	}
	marks := slices.Grow(b.marks, cap(b.entries))
	for i := range b.entries {
		marks = append(marks, b.mark(i))
	}
	b.marks = marks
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

// last returns the index of the last entry that is not a gap.
func (b *forming[E]) last() int {
	i := len(b.entries) - 1
	for b.mark(i).size == 0 {
		i--
	}
	return i
}

// remove takes out entry i. The caller updates the load.
func (b *forming[E]) remove(i int) {
	var zero E
	b.markAll()
	b.entries[i], b.marks[i] = zero, mark[E]{id: b.marks[i].id, deadline: b.marks[i].deadline}
	b.gaps++
	// Gaps at the end merge into the last, which stays to remember the highest id.
	for n := len(b.marks); n > 1 && b.marks[n-1].size == 0 && b.marks[n-2].size == 0; n-- {
		b.marks[n-2].id = b.marks[n-1].id
		b.entries, b.marks, b.gaps = b.entries[:n-1], b.marks[:n-1], b.gaps-1
	}
	if 2*int(b.gaps) > len(b.entries) {
		b.closeGaps(len(b.entries) - 1)
	}
}

// removeFirst takes out the first n entries, gaps included. The caller updates
// the load.
func (b *forming[E]) removeFirst(n int) {
	slide := len(b.entries) <= 8*n // cheap enough, and keeps the buffers whole
	b.sliced = b.sliced || !slide
	b.entries = dropFirst(b.entries, n, slide)
	if b.firstID += uint64(n); len(b.marks) > 0 {
		for i := range b.marks[:n] {
			if b.firstID = b.marks[i].id + 1; b.marks[i].size == 0 {
				b.gaps--
			}
		}
		b.marks = dropFirst(b.marks, n, slide)
	}
}

func dropFirst[V any](s []V, n int, slide bool) []V {
	if slide {
		return slices.Delete(s, 0, n)
	}
	clear(s[:n])
	return s[n:]
}

// remeasure finds the longest entry again, after some have left.
func (b *forming[E]) remeasure() {
	was := b.longest
	b.longest = 0
	for i := len(b.entries) - 1; i >= 0 && b.longest < was; i-- { // no gaps pile up at this end
		b.longest = max(b.longest, b.mark(i).size)
	}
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

// moveTo gives the entries to the empty out, in exchange for its buffer.
func (b *forming[E]) moveTo(out *Batch[E]) {
	next := b.nextID()
	if b.gaps > 0 {
		b.closeGaps(len(b.entries))
	}
	for i, m := range b.marks {
		out.describe(i, m)
	}
	clear(b.marks)
	out.Entries, b.entries = b.entries, out.Entries
	out.Size, out.Tasks = b.size, b.tasks
	b.firstID, b.marks = next, b.marks[:0]
}

// reset readies a batch that has nothing but gaps for reuse.
func (b *forming[E]) reset() {
	id, entries, marks := b.nextID(), Emptied(b.entries), Emptied(b.marks)
	if b.sliced {
		entries, marks = nil, nil
	}
	*b = forming[E]{}
	b.firstID, b.entries, b.marks = id, entries, marks
}

// Emptied returns a buffer ready for the next batch, or nil if it is too large
// for an idle worker or queue to keep.
func Emptied[E any](buf []E) []E {
	const maxKept = 256
	if cap(buf) > maxKept {
		return nil
	}
	clear(buf)
	return buf[:0]
}
