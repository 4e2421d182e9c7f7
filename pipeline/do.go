package pipeline

import (
	"context"
	"sync"

	"github.com/batching/batching"
)

// Do runs one row. If the row fails, the error is a [*NodeError]. Concurrent calls
// meet in the batches of the graph's stages.
//
// If ctx ends, Do returns its error as soon as the functions and stages that are
// running have returned.
func (g *Graph[In, Out]) Do(ctx context.Context, in In) (out Out, err error) {
	load := func(c *chunk) { inputColumn[In](c).alloc(1)[0] = in }
	use := func(c *chunk) {
		vals, errs := results[Out](c)
		if out = vals[0]; errs != nil {
			err = errs[0]
		}
	}
	if stopped := g.serve(ctx, 1, load, use); stopped != nil {
		var zero Out
		return zero, stopped
	}
	return out, err
}

// DoMany runs any number of rows, and returns their results in order. It neither
// changes in nor hands it on.
//
// If any row fails, the others still run: DoMany returns all the results, and a
// [*batching.BatchError] of [*NodeError]s indexed like in. If the call ends as a
// whole, with [ErrNotPrepared] or the error of ctx, it returns no results.
func (g *Graph[In, Out]) DoMany(ctx context.Context, in []In) ([]Out, error) {
	out := make([]Out, len(in))
	var failures []error
	load := func(c *chunk) {
		inputColumn[In](c).lend(in[c.first:][:c.rows])
		if last := &c.tasks[c.plan.out]; last.step.computed {
			columnOf[Out](last.column).lend(out[c.first:][:c.rows]) // the copy below is then free
		}
	}
	use := func(c *chunk) {
		vals, errs := results[Out](c)
		copy(out[c.first:], vals)
		if errs != nil {
			if failures == nil {
				failures = make([]error, len(in))
			}
			copy(failures[c.first:], errs)
		}
	}
	if err := g.serve(ctx, len(in), load, use); err != nil {
		return nil, err
	}
	if failures != nil {
		return out, &batching.BatchError{Errs: failures}
	}
	return out, nil
}

func (g *Graph[In, Out]) serve(ctx context.Context, rows int, load, use func(*chunk)) error {
	if g.serving == nil {
		return ErrNotPrepared
	}
	r := idleRuns.Get().(*run)
	r.setup = setup{ctx: ctx, plan: g.serving, opts: &g.opts, window: g.opts.ChunksInFlight, helped: true}
	err := r.sweep(int64(rows), load, use)
	if ctx.Err() == nil { // or else it may have halted
		r.reset()
		idleRuns.Put(r)
	}
	return err
}

var idleRuns = sync.Pool{New: func() any { return new(run) }}

func inputColumn[In any](c *chunk) *column[In] { return columnOf[In](c.tasks[inputVertex].column) }
