package batching

import (
	"context"
	"runtime/pprof"
	"runtime/trace"
	"slices"
	"sync/atomic"
	"time"

	"github.com/batching/batching/internal/core"
)

// A tracedCall is what the pool keeps of a call that Observer.Trace has chosen.
type tracedCall struct {
	tracer  *Observation
	values  context.Context
	arrived core.Time
	fate    atomic.Uint32 // 0 until a batch that is sure to run, or the call's end, decides it
}

// The fates of a tracedCall.
const (
	served = 1 + iota
	unserved
)

// meets gives the call the fate unless it has one, and reports whether it has that.
func (c *tracedCall) meets(fate uint32) bool {
	return c.fate.CompareAndSwap(0, fate) || c.fate.Load() == fate
}

// trace begins a call, and returns nil if it is not traced.
func (s *station) trace(ctx context.Context) *tracedCall {
	if o := s.pool.tracer.Load(); o != nil {
		return o.beginCall(ctx, s.name)
	}
	return nil
}

func (o *Observation) beginCall(ctx context.Context, queue string) *tracedCall {
	returned := false
	defer o.catch(queue, &returned)
	values := o.observer.Trace(ctx)
	if returned = true; values == nil {
		return nil
	}
	return &tracedCall{tracer: o, values: context.WithoutCancel(values), arrived: o.pool.alarm.now()}
}

// end follows a call that has returned *err.
func (c *tracedCall) end(queue string, err *error) {
	o := c.tracer
	if *err == nil || *err == ErrClosed { //nolint:errorlint // as in succession.successor
		return
	}
	if o.observer.Unserved == nil || o.pool.tracer.Load() != o || !c.meets(unserved) {
		return
	}
	now := o.pool.alarm.now()
	e := UnservedEvent{c.until(now), queue, o.pool.alarm.wallOrigin().Add(time.Duration(now)), *err}
	o.call(queue, func() { o.observer.Unserved(e) })
}

// serve is for a batch that is about to run. It returns those of the gathered calls
// that have not ended unserved meanwhile, and gives c the values of the first.
func (c *batchContext) serve(calls []*tracedCall) []*tracedCall {
	calls = slices.DeleteFunc(calls, func(call *tracedCall) bool { return !call.meets(served) })
	if len(calls) > 0 {
		c.setValues(layeredValues{c.values(), calls[0].values})
	}
	return calls
}

func (c *tracedCall) until(t core.Time) Caller { return Caller{c.values, t.Sub(c.arrived)} }

// layeredValues has the values of one context, and beneath them those of another.
type layeredValues struct {
	context.Context
	beneath context.Context
}

func (c layeredValues) Value(key any) any {
	if v := c.Context.Value(key); v != nil {
		return v
	}
	return c.beneath.Value(key)
}

// labelLocked gives a batch of an observed pool the profile labels of its queue.
func (o *Observation) labelLocked(c *batchContext) {
	if f := o.families[c.station.name]; f != nil {
		c.inner.Store(&f.labels)
	}
}

// runVisibly runs the batch under its queue's profile labels, and as a task of
// runtime/trace if that is on.
func (w *worker) runVisibly() {
	c := w.ctx
	pprof.SetGoroutineLabels(c.values())
	defer pprof.SetGoroutineLabels(w.pool.labels)
	if trace.IsEnabled() && c.items == 0 { // after runtime.Goexit, the task has ended
		ctx, task := trace.NewTask(c.values(), "batching.batch")
		c.setValues(ctx)
		defer task.End()
		defer trace.StartRegion(ctx, "batching.batch "+c.station.name).End()
		defer func() { trace.Logf(ctx, "batching.batch", "%+v", c.info(&c.extent)) }()
	}
	w.job.run()
}
