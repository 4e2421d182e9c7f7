package batching

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/batching/batching/internal/core"
)

// A callJob runs one batch of a [Batcher]: it gathers the inputs from the calls,
// calls the function, and scatters the results.
type callJob[In, Out any] struct {
	batcher *Batcher[In, Out]
	ctx     *batchContext
	taken   core.Batch[span[In, Out]] // a span that gather dropped is empty; Sizes is then by item

	attached  int           // calls that gather found still waiting
	traced    []*tracedCall // of those
	gathered  bool
	scattered bool

	outcome outcome[Out]
	err     error // for all items, instead of the outcome

	// With IsolateFailures.
	in     []In // a copy, since the function may change its own
	halves *bisection
}

// An outcome is what a BatchFunc has returned for each item.
type outcome[Out any] struct {
	out  []Out
	errs []error // nil if none failed
}

func (b *Batcher[In, Out]) takeLocked(spare job, o core.Offer) (job, *batchContext) {
	j, ok := spare.(*callJob[In, Out])
	if !ok {
		j = new(callJob[In, Out])
	}
	if b.spans.Take(o, &j.taken) {
		j.batcher, j.ctx = b, &batchContext{station: &b.station}
	}
	return j, j.ctx
}

func (b *Batcher[In, Out]) abortLocked() {
	for _, s := range b.spans.Discard() {
		s.call.dismiss(ErrAborted, nil)
	}
}

// dismissCallers reaches the calls that are attached so far. run calls it again
// for the rest.
func (j *callJob[In, Out]) dismissCallers() {
	for i := range j.taken.Entries {
		j.taken.Entries[i].call.dismiss(ErrAborted, j.ctx)
	}
}

func (j *callJob[In, Out]) succeeded() bool { return j.err == nil && j.halves == nil }

func (j *callJob[In, Out]) account() ([]*tracedCall, error) { return j.traced, j.err }

func (j *callJob[In, Out]) late(now core.Time) (n int) {
	for i, deadline := range j.taken.Deadlines {
		if s := &j.taken.Entries[i]; deadline < now {
			n += s.hi - s.lo
		}
	}
	return n
}

func (j *callJob[In, Out]) reset() {
	deadlines := j.taken.Deadlines[:0]
	entries, sizes, in := core.Emptied(j.taken.Entries), core.Emptied(j.taken.Sizes), core.Emptied(j.in)
	*j = callJob[In, Out]{}
	j.taken.Entries, j.taken.Sizes, j.taken.Deadlines, j.in = entries, sizes, deadlines, in
}

func (j *callJob[In, Out]) run() {
	b := j.batcher
	if !j.gathered {
		j.gathered = true
		in := j.gather()
		if j.ctx.addCallers(j.attached) || b.aborted.Load() {
			j.dismissCallers()
			return
		}
		if len(j.traced) > 0 {
			j.traced = j.ctx.serve(j.traced)
		}
		if b.isolates {
			j.in = append(j.in, in...)
		}
		j.ctx.begin(len(in), j.taken.Size, j.taken.Sizes, j.taken.Reason, j.taken.Wait)
		guard(&j.err, func() (err error) {
			j.outcome, err = b.invoke(j.ctx, in, j.ctx.paddedItems)
			return err
		})
	}
	if j.scattered {
		return
	}
	if b.isolates && !j.succeeded() {
		j.isolate()
	}
	j.scattered = true
	j.ctx.end(finished)
	if heard := j.scatter(); !heard && j.err != nil && !errors.Is(j.err, context.Canceled) {
		b.log("batching: BatchFunc failed after its callers left", j.err)
	}
}

