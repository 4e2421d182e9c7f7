package pipeline

import (
	"context"
	"sync"
	"sync/atomic"
)

// A run is what the chunks of one call share.
type run struct {
	setup

	// halted follows ctx, and is cheap enough to ask for each row, as long as nothing
	// on its cache line is written.
	halted atomic.Bool
	_      [64]byte

	crew crew

	mu     sync.Mutex
	newest *chunk // of all that it has, linked by chunk.older
	spares *chunk // those that are not in use, linked by chunk.spare
}

// A run's setup does not change once it has begun.
type setup struct {
	ctx    context.Context
	plan   *plan
	opts   *Options
	window int         // chunks in flight
	helped bool        // the caller works on the chunk if there is only one
	abort  func(error) // if not nil, ends ctx at the first failed row

	// Set by begin.
	workers chan struct{} // a semaphore; nil if it could never fill
	unwatch func() bool
	submits bool // tasks go to batchers without a goroutine, where they can
}

// begin sets up only what a run of so many rows needs.
func (r *run) begin(rows int64) {
	r.crew.labels, r.crew.wake.L = r.ctx, &r.crew.mu
	if rows > int64(r.opts.ChunkSize) {
		r.crew.keeps, r.helped = true, false
	} else {
		r.window = 1
	}
	if r.plan.rowwise > r.opts.Workers/r.window {
		r.workers = make(chan struct{}, r.opts.Workers)
	}
	// A caller who helps must wait anyway, and does that most cheaply in the batcher.
	r.submits = r.plan.adjacent || r.plan.batchers && !r.helped
	if (rows > 1 || r.submits) && r.ctx.Done() != nil {
		r.unwatch = context.AfterFunc(r.ctx, r.halt)
	}
}

// halt stops the loops over rows, and the tasks for which no goroutine waits. One
// that it misses has yet to look at ctx.
func (r *run) halt() {
	r.halted.Store(true)
	r.mu.Lock()
	newest := r.newest
	r.mu.Unlock()
	for c := newest; c != nil; c = c.older {
		for at := range c.tasks {
			c.tasks[at].note(troubled)
		}
	}
}

// end follows begin, once all chunks are done.
func (r *run) end() {
	r.crew.dismiss()
	r.crew.members.Wait()
	if r.unwatch != nil && !r.unwatch() {
		return // halt may still be looking at the chunks
	}
	for r.spares != nil {
		c := r.spares
		r.spares, c.run, c.older, c.spare = c.spare, nil, nil, nil
		r.plan.idle.Put(c)
	}
}

// reset readies a run that has ended, and never halted, for another call.
func (r *run) reset() {
	r.setup, r.newest = setup{}, nil
	r.crew.reset()
}

// nextChunk returns a chunk that is to be started once its given columns are filled.
func (r *run) nextChunk(first int64, rows int) *chunk {
	r.mu.Lock()
	c := r.spares
	if c != nil {
		r.spares = c.spare
	} else {
		if c, _ = r.plan.idle.Get().(*chunk); c == nil {
			c = newChunk(r.plan)
		}
		c.run, c.older, r.newest = r, r.newest, c
	}
	r.mu.Unlock()
	c.first, c.rows = first, rows
	c.sinks.Store(int32(r.plan.sinks))
	c.done.Add(1)
	return c
}

// recycle takes back a chunk that has run to its end.
func (r *run) recycle(c *chunk) {
	for at := range c.tasks {
		c.tasks[at].reset()
	}
	r.mu.Lock()
	c.spare, r.spares = r.spares, c
	r.mu.Unlock()
}

// sweep runs a known number of rows. It calls load to fill each chunk and use with
// each finished one, both in order and on the caller's goroutine. It fails only if
// ctx ends, and leaves nothing running.
func (r *run) sweep(count int64, load, use func(*chunk)) error {
	r.begin(count)
	flying := make([]*chunk, 0, 1)
	defer func() {
		for _, c := range flying {
			c.wait()
		}
		r.end()
	}()
	for first := int64(0); r.ctx.Err() == nil; {
		switch {
		case first < count && len(flying) < r.window:
			c := r.nextChunk(first, int(min(count-first, int64(r.opts.ChunkSize))))
			load(c)
			first += int64(c.rows)
			flying = append(flying, c)
			if r.helped {
				r.crew.called = true
				c.start()
				r.crew.serve(true)
			} else {
				c.start()
			}
		case len(flying) > 0:
			c := flying[0]
			flying = flying[1:]
			c.deliver(use)
		default:
			return nil
		}
	}
	return r.ctx.Err()
}
