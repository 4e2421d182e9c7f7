package batching

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/batching/batching/internal/core"
)

// A callJob runs one batch of a [Batcher]: it gathers the inputs from the calls,
// calls the function, and scatters the results.
type callJob[In, Out any] struct {
	batchContext
	batcher *Batcher[In, Out]
	taken   core.Batch[span[In, Out]] // a span that gather dropped is empty

	attached  int          // calls that gather found still waiting
	callers   atomic.Int64 // those that have not left since; see addCallers
	gathered  bool
	scattered bool

	out  []Out
	errs []error // by item; or
	err  error   // for all items
}

func (b *Batcher[In, Out]) takeLocked(now core.Time) job {
	j := &callJob[In, Out]{batcher: b}
	if !b.spans.Take(now, &j.taken) {
		return nil
	}
	return j
}

func (b *Batcher[In, Out]) abortLocked() {
	for _, s := range b.spans.Discard() {
		s.call.dismiss(ErrAborted, nil)
	}
}

// abort reaches the calls that are attached so far. run calls it again for the
// rest.
func (j *callJob[In, Out]) abort() {
	for i := range j.taken.Entries {
		j.taken.Entries[i].call.dismiss(ErrAborted, j)
	}
	j.end(cancelled)
}

// addCallers cancels the batch when the number of callers comes to 0. That is
// negative if some leave before gather has added them all.
func (j *callJob[In, Out]) addCallers(n int) (left bool) {
	left = j.callers.Add(int64(n)) == 0
	if left {
		j.end(cancelled)
	}
	return left
}

func (j *callJob[In, Out]) run() {
	b := j.batcher
	if !j.gathered {
		j.gathered = true
		in, size := j.gather()
		if j.addCallers(j.attached) || b.aborted.Load() {
			j.abort()
			return
		}
		j.begin(len(in), size, j.taken.Reason, j.taken.Wait)
		guard(&j.err, func() error { return j.invoke(in) })
	}
	if j.scattered {
		return
	}
	j.scattered = true
	j.end(finished)
	if heard := j.scatter(); !heard && j.err != nil {
		b.logUnheard(j.err)
	}
}

// gather copies out the inputs of the callers who still want them.
func (j *callJob[In, Out]) gather() (in []In, size int) {
	in, size = make([]In, 0, j.taken.Tasks), j.taken.Size
	for i := range j.taken.Entries {
		s := &j.taken.Entries[i]
		c := s.call
		c.mu.Lock()
		switch {
		case c.over || isClosed(c.done):
			if c.sizes == nil {
				size -= s.hi - s.lo
			} else {
				size -= c.sizes[s.lo]
			}
			s.hi = s.lo
		case !slices.Contains(c.jobs, j):
			c.jobs = append(c.jobs, j)
			j.attached++
			fallthrough
		default:
			in = append(in, c.in[s.lo:s.hi]...)
		}
		c.mu.Unlock()
	}
	return in, size
}

// invoke calls the function and checks what it returns. The error is for all
// items.
func (j *callJob[In, Out]) invoke(in []In) error {
	out, err := j.batcher.fn(&j.batchContext, in)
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
	if len(out) != len(in) {
		return fmt.Errorf("batching: BatchFunc returned %d results for %d inputs", len(out), len(in))
	}
	j.out = out
	return nil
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
	if i := slices.Index(c.jobs, j); i >= 0 {
		c.jobs = slices.Delete(c.jobs, i, i+1)
	}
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
