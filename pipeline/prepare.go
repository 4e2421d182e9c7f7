package pipeline

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
)

// Prepare fits the graph's fitted nodes on the rows of source, and returns a graph
// that is ready to serve. It leaves g as it is, so it can be called again on new
// data while an earlier result serves.
//
// Source is read once, as in [Graph.Stream], and not at all if nothing is to be
// fitted. The rows then pass in phases: a fitted node has its value one phase after
// its input. Only nodes that lead to a fitter run, each once a row, and their values
// are kept only while a later phase or a multi-pass fitter needs them. If there is
// one phase and all its fitters stop early, so does the reading.
//
// The first error ends Prepare. It is that of ctx, or else a [*NodeError]. Either
// way no function, stage or fitter is left running, and no file is left behind.
func (g *Graph[In, Out]) Prepare(ctx context.Context, source iter.Seq[In]) (*Graph[In, Out], error) {
	p := preparation[In]{
		opts:     &g.opts,
		vertices: g.vertices,
		meters:   g.meters,
		source:   source,
		stores:   make(map[int]store),
		fitted:   make(map[*node]anyColumn),
	}
	defer func() {
		for _, s := range p.stores {
			s.discard()
		}
	}()
	for n, ph := range g.phases {
		if err := p.runPhase(ctx, ph, n == 0, n == len(g.phases)-1); err != nil {
			return nil, err
		}
		for _, v := range ph.drops {
			p.stores[v].discard()
			delete(p.stores, v)
		}
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	return g.with(p.fitted), nil
}

// checkSpills refuses a graph that would write values to files that cannot hold
// them.
func (g *Graph[In, Out]) checkSpills() error {
	if g.opts.SpillDir == "" {
		return nil
	}
	for _, ph := range g.phases {
		for _, v := range ph.keeps {
			if err := g.vertices[v].def.values.checkSpillable(); err != nil {
				return g.vertices[v].blame(fmt.Errorf("its values cannot be kept in Options.SpillDir: %w", err))
			}
		}
	}
	return nil
}

// A preparation is one call of Prepare. Only its caller's goroutine uses it.
type preparation[In any] struct {
	opts     *Options
	vertices []vertex
	meters   []meter
	source   iter.Seq[In]
	rows     int64         // known after the first phase
	stores   map[int]store // by vertex
	fitted   map[*node]anyColumn
}

// errEnough ends a phase whose remaining rows nobody needs.
var errEnough = errors.New("pipeline: all fitters have returned")

// runPhase makes one pass. Every failure in it cancels its context, which stops
// everything else and keeps the first cause.
func (p *preparation[In]) runPhase(parent context.Context, ph phase, first, last bool) error {
	ctx, abort := context.WithCancelCause(parent)
	fitters := newFitterGroup(ctx, abort, len(ph.fits), last && len(ph.keeps) == 0)
	defer fitters.wait()
	defer abort(nil)

	for _, v := range ph.keeps {
		s, err := p.vertices[v].def.values.newStore(p.opts)
		if err != nil {
			return p.vertices[v].blame(err)
		}
		p.stores[v] = s
	}
	var targets []int
	if first {
		targets = []int{inputVertex}
	}
	var streamed, reread []*fitter
	for _, v := range ph.fits {
		f := fitters.add(&p.vertices[v], &p.meters[v])
		targets = append(targets, f.input())
		if f.def.multiPass {
			reread = append(reread, f)
		} else {
			streamed = append(streamed, f)
			f.startOnStream()
		}
	}

	plan := newPlan(p.vertices, p.meters, p.fitted, slices.Concat(targets, ph.keeps), ph.loads)
	r := &run{ctx: ctx, plan: plan, opts: p.opts, window: p.opts.ChunksInFlight, abort: abort}
	use := func(c *chunk) {
		for _, f := range streamed {
			f.offer(c)
		}
		for _, v := range ph.keeps {
			p.attempt(r, v, func() error { return p.stores[v].add(c.column(v), c.rows) })
		}
	}
	if first {
		p.readSource(r, use)
	} else {
		p.readStores(r, ph.loads, use)
	}

	for _, f := range streamed {
		f.endStream()
	}
	for _, v := range ph.keeps {
		p.attempt(r, v, p.stores[v].seal)
	}
	for _, f := range reread {
		f.startOnStore(p.stores[f.input()], p.rows, p.opts.ChunkSize)
	}
	fitters.wait()

	if err := parent.Err(); err != nil {
		return err
	}
	if err := context.Cause(ctx); err != nil && err != errEnough { //nolint:errorlint // only the cause itself
		return err
	}
	for _, f := range slices.Concat(streamed, reread) {
		p.fitted[f.def] = f.result
	}
	return nil
}

// attempt does something with the store of a vertex, unless the phase has ended.
// That may call the methods by which values encode themselves.
func (p *preparation[In]) attempt(r *run, v int, f func() error) {
	if r.ctx.Err() != nil {
		return
	}
	guard(f, func(err error) {
		if err != nil {
			r.abort(p.vertices[v].blame(err))
		}
	})
}

func (p *preparation[In]) readSource(r *run, use func(*chunk)) {
	f := startFeed(r, p.source)
	defer f.stop(func() { r.abort(nil) })
	err := f.drain(func(c *chunk) {
		p.rows += int64(c.rows)
		use(c)
	})
	if err != nil {
		r.abort(err)
	}
}

func (p *preparation[In]) readStores(r *run, loads []int, use func(*chunk)) {
	readers := make([]storeReader, len(loads))
	for i, v := range loads {
		readers[i] = p.stores[v].open()
	}
	load := func(c *chunk) {
		for i, v := range loads {
			p.attempt(r, v, func() error { return readers[i](c.column(v), c.rows) })
		}
	}
	_ = r.sweep(p.rows, load, use) // the caller reads the cause from the context
}
