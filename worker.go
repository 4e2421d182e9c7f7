package batching

import (
	"context"
	"runtime/pprof"

	"github.com/batching/batching/internal/core"
)

// A job is a batch on a worker.
type job interface {
	context() *batchContext

	// run calls the user's functions and reports the outcome. If one of them ends
	// the goroutine, run is called again on another, and goes on from there.
	run()

	// abort is called when Shutdown gives up, at any time before, during or after
	// run.
	abort()
}

// work is a worker's goroutine. It begins with the job that its predecessor left.
func (p *Pool) work(j job) {
	labels := pprof.Labels("batching.pool", p.opts.Name)
	pprof.SetGoroutineLabels(pprof.WithLabels(context.Background(), labels))
	defer func() {
		if j != nil { // a callback called runtime.Goexit
			go p.work(j)
		}
	}()
	if j == nil {
		j = p.exchange(nil)
	}
	for ; j != nil; j = p.exchange(j) {
		j.run()
	}
}

// exchange hands in a finished job, if any, and waits for the next. It returns
// nil when the worker is to stop.
func (p *Pool) exchange(finished job) job {
	p.mu.Lock()
	defer p.unlock()
	now := p.alarm.now()
	if finished != nil {
		p.finishLocked(finished.context(), now)
	}
	for len(p.stations) > 0 {
		p.expireLocked(now)
		if s := p.nextLocked(); s != nil {
			if j := p.takeLocked(s, now); j != nil {
				return j
			}
			continue
		}
		if len(p.stations) == 0 {
			break
		}
		p.alarm.ringBy(p.sched.WakeAt())
		p.idle++
		p.wake.Wait()
		p.idle--
		p.waking = false
		now = p.alarm.now()
	}
	if p.workers--; p.workers == 0 {
		p.settled.Broadcast()
	}
	return nil
}

// nextLocked returns the queue from which a free worker should take a batch.
func (p *Pool) nextLocked() *station {
	seat := p.sched.Next()
	if seat == nil {
		return nil
	}
	s := p.stations[seat.ID]
	if p.sched.NumReady() == 1 && s.lingering() {
		return nil
	}
	return s
}

// takeLocked starts the first batch of s. It returns nil if the batch has been
// withdrawn since the queue last reported.
func (p *Pool) takeLocked(s *station, now core.Time) job {
	s.mu.Lock()
	j := s.front.takeLocked(now)
	if j != nil {
		s.seat.Start()
		ctx := j.context()
		ctx.station, ctx.started, ctx.index = s, now, len(s.running)
		s.running = append(s.running, j)
	}
	p.updateLocked(s)
	return j
}

func (p *Pool) finishLocked(ctx *batchContext, now core.Time) {
	s := ctx.station
	last := len(s.running) - 1
	s.running[last].context().index = ctx.index
	s.running[ctx.index] = s.running[last]
	s.running[last] = nil
	s.running = s.running[:last]
	s.runTime += now.Sub(ctx.started)
	if s.seat.Finish() || s.closing {
		s.mu.Lock()
		p.updateLocked(s)
	}
}
