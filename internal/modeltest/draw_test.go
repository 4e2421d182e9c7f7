package modeltest

import (
	"iter"
	"slices"
	"time"

	"github.com/batching/batching"
)

// moves are the ways to draw a step. Each returns nil if it has none to offer.
var moves = []struct {
	weight int
	draw   func(*drawer, *model) step
}{
	{24, (*drawer).submit},
	{10, (*drawer).endBatch},
	{10, (*drawer).endSplit},
	{5, (*drawer).cancel},
	{5, (*drawer).advance},
	{3, (*drawer).addQueue},
	{2, (*drawer).shutdown},
	{2, (*drawer).setService},
	{2, (*drawer).reconfigure},
	{1, (*drawer).flush},
}

// Limits are small, so that a short script reaches them.
const (
	maxOpenQueues = 4
	tick          = time.Millisecond
)

// A drawer decodes a script. Any bytes will do.
type drawer struct {
	script []byte
	read   int   // bytes so far; winding down reads the script over again
	deck   []int // indexes in moves, each as often as it is likely
	calls  int
}

// newDrawer gives each script its own mix of moves, so that in some the queues
// stay full and in others the workers stay idle.
func newDrawer(script []byte) *drawer {
	d := &drawer{script: script}
	for i, move := range moves {
		d.deck = append(d.deck, slices.Repeat([]int{i}, move.weight*oneOf(d, 1, 2, 4))...)
	}
	return d
}

// between returns a number from lo to hi.
func (d *drawer) between(lo, hi int) int {
	if len(d.script) == 0 {
		return lo
	}
	n := 0
	for span := 1; span <= hi-lo; span <<= 8 {
		n = n<<8 | int(d.script[d.read%len(d.script)])
		d.read++
	}
	return lo + n%(hi-lo+1)
}

func (d *drawer) oneIn(n int) bool { return d.between(1, n) == n }

func oneOf[T any](d *drawer, choices ...T) T { return choices[d.between(0, len(choices)-1)] }

func (d *drawer) nextCall() int {
	d.calls++
	return d.calls
}

// steps yields the script's steps, and then those that close every queue and let
// every callback end. Each must be applied to m before the next is drawn.
func (d *drawer) steps(m *model) iter.Seq[step] {
	return func(yield func(step) bool) {
		for d.read < len(d.script) {
			draw := moves[oneOf(d, d.deck...)].draw
			if len(m.openQueues()) == 0 && d.oneIn(2) {
				draw = (*drawer).addQueue
			}
			if st := draw(d, m); st != nil && !yield(st) {
				return
			}
		}
		for st := d.windDown(m); st != nil; st = d.windDown(m) {
			if !yield(st) {
				return
			}
		}
	}
}

// windDown leaves the pool open, since it must hold nothing without its queues.
func (d *drawer) windDown(m *model) step {
	if open := m.openQueues(); len(open) > 0 {
		return shutdown{Call: d.nextCall(), Queue: open[0].id}
	}
	if len(m.splits) > 0 && (len(m.inCallback()) == 0 || d.oneIn(2)) {
		return d.endSplit(m)
	}
	if len(m.inCallback()) == 0 {
		return enableOne(m)
	}
	return d.endBatch(m)
}

// queue prefers one that is open. It returns nil if there has been none.
func (d *drawer) queue(m *model) *queue {
	choices := m.openQueues()
	if len(choices) == 0 || d.oneIn(12) {
		choices = m.queues
	}
	if len(choices) == 0 {
		return nil
	}
	return oneOf(d, choices...)
}

func (d *drawer) submit(m *model) step {
	q := d.queue(m)
	if q == nil {
		return nil
	}
	st := submit{Call: d.nextCall(), Queue: q.id}
	if q.Front.isBatcher() {
		st.Method = oneOf(d, do, do, tryDo, doMany, doMany, tryDoMany)
	} else {
		st.Method = oneOf(d, schedule, trySchedule, scheduleWait, scheduleWait)
	}
	if q.Prioritized && st.Method != schedule {
		st.Priority = oneOf[batching.Priority](d, -1, 0, 0, 1, 2)
	}
	n := 1
	if st.Method.many() {
		n = d.between(0, oneOf(d, 3, 6, 14))
	}
	for range n {
		st.Sizes = append(st.Sizes, d.size(q))
		if q.Keyed {
			st.Keys = append(st.Keys, oneOf(d, 0, 0, 0, 1, 1, 2))
		}
	}
	if st.Method != schedule && d.oneIn(12) {
		st.Nested = len(m.inCallback()) > 0 && d.oneIn(2)
		st.Expired = !st.Nested
	}
	return st
}

func (d *drawer) size(q *queue) int {
	if q.Front == plainBatcher {
		return 1
	}
	switch n := d.between(0, 31); {
	case n < 8:
		return 1
	case n < 20:
		return 1 + n%min(q.maxBatchSize(), 6)
	case n < 30:
		return d.between(1, q.maxTaskSize())
	default:
		return oneOf(d, 0, -1, unmeasurable, q.maxTaskSize()+1)
	}
}

func (d *drawer) shutdown(m *model) step {
	q := d.queue(m)
	if q == nil {
		return nil
	}
	if len(m.splits) > 0 && !d.oneIn(4) { // rare otherwise, and delicate
		q = oneOf(d, m.splits...).call.queue
	}
	st := shutdown{Call: d.nextCall(), Queue: q.id, Limited: !d.oneIn(3)}
	if d.read > len(d.script)*2/3 && d.oneIn(3) { // little can happen afterwards
		st.Queue = wholePool
	}
	return st
}

func (d *drawer) cancel(m *model) step {
	var pending []int
	for _, c := range m.calls {
		pending = append(pending, c.Call)
	}
	for _, c := range m.closers {
		pending = append(pending, c.Call, c.Call)
	}
	switch {
	case d.calls == 0:
		return nil
	case len(pending) == 0 || d.oneIn(8):
		return cancel{max(1, d.calls-d.between(0, 7))}
	default:
		return cancel{oneOf(d, pending...)}
	}
}

func (d *drawer) advance(*model) step {
	return advance{oneOf(d, tick, tick, 2*tick, 5*tick, tick-1, 1)}
}

func (d *drawer) endBatch(m *model) step {
	batches := m.inCallback()
	if len(batches) == 0 {
		return nil
	}
	b := oneOf(d, batches...)
	st := endBatch{First: b.given()[0], How: succeeds}
	switch {
	case b.queue.Options.IsolateFailures && d.oneIn(2):
		st.How = fails
	case !d.oneIn(3):
	case b.queue.Front.isBatcher():
		st.How = oneOf(d, fails, panics, exits, miscounts, failsSome, failsSome, failsNone, misreports)
	default:
		st.How = oneOf(d, fails, panics, exits)
	}
	return st
}

func (d *drawer) endSplit(m *model) step {
	if len(m.splits) == 0 {
		return nil
	}
	s := oneOf(d, m.splits...)
	st := endSplit{Task: s.task, How: succeeds}
	if d.oneIn(3) && !racesForDevices(m, s) {
		st.How = oneOf(d, fails, panics, exits, miscounts, missizes)
	}
	return st
}
