package pipeline

import (
	"context"
	"errors"
	"iter"
	"sync"
	"sync/atomic"
	"time"
)

var errSecondPass = errors.New("the fitter read its rows a second time, which needs FitMultiPass")

// A fitterGroup runs the fitters of one phase, each on its own goroutine.
type fitterGroup struct {
	ctx   context.Context
	abort func(error)
	final bool // the phase ends when the fitters have returned
	left  atomic.Int64
	wg    sync.WaitGroup
}

func newFitterGroup(ctx context.Context, abort func(error), size int, final bool) *fitterGroup {
	g := &fitterGroup{ctx: ctx, abort: abort, final: final}
	g.left.Store(int64(size))
	return g
}

func (g *fitterGroup) add(v *vertex, m *meter) *fitter {
	return &fitter{vertex: v, group: g, meter: m, returned: make(chan struct{})}
}

func (g *fitterGroup) wait() { g.wg.Wait() }

// A fitter is one fitted node during its phase.
type fitter struct {
	*vertex
	group    *fitterGroup
	meter    *meter
	stream   chan anyColumn // of a single-pass fitter
	returned chan struct{}
	result   anyColumn // set before returned is closed

	rows, waited atomic.Int64
}

func (f *fitter) input() int { return f.inputs[0] }

func (f *fitter) start(columns iter.Seq[anyColumn]) {
	g := f.group
	if g.ctx.Err() != nil {
		return
	}
	g.wg.Go(func() {
		began := now()
		guard(func() (err error) {
			f.result, err = f.def.fit(g.ctx, columns)
			return err
		}, func(err error) {
			f.meter.add(f.rows.Load(), 0, now()-began-time.Duration(f.waited.Load()))
			if err != nil {
				g.abort(f.blame(err))
			} else if g.left.Add(-1) == 0 && g.final {
				g.abort(errEnough)
			}
			close(f.returned)
		})
	})
}

// startOnStream starts a single-pass fitter, which then needs offer for each chunk
// and endStream after the last.
func (f *fitter) startOnStream() {
	f.stream = make(chan anyColumn, 1)
	var read atomic.Bool
	f.start(func(yield func(anyColumn) bool) {
		if read.Swap(true) {
			f.group.abort(f.blame(errSecondPass))
			return
		}
		for {
			c := f.receive()
			if c == nil {
				return
			}
			if f.rows.Add(int64(c.len())); !yield(c) {
				return
			}
		}
	})
}

// receive returns the next chunk's values, or nil if there are no more.
func (f *fitter) receive() (c anyColumn) {
	began := now()
	select {
	case c = <-f.stream:
	case <-f.group.ctx.Done():
	}
	f.waited.Add(int64(now() - began))
	return c
}

// offer waits until the fitter has room for a chunk, or no use for it.
func (f *fitter) offer(c *chunk) {
	select {
	case <-f.returned:
		return // without making the copy
	default:
	}
	select {
	case f.stream <- c.column(f.input()).clone(c.rows):
	case <-f.returned:
	case <-f.group.ctx.Done():
	}
}

func (f *fitter) endStream() { close(f.stream) }

// startOnStore starts a multi-pass fitter on rows that were kept in chunks of size.
func (f *fitter) startOnStore(s store, rows int64, size int) {
	f.start(func(yield func(anyColumn) bool) {
		read, c := s.open(), f.def.inputs[0].values.newColumn()
		for left := rows; left > 0 && f.group.ctx.Err() == nil; left -= int64(size) {
			n := min(left, int64(size))
			c.reset()
			if err := read(c, int(n)); err != nil {
				f.group.abort(f.blame(err))
				return
			}
			if f.rows.Add(n); !yield(c) {
				return
			}
		}
	})
}
