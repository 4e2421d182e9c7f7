package pipeline

import (
	"context"
	"sync/atomic"
)

// A run is what the chunks of one call share.
type run struct {
	ctx    context.Context
	plan   *plan
	opts   *Options
	window int         // chunks in flight
	helps  bool        // the caller works on a lone chunk, which saves a goroutine
	abort  func(error) // if not nil, ends ctx at the first failed row

	// Set by begin.
	workers chan struct{} // a semaphore; nil if it could never fill
	crew    *crew         // nil for a single chunk
	halted  *flag         // follows ctx, and is cheap enough to ask for each row
	unwatch func() bool
}

// neverHalted serves runs that cannot be stopped between two rows.
var neverHalted flag

// A flag has a cache line to itself. Small objects share theirs with the likes of
// loop counters, which other goroutines write for every row.
type flag struct {
	atomic.Bool
	_ [60]byte
}

// begin sets up only what a run of so many rows needs.
func (r *run) begin(rows int64) {
	if rows > int64(r.opts.ChunkSize) {
		r.crew = newCrew()
	} else {
		r.window = 1
	}
	if r.plan.rowwise > r.opts.Workers/r.window {
		r.workers = make(chan struct{}, r.opts.Workers)
	}
	r.halted = &neverHalted
	if rows > 1 && r.ctx.Done() != nil {
		halted := new(flag)
		r.halted, r.unwatch = halted, context.AfterFunc(r.ctx, func() { halted.Store(true) })
	}
}

// end follows begin, once all chunks are done.
func (r *run) end() {
	r.crew.dismiss()
	if r.unwatch != nil {
		r.unwatch()
	}
}

// sweep runs a known number of rows. It calls load to fill each chunk and use with
// each finished one, both in order and on the caller's goroutine. It fails only if
// ctx ends, and leaves nothing running.
func (r run) sweep(count int64, load, use func(*chunk)) error {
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
			c := r.newChunk(first, int(min(count-first, int64(r.opts.ChunkSize))))
			load(c)
			first += int64(c.rows)
			flying = append(flying, c)
			c.start(r.helps && int64(c.rows) == count)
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
