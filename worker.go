package batching

import (
	"runtime/pprof"
	"runtime/trace"

	"github.com/batching/batching/internal/core"
)

// A job is the typed state of a batch on a worker. A worker keeps its last job,
// and uses it again, buffers and all, if the next batch is of the same type.
type job interface {
	// run calls the user's functions and reports the outcome. If one of them ends
	// the goroutine, run is called again on another, and goes on from there.
	run()

	// dismissCallers is called under pool.mu when Shutdown gives up, at any time
	// before, during or after run.
	dismissCallers()

	// succeeded reports, after run, whether the callback did at the first try.
	succeeded() bool

	// account returns, after run, the traced callers and the error of the first try.
	account() ([]*tracedCall, error)

	// late returns how many of the items that ran have a deadline before now.
	late(now core.Time) int

	// reset lets go of the finished batch. It is called under pool.mu.
	reset()
}

// A worker runs one batch at a time. Its fields are written under pool.mu.
type worker struct {
	pool    *Pool
	job     job
	ctx     *batchContext // of the running batch, or nil
	run     core.Run
	started core.Time
	index   int // in station.running
}

func (w *worker) work() {
	pprof.SetGoroutineLabels(w.pool.labels)
	stopped := false
	defer func() {
		if !stopped { // user code called runtime.Goexit
			go w.work()
		}
	}()
	for ok := w.ctx != nil || w.exchange(); ok; ok = w.exchange() {
		if w.ctx.inner.Load() == nil && !trace.IsEnabled() {
			w.job.run()
		} else {
			w.runVisibly()
		}
	}
	stopped = true
}

// exchange hands in the finished batch, if any, and waits for the next. It
// returns false when the worker is to stop.
func (w *worker) exchange() bool {
	p := w.pool
	p.mu.Lock()
	defer p.unlock()
	now := p.readClockLocked()
	if w.ctx != nil {
		w.finishLocked(now)
	}
	for {
		p.expireLocked(now)
		if p.rankLocked() {
			now = p.readClockLocked()
			p.expireLocked(now)
		}
		if s, device := p.nextLocked(); s != nil {
			if w.takeLocked(s, device, now) {
				return true
			}
			continue
		}
		if len(p.stations) == 0 {
			if p.workers--; p.workers == 0 {
				p.settled.Broadcast()
			}
			return false
		}
		if p.sched.HasUnranked() && !p.ranker.busy {
			continue
		}
		p.alarm.ringBy(p.sched.WakeAt())
		p.idle++
		p.wake.Wait()
		p.idle--
		p.waking = false
		now = p.readClockLocked()
	}
}

// hasWorkLocked reports whether a free worker has anything to do.
func (p *Pool) hasWorkLocked() bool {
	if p.sched.HasUnranked() {
		return !p.ranker.busy
	}
	s, _ := p.nextLocked()
	return s != nil
}

// nextLocked returns the queue from which a free worker should take a batch, and
// where that runs.
func (p *Pool) nextLocked() (*station, *core.Device) {
	if p.ranker.busy {
		return nil, nil
	}
	seat, device := p.sched.Next()
	if seat == nil {
		return nil, nil
	}
	s := p.stations[seat.ID]
	if p.sched.NumReady() == 1 && p.lingersLocked(s) {
		return nil, nil
	}
	return s, device
}

// takeLocked starts the first batch of s. It returns false if the batch has been
// withdrawn since the queue last reported.
func (w *worker) takeLocked(s *station, device *core.Device, now core.Time) bool {
	w.pool.lingerer.note(now)
	s.mu.Lock()
	w.job, w.ctx = s.front.takeLocked(w.job, w.pool.sched.Offer(device))
	if w.ctx != nil {
		w.run, w.started, w.index = s.seat.Start(device), now, len(s.running)
		s.running = append(s.running, w)
		w.ctx.device = device
		if len(w.pool.observations) > 0 {
			w.pool.observations[0].labelLocked(w.ctx)
		}
		if s.started == nil {
			s.started = new(batchCounters)
		}
		if s.stranded {
			w.ctx.end(cancelled)
		}
	}
	w.pool.updateLocked(s)
	return w.ctx != nil
}

func (w *worker) finishLocked(now core.Time) {
	ctx, s := w.ctx, w.ctx.station
	took, ok := now.Sub(w.started), s.learns && w.job.succeeded()
	if s.runTime += took; s.paced && ctx.items > 0 {
		late := w.job.late(now)
		s.started.onTime += int64(ctx.items - late)
		s.started.late += int64(late)
	}
	for _, o := range w.pool.observations {
		if ctx.items > 0 && !s.isTrial() {
			o.finishedLocked(w, took)
		}
	}
	w.ctx = nil
	w.job.reset()
	last := len(s.running) - 1
	s.running[last].index = w.index
	s.running[w.index], s.running[last] = s.running[last], nil
	s.running = s.running[:last]
	if s.seat.Finish(w.run, took) || s.closing || s.learns {
		s.mu.Lock()
		if s.learns {
			s.backlog.Learn(core.Outcome{Device: ctx.device, Items: ctx.paddedItems, Size: ctx.paddedSize, Took: took, OK: ok})
		}
		w.pool.updateLocked(s)
	}
	if s.warming != nil && last == 0 {
		close(s.warming.quiet)
	}
	if len(w.pool.draining) > 0 {
		w.pool.noteIdleLocked()
	}
}
