package batching

import (
	"context"
	"errors"
	"fmt"

	"github.com/batching/batching/internal/core"
)

// A callJob runs one batch of a [Batcher]: it gathers the inputs from the calls,
// calls the function, and scatters the results.
type callJob[In, Out any] struct {
	batcher *Batcher[In, Out]
	ctx     *batchContext
	taken   core.Batch[span[In, Out]] // a span that gather dropped is empty

	attached  int // calls that gather found still waiting
	gathered  bool
	scattered bool

	out  []Out
	errs []error // by item; or
	err  error   // for all items
}

func (b *Batcher[In, Out]) takeLocked(spare job, now core.Time) (job, *batchContext) {
	j, ok := spare.(*callJob[In, Out])
	if !ok {
		j = new(callJob[In, Out])
	}
	if b.spans.Take(now, &j.taken) {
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

func (j *callJob[In, Out]) reset() {
	*j = callJob[In, Out]{taken: core.Batch[span[In, Out]]{Entries: emptied(j.taken.Entries)}}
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
		j.ctx.begin(len(in), j.taken.Size, j.taken.Reason, j.taken.Wait)
		guard(&j.err, func() error { return j.invoke(in) })
	}
	if j.scattered {
		return
	}
	j.scattered = true
	j.ctx.end(finished)
	if heard := j.scatter(); !heard && j.err != nil {
		b.logUnheard(j.err)
	}
}

// gather copies out the inputs of the callers who still want them.
func (j *callJob[In, Out]) gather() []In {
	spans := j.taken.Entries
	// A loop without locks lets the processor fetch the calls all at once.
	for i := range spans {
		if s := &spans[i]; isClosed(s.call.done) {
			j.drop(s)
		}
	}
	in := make([]In, 0, j.taken.Tasks)
	for i := range spans {
		s := &spans[i]
		c := s.call
		c.mu.Lock()
		if c.over {
			j.drop(s)
		} else if s.lo < s.hi {
			if !c.attachedLocked(j.ctx) {
				c.attachLocked(j.ctx)
				j.attached++
			}
			in = append(in, c.in[s.lo:s.hi]...)
		}
		c.mu.Unlock()
	}
	return in
}

// drop empties a span.
func (j *callJob[In, Out]) drop(s *span[In, Out]) {
	size := s.hi - s.lo
	if size > 0 && s.call.sizes != nil {
		size = s.call.sizes[s.lo]
	}
	j.taken.Size -= size
	s.hi = s.lo
}

// invoke calls the function and checks what it returns. The error is for all
// items.
func (j *callJob[In, Out]) invoke(in []In) error {
	out, err := j.batcher.fn(j.ctx, in)
	if err != nil {
		var perItem *BatchError
		switch {
		case !errors.As(err, &perItem):
			return err
		case perItem == nil: // a nil pointer in a non-nil error
		case len(perItem.Errs) != len(in):
			return fmt.Errorf("batching: BatchFunc returned a BatchError with %d entries for %d inputs: %s",
				len(perItem.Errs), len(in), err.Error())
		default:
			j.errs = perItem.Errs
		}
	}
	switch {
	case len(out) == len(in):
		j.out = out
		return nil
	case j.errs != nil:
		return fmt.Errorf("batching: BatchFunc returned %d results for %d inputs, with: %s", len(out), len(in), err.Error())
	default:
		return fmt.Errorf("batching: BatchFunc returned %d results for %d inputs", len(out), len(in))
	}
}

// scatter gives the results to the callers, and reports whether any was left.
func (j *callJob[In, Out]) scatter() (heard bool) {
	b := j.batcher
	if b.lingers {
		b.answered.Add(int64(j.attached))
	}
	at, woken := 0, 0
	for _, s := range j.taken.Entries {
		if s.lo == s.hi {
			continue
		}
		c := s.call
		c.mu.Lock()
		complete := false
		if !c.over {
			heard = true
			complete = j.answerLocked(s, at)
		}
		c.mu.Unlock()
		if complete {
			c.wake <- struct{}{}
			woken++
		}
		at += s.hi - s.lo
	}
	if b.lingers && woken < j.attached {
		b.resumed(j.attached - woken)
	}
	return heard
}

// answerLocked gives a span the results from index at on, and reports whether
// that completes its call.
func (j *callJob[In, Out]) answerLocked(s span[In, Out], at int) bool {
	c := s.call
	c.detachLocked(j.ctx)
	if j.err == nil && j.errs == nil {
		copy(c.out[s.lo:s.hi], j.out[at:])
	} else {
		j.answerWithErrorsLocked(s, at)
	}
	c.unanswered -= s.hi - s.lo
	c.over = c.unanswered == 0
	return c.over
}

func (j *callJob[In, Out]) answerWithErrorsLocked(s span[In, Out], at int) {
	c, failures := s.call, 0
	for i := s.lo; i < s.hi; i, at = i+1, at+1 {
		err := j.err
		if err == nil {
			err = j.errs[at]
		}
		if err == nil {
			c.out[i] = j.out[at]
			continue
		}
		if c.errs == nil {
			c.errs = make([]error, len(c.in))
		}
		c.errs[i] = err
		failures++
	}
	j.batcher.count(failed, failures)
}

// logUnheard logs the error of a batch whose callers have all left, unless their
// leaving caused it.
func (b *Batcher[In, Out]) logUnheard(err error) {
	if !errors.Is(err, context.Canceled) {
		b.log("batching: BatchFunc failed after its callers left", err)
	}
}