// gather copies out the inputs of the callers who still want them.
func (j *callJob[In, Out]) gather() []In {
	b := &j.taken
	// A loop without locks lets the processor fetch the calls all at once.
	for i := range b.Entries {
		if s := &b.Entries[i]; isClosed(s.call.done) {
			s.hi = s.lo
		}
	}
	var in []In
	if len(b.Entries) > 1 || b.Tasks == 1 { // for one long span, append spares the clearing
		in = make([]In, 0, b.Tasks)
	}
	for i := range b.Entries {
		s := &b.Entries[i]
		c := s.call
		c.mu.Lock()
		if c.over {
			s.hi = s.lo
		} else if s.lo < s.hi {
			if !c.attachedLocked(j.ctx) {
				c.attachLocked(j.ctx)
				j.attached++
				if c.trace != nil {
					j.traced = append(j.traced, c.trace)
				}
			}
			in = append(in, c.in[s.lo:s.hi]...)
		}
		c.mu.Unlock()
	}

	if j.batcher.item.size == nil || len(b.Sizes) == 0 {
		b.Size, b.Sizes = len(in), b.Sizes[:0]
	} else if len(in) < b.Tasks {
		sizes := b.Sizes[:0]
		for i, size := range b.Sizes {
			if s := &b.Entries[i]; s.lo < s.hi {
				sizes = append(sizes, size)
			} else {
				b.Size -= size
			}
		}
		b.Sizes = sizes
	}
	return in
}

// invoke pads in to n items, calls the function and checks what it returns. The
// error is for all items.
func (b *Batcher[In, Out]) invoke(ctx context.Context, in []In, n int) (o outcome[Out], err error) {
	items := len(in)
	for in = slices.Grow(in, n-items); len(in) < n; {
		in = append(in, in[0])
	}
	out, err := b.fn(ctx, in)
	if err != nil {
		switch perItem, ok := errors.AsType[*BatchError](err); {
		case !ok:
			return o, err
		case perItem == nil: // a nil pointer in a non-nil error
		case len(perItem.Errs) != n:
			return o, fmt.Errorf("batching: BatchFunc returned a BatchError with %d entries for %d inputs: %s",
				len(perItem.Errs), n, err.Error())
		default:
			o.errs = perItem.Errs[:items]
		}
	}
	switch {
	case len(out) == n:
		o.out = out[:items]
		return o, nil
	case o.errs != nil:
		return o, fmt.Errorf("batching: BatchFunc returned %d results for %d inputs, with: %s", len(out), n, err.Error())
	default:
		return o, fmt.Errorf("batching: BatchFunc returned %d results for %d inputs", len(out), n)
	}
}

// isolate replaces the error of the whole batch with the outcomes of its parts.
func (j *callJob[In, Out]) isolate() {
	all := &j.outcome
	if n := len(j.in); j.halves == nil {
		j.halves, *all = newBisection(n, j.err), outcome[Out]{make([]Out, n), make([]error, n)}
	}
	j.halves.run(j.ctx, j.taken.Sizes, func(ctx context.Context, p part, e *extent) error {
		o, err := j.batcher.invoke(ctx, slices.Clone(j.in[p.lo:p.hi]), e.paddedItems)
		if err == nil {
			copy(all.out[p.lo:], o.out)
			copy(all.errs[p.lo:], o.errs)
		}
		return err
	})
	for i, err := range j.halves.errs {
		if err != nil {
			all.errs[i] = err
		}
	}
}

// scatter gives the results to the callers, and reports whether any was left.
func (j *callJob[In, Out]) scatter() (heard bool) {
	b := j.batcher
	lingers := b.lingers.Load()
	if lingers {
		b.answered.Add(int64(j.attached))
	}
	at, woken := 0, 0
	for _, s := range j.taken.Entries {
		if s.lo == s.hi {
			continue
		}
		c := s.call
		c.mu.Lock()
		if !c.over {
			heard = true
			j.answerLocked(s, at)
		}
		if c.settle(s.hi-s.lo, lingers) {
			woken++
		}
		at += s.hi - s.lo
	}
	if lingers && woken < j.attached {
		b.resumed(j.attached - woken)
	}
	return heard
}

// answerLocked gives a span the results from index at on.
func (j *callJob[In, Out]) answerLocked(s span[In, Out], at int) {
	c, o := s.call, &j.outcome
	c.detachLocked(j.ctx)
	if j.err == nil && o.errs == nil {
		copy(c.out[s.lo:s.hi], o.out[at:])
		return
	}
	failures := 0
	for i := s.lo; i < s.hi; i, at = i+1, at+1 {
		err := j.err
		if err == nil || j.halves != nil {
			err = o.errs[at]
		}
		if err == nil {
			c.out[i] = o.out[at]
		} else {
			c.failLocked(i, err)
			failures++
		}
	}
	j.batcher.count(failed, failures)
}
