package pipeline

import (
	"context"
	"errors"
	"iter"
)

// Fit returns a fitted node: one whose value is the same in every row, and is
// what fitter makes of all the values of a during [Graph.Prepare]. [Join] applies
// it to rows, and [Fitted] reads it. In serving, a runs only if another node needs
// it.
//
// The fitter can loop over rows once, and gets them in order as they are computed,
// so nothing is kept for it. It may stop early. It must not change what the rows
// point to, nor use rows after it has returned.
//
// If Prepare fails meanwhile, ctx is cancelled, rows ends early, and the fitter's
// result is dropped. A fitter with effects of its own checks ctx after its loop.
func Fit[A, M any](a Node[A], fitter func(ctx context.Context, rows iter.Seq[A]) (M, error)) Node[M] {
	fit := func(ctx context.Context, columns iter.Seq[anyColumn]) (anyColumn, error) {
		fitted, err := fitter(ctx, func(yield func(A) bool) {
			for c := range columns {
				for _, row := range columnOf[A](c).vals {
					if ctx.Err() != nil || !yield(row) {
						return
					}
				}
			}
		})
		return constantColumn(fitted), err
	}
	return newNode[M](node{kind: KindFit, inputs: []*node{a.def}, missing: fitter == nil, fit: fit})
}

// FitMultiPass is [Fit] for a fitter that reads the rows again. They are kept for
// it, and it can loop over them any number of times, also concurrently. Once ctx is
// cancelled each loop is empty, so one that repeats until it converges checks ctx.
func FitMultiPass[A, M any](a Node[A], fitter func(ctx context.Context, rows iter.Seq[A]) (M, error)) Node[M] {
	n := Fit(a, fitter)
	n.def.multiPass = true
	return n
}

// A fitFunc is a fitter without its types. It returns a constant column.
type fitFunc func(context.Context, iter.Seq[anyColumn]) (anyColumn, error)

// Fitted returns the value that a fitted node has in g. What it points to is shared
// with the graph, and must not be changed. It is an error if g is not prepared, or
// if n is not one of its fitted nodes.
func Fitted[M, In, Out any](g *Graph[In, Out], n Node[M]) (M, error) {
	var zero M
	if g.serving == nil {
		return zero, ErrNotPrepared
	}
	c, ok := g.fitted[n.def]
	if !ok {
		return zero, errors.New("pipeline: the node given to Fitted is not a fitted node of this graph")
	}
	return columnOf[M](c).at(0), nil
}
