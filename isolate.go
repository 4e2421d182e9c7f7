package batching

import (
	"context"
	"math/bits"
)

// A bisection finds the items that made a batch fail, by trying its halves, and
// the halves of those that fail again.
//
// One bad item in n takes two calls for each halving. The budget is twice that,
// so that a model which fails on everything is not given 2n calls a batch. Large
// parts go first: when the budget runs out, they have saved the most items.
type bisection struct {
	errs   []error // by item: the error of the smallest part that it has failed in
	todo   []part
	budget int
	trying part  // empty between calls
	err    error // of that call
}

// A part is the items lo to hi-1 of a batch.
type part struct{ lo, hi int }

func newBisection(n int, err error) *bisection {
	return &bisection{errs: make([]error, n), budget: 4 * bits.Len(uint(n-1)), trying: part{0, n}, err: err}
}

// run tries parts of the batch, whose items have the given sizes, until errs is
// final. Like job.run, it goes on where it was after runtime.Goexit.
func (b *bisection) run(batch *batchContext, sizes []int, try func(context.Context, part, *extent) error) {
	for {
		b.record()
		if len(b.todo) == 0 || b.budget == 0 || batch.Err() != nil {
			return
		}
		b.trying, b.todo, b.budget = b.todo[0], b.todo[1:], b.budget-1
		e := batch.station.extentOf(b.trying, sizes)
		batch.station.count(retried, 1)
		ctx := &scopeContext{batch, scope{batch: batch, extent: &e}}
		guard(&b.err, func() error { return try(ctx, b.trying, &e) })
	}
}

// record notes the outcome of the last call.
func (b *bisection) record() {
	p := b.trying
	for i := p.lo; i < p.hi; i++ {
		b.errs[i] = b.err
	}
	if mid := (p.lo + p.hi) / 2; b.err != nil && mid > p.lo {
		b.todo = append(b.todo, part{p.lo, mid}, part{mid, p.hi})
	}
	b.trying, b.err = part{}, nil
}
