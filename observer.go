package batching

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/batching/batching/internal/core"
)

// An Observer hears what a pool does, for metrics, traces or logs. Any function may
// be nil. None runs under a lock or on a worker, and one that panics is logged the
// first time and otherwise ignored. The batches of WarmUp are not reported.
//
// The modules contrib/prometheus and contrib/otel are ready-made observers.
type Observer struct {
	// Batch hears of each batch about a millisecond after it has finished, or sooner.
	//
	// It and Closed run one at a time, in order, on a goroutine of their own. If they
	// fall 32,768 batches and callers behind, further batches are left out and counted
	// in [Snapshot].Dropped: the pool never waits for them.
	Batch func(BatchEvent)

	// Closed hears that the last queue of a name has drained, if Batch has heard of
	// that name. It is never left out, so what is kept by name can be freed here.
	Closed func(queue string)

	// Trace runs at the start of each call of a [Batcher], on the caller's goroutine,
	// so a slow one delays that call. For a call that is not to be traced it returns
	// nil. Otherwise it returns a new context with the values to keep, such as a span's
	// identity, since the caller's own may be reused once the call has returned.
	//
	// That context comes back in a [Caller]. A [BatchFunc] finds the values of its
	// first traced caller in its own context, so that the model's spans join a trace.
	Trace func(ctx context.Context) context.Context

	// Unserved hears, on the caller's goroutine, of a traced call that ends with none
	// of its items in a batch. It does not hear of [ErrClosed], after which a
	// [Swappable] goes on to the next version.
	Unserved func(UnservedEvent)
}

// A BatchEvent describes a batch that has finished.
type BatchEvent struct {
	BatchInfo
	Start   time.Time     // when a worker took it
	Run     time.Duration // from then until the worker was free again
	Err     error         // what failed the batch as a whole, before any retry
	Callers []Caller      // those that this observer traces; not to be changed
}

// An UnservedEvent describes a traced call that was refused, evicted, too late or
// given up before it reached a batch.
type UnservedEvent struct {
	Caller
	Queue string
	End   time.Time
	Err   error // what the call returned
}

// A Caller is a traced call of a [Batcher].
type Caller struct {
	Context context.Context // with the values that Observer.Trace kept
	Wait    time.Duration   // from the start of the call to that of the batch, or to its own end
}

// An Observation is an [Observer] at work on a pool. Its methods are safe for
// concurrent use.
type Observation struct {
	pool      *Pool
	observer  Observer
	dropped   atomic.Int64
	hasFailed atomic.Bool

	// Guarded by pool.mu.
	families   map[string]*family // by name; nil once stopped
	deviceTime map[*core.Device]time.Duration
	feed       feed
}

// Observe adds an observer to the pool, for its present queues and later ones.
// Meanwhile, profiles show each batch under the label "batching.queue".
//
// A pool may have any number of observers, but it is an error if two have Trace.
func (p *Pool) Observe(observer Observer) (*Observation, error) {
	o := &Observation{
		pool: p, observer: observer,
		families: map[string]*family{}, deviceTime: map[*core.Device]time.Duration{},
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if observer.Trace != nil && !p.tracer.CompareAndSwap(nil, o) {
		return nil, errors.New("batching: Observer.Trace is set, but the pool already has an observer that traces")
	}
	for _, s := range p.stations {
		o.openedLocked(s)
	}
	p.observations = append(p.observations, o)
	return o, nil
}

// Stop removes the observer from the pool, and waits up to a second for it to hear
// of the batches that have finished. Closing a pool, or its last queue, waits in the
// same way, so there is no need to call Stop as well.
func (o *Observation) Stop() {
	p := o.pool
	p.mu.Lock()
	p.tracer.CompareAndSwap(o, nil)
	p.observations = slices.DeleteFunc(p.observations, func(other *Observation) bool { return other == o })
	o.families = nil
	p.mu.Unlock()
	awaitFeeds(context.Background(), o)
}

// finishedLocked takes note of the batch that w is handing in.
func (o *Observation) finishedLocked(w *worker, took time.Duration) {
	ctx := w.ctx
	if ctx.device != nil {
		o.deviceTime[ctx.device] += took
	}
	if o.observer.Batch == nil {
		return
	}
	n := notice{started: w.started}
	n.BatchInfo, n.Run = ctx.info(&ctx.extent), took
	var traced []*tracedCall
	if traced, n.Err = w.job.account(); len(traced) > 0 && o.observer.Trace != nil {
		n.Callers = make([]Caller, 0, len(traced))
		for _, call := range traced {
			if call.tracer == o { // and not one that has been stopped since
				n.Callers = append(n.Callers, call.until(w.started))
			}
		}
	}
	if o.postLocked(&n) {
		o.families[n.Queue].announced = true
	}
}

// call runs one of the observer's functions.
func (o *Observation) call(queue string, f func()) {
	returned := false
	defer o.catch(queue, &returned)
	f()
	returned = true
}

// catch is deferred around one of the observer's functions.
func (o *Observation) catch(queue string, returned *bool) {
	if *returned {
		return
	}
	if recovered := recover(); !o.hasFailed.Swap(true) {
		o.pool.log("batching: an Observer failed; its further failures are not logged", queue, newPanicError(recovered))
	}
}
