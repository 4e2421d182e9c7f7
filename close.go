package batching

import (
	"context"
	"fmt"
	"slices"
)

// Close closes the pool and its queues, runs all that they admitted, and returns
// when that has finished. It may be called more than once, but not from a callback
// on this pool. It fails only as [Pool.DisableDevice] describes.
func (p *Pool) Close() error { return p.Shutdown(context.Background()) }

// Shutdown is [Pool.Close] with a limit. If ctx ends first, it aborts the queues
// as [Queue.Shutdown] and [Batcher.Shutdown] describe, and returns the error of
// ctx. Batches may then still be running; a later Close waits for them.
func (p *Pool) Shutdown(ctx context.Context) error {
	return p.drain(ctx, func() []*station {
		p.closed = true
		return slices.Clone(p.stations)
	})
}

// drain closes queues, all in one step, and waits for them.
func (p *Pool) drain(ctx context.Context, chooseLocked func() []*station) error {
	if scopeOf(ctx).within(p) {
		return ErrNestedCall
	}
	impatient := ctx.Done() == nil
	p.mu.Lock()
	stations, now := chooseLocked(), p.alarm.now()
	for _, s := range stations {
		s.mu.Lock()
		s.backlog.Close(now)
		if !s.closing {
			s.drained = make(chan struct{})
		}
		s.closing, s.impatient = true, s.impatient || impatient
		s.strandLocked()
		p.updateLocked(s)
	}
	p.unlock()

	for i, s := range stations {
		if !s.awaitDrained(ctx) {
			p.abort(stations[i:])
			return ctx.Err()
		}
	}

	awaitFeeds(ctx, p.settle()...)
	for _, s := range stations {
		if s.stranded {
			return fmt.Errorf("%w: queue %q had work, and no device in service", ErrAborted, s.name)
		}
	}
	return nil
}

// settle waits for the workers to stop if no queue is left, and then returns the
// observations, which are all that may still have a goroutine.
func (p *Pool) settle() []*Observation {
	p.mu.Lock()
	defer p.mu.Unlock()
	for len(p.stations) == 0 && p.workers > 0 {
		p.settled.Wait()
	}
	if len(p.stations) > 0 {
		return nil
	}
	return slices.Clone(p.observations)
}

// abort gives up on the unfinished work of closed queues.
func (p *Pool) abort(stations []*station) {
	var running []*batchContext
	p.mu.Lock()
	for _, s := range stations {
		s.mu.Lock()
		s.aborted.Store(true)
		s.front.abortLocked()
		s.impatient = true
		s.strandLocked()
		if s.warming != nil {
			s.warming.stop(ErrAborted)
		}
		for _, w := range s.running {
			w.job.dismissCallers()
			running = append(running, w.ctx)
		}
		p.updateLocked(s)
	}
	p.unlock()
	for _, ctx := range running {
		ctx.end(cancelled)
	}
}
