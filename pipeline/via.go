package pipeline

import (
	"context"
	"reflect"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/async"
	"github.com/batching/batching/internal/foreign"
)

// A Stage computes one result for each input, in order. A [batching.Batcher] is
// one, and so are a [batching.Swappable] and a [Graph].
//
// DoMany may be called concurrently, and should return soon after ctx ends. It
// never gets an empty slice. It owns the slice, and may keep, change or return
// it, but must not change what the values point to.
//
// Its error fails every row of the call, as does a panic or a wrong number of
// results. To fail only some, it returns a [*batching.BatchError] together with
// all the results.
type Stage[In, Out any] interface {
	DoMany(ctx context.Context, in []In) ([]Out, error)
}

// Via returns a node whose values are those of a, passed through a stage. The
// stage is called once a chunk, with the rows that have not failed.
func Via[A, O any](a Node[A], stage Stage[A, O]) Node[O] {
	v, def := &via[A, O]{stage: stage}, node{kind: KindVia, inputs: []*node{a.def}}
	switch stage.(type) { // not what embeds one of them, which may have its own DoMany
	case *batching.Batcher[A, O], *batching.Swappable[A, O]:
		v.borrows, v.batcher = true, stage.(batcher[A, O])
		v.submitter = async.Unwrap(stage).(async.Submitter[A, O])
		def.submit = v.submit
	case *Graph[A, O]:
		v.borrows = true
	}
	s := reflect.ValueOf(stage)
	def.missing = stage == nil || (s.Kind() == reflect.Pointer || s.Kind() == reflect.Func) && s.IsNil()
	def.compute = v.compute
	return newNode[O](def)
}

type batcher[In, Out any] interface {
	Do(context.Context, In) (Out, error)
}

type via[A, O any] struct {
	stage Stage[A, O]
	// borrows says that the stage is known to leave its input alone and to give
	// its results away, so that neither needs a copy.
	borrows bool

	// The stage, if it is a Batcher or a Swappable.
	batcher   batcher[A, O]
	submitter async.Submitter[A, O]
}

func (v *via[A, O]) submit(t *task) async.Call {
	return v.submitter.Submit(t.chunk.ctx, input[A](t, 0).view(t.chunk.rows), output[O](t), t)
}

// collect takes the outcome of a task that was submitted.
func collect(t *task) {
	call := t.call
	t.call = nil
	errs, err := call.Wait(t.chunk.ctx)
	if err != nil {
		t.failAll(err)
	}
	for row, err := range errs {
		if err != nil {
			t.fail(row, err)
		}
	}
}

func (v *via[A, O]) compute(t *task) {
	if t.call != nil {
		collect(t)
		return
	}
	in := input[A](t, 0)
	if v.batcher != nil && t.chunk.rows == 1 && t.errs == nil {
		var err error
		if output[O](t)[0], err = v.batcher.Do(t.chunk.ctx, in.at(0)); err != nil {
			t.fail(0, err)
		}
		return
	}
	rows := in.vals
	if !v.borrows || t.errs != nil || in.constant() {
		rows = in.gather(t.chunk.rows, t.errs)
	}
	if len(rows) == 0 {
		output[O](t)
		return
	}
	results, errs, err := foreign.DoMany(t.chunk.ctx, v.stage.DoMany, rows)
	switch whole := t.errs == nil && errs == nil; {
	case err != nil:
		output[O](t)
		t.failAll(err)
	case whole && v.borrows:
		columnOf[O](t.column).lend(results)
	case whole:
		copy(output[O](t), results)
	default:
		scatter(t, results, errs)
	}
}

// scatter spreads a stage's results over the rows that it was given.
func scatter[O any](t *task, results []O, errs []error) {
	out := output[O](t)
	next := 0
	for i := range out {
		if !t.enter(i) {
			continue
		}
		if errs != nil && errs[next] != nil {
			t.fail(i, errs[next])
		} else {
			out[i] = results[next]
		}
		next++
	}
}
