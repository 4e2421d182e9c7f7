package pipeline

import (
	"context"
	"iter"
)

// Stream runs the rows of source, which may be endless, and yields a result or a
// [*NodeError] for each, in order. If the stream ends as a whole, one last error
// says why: [ErrNotPrepared], the error of ctx, or a panic in source.
//
// Each loop over the stream reads source anew, on another goroutine and at most
// ChunksInFlight + 1 chunks ahead. A row waits no more than about a millisecond for
// its chunk to fill, unless the chunks in flight are at their limit.
//
// When the loop ends, however it does, the rows that were read ahead are dropped
// and no function or stage is left running. Source is stopped at its next yield,
// and waited for. Nothing can interrupt a source that is blocked, so after 100 ms
// the loop ends without it, and its goroutine ends when it next yields or returns.
// A source that can block for ever should watch a context that is then cancelled.
func (g *Graph[In, Out]) Stream(ctx context.Context, source iter.Seq[In]) iter.Seq2[Out, error] {
	return func(yield func(Out, error) bool) {
		var zero Out
		if g.serving == nil {
			yield(zero, ErrNotPrepared)
			return
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		f := startFeed(&run{ctx: ctx, plan: g.serving, opts: &g.opts, window: g.opts.streamChunks}, source)
		defer f.stop(cancel)

		wanted := true
		err := f.drain(func(c *chunk) {
			if wanted = yieldRows(c, yield); !wanted {
				cancel()
			}
		})
		if wanted && err != nil {
			yield(zero, err)
		}
	}
}

// yieldRows yields a chunk's results until its context ends. It returns false if
// yield did.
func yieldRows[Out any](c *chunk, yield func(Out, error) bool) bool {
	vals, errs := results[Out](c)
	for row := 0; row < len(vals) && c.ctx.Err() == nil; row++ {
		var err error
		if errs != nil {
			err = errs[row]
		}
		if !yield(vals[row], err) {
			return false
		}
	}
	return true
}
