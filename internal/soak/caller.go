package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/batching/batching"
)

// A caller makes random calls one after another, and checks how each ends.
type caller struct {
	soak *soak
	rand *rand.Rand
	seen ledger
}

func (c *caller) run() {
	for n := c.soak.claim(); n > 0; n = c.soak.claim() {
		demand := 0
		for range n {
			r := &record{lane: c.soak.lanes[c.rand.IntN(numLanes)].Load()}
			c.call(r)
			demand += r.demand
		}
		c.soak.load.offered.Add(int64(demand))
	}
}

func (c *caller) oneIn(n int) bool { return c.rand.IntN(n) == 0 }

func (c *caller) call(r *record) {
	l := r.lane
	c.seen.calls++
	wait := l.waits && c.oneIn(4)
	ctx, release := c.newContext()
	defer release()
	if l.keyed {
		r.key = oneOf(c.rand, "a", "a", "b", "c")
	}
	if c.oneIn(16) {
		r.priority = oneOf(c.rand, -highest, highest)
		ctx = batching.WithPriority(ctx, r.priority)
	}
	switch {
	case l.queue != nil:
		c.schedule(ctx, r, wait)
	case c.oneIn(4):
		c.doMany(ctx, r, wait)
	default:
		c.do(ctx, r, wait)
	}
}

// newContext mostly returns one that soon ends. Were more callers patient, they
// would all be waiting, and offer no more than is served.
func (c *caller) newContext() (context.Context, func()) {
	life := time.Duration(c.rand.Int64N(int64(oneOf(c.rand, 20*time.Microsecond, time.Millisecond, 30*time.Millisecond))))
	switch {
	case c.oneIn(50):
		return context.Background(), func() {}
	case c.oneIn(2):
		return context.WithTimeout(context.Background(), life)
	default:
		ctx, cancel := context.WithCancel(context.Background())
		timer := time.AfterFunc(life, cancel)
		return ctx, func() {
			timer.Stop()
			cancel()
		}
	}
}

// newItem returns the item of a call with the given index. If it may be bad, its
// size is now and then one that must be refused.
func (c *caller) newItem(r *record, index int, mayBeBad bool) *item {
	l := r.lane
	it := &item{call: r, size: 1, unit: index, units: 1}
	if l.front != plainBatcher {
		it.size += c.rand.IntN(oneOf(c.rand, 1, 2, l.opts.MaxTaskSize))
		if mayBeBad && c.oneIn(200) {
			it.size = oneOf(c.rand, -1, unmeasurable, l.opts.MaxTaskSize+1)
			return it
		}
	}
	r.demand += it.size
	if l.queue != nil {
		it.units = it.size
	}
	if c.oneIn(8) {
		if it.batch = oneOf(c.rand, fails, panics, exits); l.batcher != nil && c.oneIn(2) {
			it.batch = oneOf(c.rand, miscounts, failsSome)
		}
	}
	if c.oneIn(5) {
		if it.split = oneOf(c.rand, fails, panics, miscounts); l.front == lazyQueue && c.oneIn(4) {
			it.split = exits // in an eager split, that would end the caller
		}
	}
	return it
}

func (c *caller) schedule(ctx context.Context, r *record, wait bool) {
	l := r.lane
	task := c.newItem(r, 0, true)
	var err error
	switch {
	case wait:
		err = l.queue.ScheduleWait(ctx, task)
	case r.priority != 0:
		err = l.queue.TrySchedule(ctx, task)
	default:
		err = l.queue.Schedule(task)
	}
	switch {
	case err == nil:
		c.seen.items[scheduled]++
		c.seen.taskUnits += int64(task.size)
		return
	case l.front == eagerQueue && task.got(err):
		c.seen.items[invalid]++
	default:
		c.ended(ctx, task, 1, wait, err)
	}
	r.refuse(&c.soak.faults, err)
}

