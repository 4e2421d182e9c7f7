package pipeline_test

import (
	"context"
	"errors"
	"iter"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var errBad = errors.New("bad row")

// crashes are the ways for a function not to return.
var crashes = map[string]func(){
	"panic":  func() { panic("boom") },
	"Goexit": runtime.Goexit,
}

type stageFunc[In, Out any] func(context.Context, []In) ([]Out, error)

func (f stageFunc[In, Out]) DoMany(ctx context.Context, in []In) ([]Out, error) { return f(ctx, in) }

type intStage = stageFunc[int, int]

func identity[T any](x T) (T, error) { return x, nil }
func double(x int) (int, error)      { return 2 * x, nil }
func add(a, b int) (int, error)      { return a + b, nil }

func echo(_ context.Context, in []int) ([]int, error) { return in, nil }

func sum(_ context.Context, rows iter.Seq[int]) (total int, _ error) {
	for x := range rows {
		total += x
	}
	return total, nil
}

func collect[T any](ctx context.Context, rows iter.Seq[T]) ([]T, error) {
	return slices.Collect(rows), ctx.Err()
}

// failAt returns the identity, but for one value.
func failAt(bad int) func(int) (int, error) {
	return func(x int) (int, error) {
		if x == bad {
			return x, errBad
		}
		return x, nil
	}
}

// counted returns the identity, and counts its calls.
func counted(calls *atomic.Int64) func(int) (int, error) {
	return func(x int) (int, error) {
		calls.Add(1)
		return x, nil
	}
}

// upTo yields 0 to n-1.
func upTo(n int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i := range n {
			if !yield(i) {
				return
			}
		}
	}
}

// endless yields 0, 1, 2 and so on, and counts them.
func endless(read *atomic.Int64) iter.Seq[int] {
	return func(yield func(int) bool) {
		for {
			if !yield(int(read.Add(1) - 1)) {
				return
			}
		}
	}
}

func fromChan(c <-chan int) iter.Seq[int] {
	return func(yield func(int) bool) {
		for x := range c {
			if !yield(x) {
				return
			}
		}
	}
}

func ints(n int) []int { return slices.Collect(upTo(n)) }

func unzip[T any](results iter.Seq2[T, error]) (vals []T, errs []error) {
	for v, err := range results {
		vals, errs = append(vals, v), append(errs, err)
	}
	return vals, errs
}

// build builds the graph that describe derives from an input.
func build[Out any](t *testing.T, opts pipeline.Options, describe func(pipeline.Node[int]) pipeline.Node[Out]) *pipeline.Graph[int, Out] {
	t.Helper()
	in := pipeline.Input[int]()
	g, err := pipeline.Build(in, describe(in), opts)
	require.NoError(t, err)
	return g
}

type node = pipeline.Node[int]

func mapping(t *testing.T, opts pipeline.Options, f func(int) (int, error)) *pipeline.Graph[int, int] {
	t.Helper()
	return build(t, opts, func(in node) node { return pipeline.Map(in, f).Named("f") })
}

func staging(t *testing.T, opts pipeline.Options, s pipeline.Stage[int, int]) *pipeline.Graph[int, int] {
	t.Helper()
	return build(t, opts, func(in node) node { return pipeline.Via(in, s).Named("stage") })
}

// newPool has only one worker, which must be enough for any graph.
func newPool(t *testing.T) *batching.Pool {
	t.Helper()
	pool, err := batching.NewPool(batching.Options{Workers: 1})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, pool.Close()) })
	return pool
}

func newBatcher(t *testing.T, pool *batching.Pool, opts batching.QueueOptions, f batching.BatchFunc[int, int]) *batching.Batcher[int, int] {
	t.Helper()
	b, err := batching.NewBatcher(pool, opts, f)
	require.NoError(t, err)
	return b
}

func rowErrors(t *testing.T, err error) []error {
	t.Helper()
	var byRow *batching.BatchError
	require.ErrorAs(t, err, &byRow)
	return byRow.Errs
}

func assertBlames(t *testing.T, name string, err error) {
	t.Helper()
	var nodeErr *pipeline.NodeError
	require.ErrorAs(t, err, &nodeErr)
	assert.Equal(t, name, nodeErr.Node)
}

func assertCrashed(t *testing.T, name string, err error) {
	t.Helper()
	assertBlames(t, name, err)
	var panicErr *batching.PanicError
	require.ErrorAs(t, err, &panicErr)
	assert.Contains(t, string(panicErr.Stack), "pipeline_test.", "the stack is the one at fault")
}

// eachCrash runs a test in a bubble for each of the crashes.
func eachCrash(t *testing.T, test func(t *testing.T, crash func())) {
	t.Helper()
	for name, crash := range crashes {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { test(t, crash) })
		})
	}
}

// A gate holds its callers until it is opened, and counts them.
type gate struct {
	open    chan struct{}
	entered atomic.Int64
}

func newGate() *gate { return &gate{open: make(chan struct{})} }

func (g *gate) row(x int) (int, error) {
	g.entered.Add(1)
	<-g.open
	return x, nil
}

func (g *gate) DoMany(ctx context.Context, in []int) ([]int, error) {
	g.entered.Add(1)
	select {
	case <-g.open:
		return in, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// held returns how many callers have come, once everything else is blocked.
func (g *gate) held() int {
	synctest.Wait()
	return int(g.entered.Load())
}
