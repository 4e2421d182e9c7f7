package pipeline

import "time"

// Parking a goroutine for a batcher, and waking it, costs more than the batch of a
// small chunk. So where a batcher takes the rows at once, no goroutine waits for
// them, and the worker that has answered them submits the next stages itself.
//
// Whatever can block or calls a user's function is left to the crew: that includes
// waiting for room, and dealing with a failure.

// The events of a task that is submitted. They come in any order.
const (
	submitted = 1 << iota // task.call is set
	succeeded             // the batcher has answered every row
	troubled              // it has failed some, or the run has halted
)

// submit gives a ready task to its batcher, and reports whether it could. If so, the
// task is no longer the caller's.
func (t *task) submit(clock time.Duration) bool {
	submit := t.step.def.submit
	if submit == nil || !t.chunk.submits || !t.begin(clock) || t.errs != nil {
		return false
	}
	if t.call = submit(t); t.call == nil {
		return false
	}
	t.note(submitted)
	return true
}

// Over implements async.Listener.
func (t *task) Over(ok bool) {
	if ok {
		t.note(succeeded)
	} else {
		t.note(troubled)
	}
}

// note records an event. Whoever first finds the task submitted, and with nothing
// more to wait for, goes on with it.
func (t *task) note(event uint32) {
	due := func(events uint32) bool { return events&submitted != 0 && events != submitted }
	before := t.events.Or(event)
	switch events := before | event; {
	case due(before) || !due(events):
	case events&troubled != 0 || t.leadsToCrew():
		t.chunk.crew.assign(t)
	default:
		if next := t.chunk.finish(t, t.compute()); next != nil {
			next.chunk.crew.assign(next)
		}
	}
}

// leadsToCrew reports whether finishing t looks set to wake a goroutine anyway. That
// one then collects the answer: a batcher without a timeout holds its next batch
// until the callers that it has answered are running, so that they can join it.
func (t *task) leadsToCrew() bool {
	for _, at := range t.step.wakes {
		if w := &t.chunk.tasks[at]; w.step.def.submit != nil || w.arrived.Load() < w.step.waits-1 {
			return false
		}
	}
	return true
}