func (c *caller) do(ctx context.Context, r *record, wait bool) {
	l := r.lane
	in := c.newItem(r, 0, true)
	do := l.batcher.TryDo
	if wait {
		do = l.batcher.Do
	}
	out, err := do(ctx, in)
	if _, whole := classify(in, err); whole {
		c.ended(ctx, in, 1, wait, err)
	} else {
		c.answered(in, out, err)
	}
}

func (c *caller) doMany(ctx context.Context, r *record, wait bool) {
	l := r.lane
	longest := 4
	if c.oneIn(10) {
		longest = maxUnits
	}
	in := make([]*item, 1+c.rand.IntN(longest))
	for i := range in {
		in[i] = c.newItem(r, i, false)
	}
	doMany := l.batcher.TryDoMany
	if wait {
		doMany = l.batcher.DoMany
	}
	out, err := doMany(ctx, in)

	perItem := &batching.BatchError{Errs: make([]error, len(out))}
	switch {
	case err != nil && !errors.As(err, &perItem):
		c.ended(ctx, in[0], len(in), wait, err)
	case len(out) != len(in) || len(perItem.Errs) != len(in):
		c.soak.faults.add("%v: %d results and %d errors for %d inputs", l, len(out), len(perItem.Errs), len(in))
	default:
		for i := range in {
			c.answered(in[i], out[i], perItem.Errs[i])
		}
	}
}

// answered checks that an item has the outcome that its callback gave it, or
// was dropped before that.
func (c *caller) answered(in, out *item, err error) {
	if o, _ := classify(in, err); in.call.mayDrop(o) {
		in.arrive(&c.soak.faults)
		c.seen.items[o]++
		return
	}
	if !in.got(err) || err == nil && out != in {
		c.soak.faults.add("%v: got %p, %v instead of %p, %v", in.call.lane, out, err, in, in.err)
	}
	if err == nil {
		c.seen.items[answered]++
	} else {
		c.seen.items[failed]++
	}
}

// ended checks that a call of n items had cause to end as a whole with err.
func (c *caller) ended(ctx context.Context, first *item, n int, wait bool, err error) {
	l := first.call.lane
	o, justified := classify(first, err)
	switch o {
	case full:
		justified = !wait
	case tooLarge:
		justified = first.size > l.opts.MaxTaskSize || n > 1 && !wait
	case invalid:
		justified = justified && first.size < 0
	case closed:
		justified = l.closing.Load()
	case aborted:
		justified = l.limited.Load() && l.batcher != nil
	case evicted, tooLate:
		justified = first.call.mayDrop(o)
	case cancelled:
		justified = errors.Is(err, ctx.Err())
	}
	if !justified {
		c.soak.faults.add("%v: a call of %d items, the first of size %d, got %v", l, n, first.size, err)
	}
	if o == tooLarge || o == closed {
		first.call.demand = 0
	}
	c.seen.items[o] += int64(n)
	switch {
	case o == cancelled || o == aborted:
		c.seen.unsure[o] += int64(n - 1)
	case l.batcher != nil:
		first.call.refuse(&c.soak.faults, err)
	}
}

// An ending is an error that ends a call as a whole.
type ending struct {
	err     error
	outcome outcome
}

var endings = []ending{
	{batching.ErrQueueFull, full},
	{context.DeadlineExceeded, cancelled},
	{context.Canceled, cancelled},
	{batching.ErrClosed, closed},
	{batching.ErrAborted, aborted},
	{batching.ErrTaskTooLarge, tooLarge},
	{batching.ErrInvalidSize, invalid},
	{batching.ErrEvicted, evicted},
	{batching.ErrTooLate, tooLate},
}

// classify returns the outcome, if err is one that ends the item's whole call.
func classify(it *item, err error) (outcome, bool) {
	for _, e := range endings {
		if errors.Is(err, e.err) {
			return e.outcome, true
		}
	}
	var panicked *batching.PanicError
	return invalid, it.size == unmeasurable && errors.As(err, &panicked)
}
