package pipeline_test

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

// A twin is a node, and the same computation in a plain loop.
type twin struct {
	node
	name   string
	inputs []*twin
	index  bool // its argument is the row's index
	fitted bool
	value  int // if fitted
	salt   int
	flaky  bool
	calls  atomic.Int64
}

// poison marks inputs that flaky nodes may fail on. Training data has none.
const poison = 1

func (w *twin) apply(a, b int) (int, error) {
	x := (a*31+b*17+w.salt)%1000*2 | (a|b)&poison
	if w.flaky && x%3 == 0 && x&poison != 0 {
		return -1, errBad
	}
	return x, nil
}

func (w *twin) join(a, b int) (int, error) {
	w.calls.Add(1)
	return w.apply(a, b)
}

func (w *twin) row(a int) (int, error) { return w.join(a, 0) }

// batch works in place.
func (w *twin) batch(_ context.Context, in []int) ([]int, error) {
	errs := make([]error, len(in))
	for i, a := range in {
		in[i], errs[i] = w.row(a)
	}
	return in, &batching.BatchError{Errs: errs}
}

// fold depends on the order of the rows.
func (w *twin) fold(_ context.Context, rows iter.Seq[int]) (state int, _ error) {
	for x := range rows {
		state, _ = w.apply(state, x)
	}
	return state, nil
}

// eval returns the node's value in a row, and the row's error.
func (w *twin) eval(index, in int) (int, error) {
	var args [2]int
	switch {
	case w.fitted:
		return w.value, nil
	case w.index:
		args[0] = 2 * index
	case w.inputs == nil:
		return in, nil
	}
	for i, input := range w.inputs {
		var err error
		if args[i], err = input.eval(index, in); err != nil {
			return 0, err
		}
	}
	x, err := w.apply(args[0], args[1])
	if err != nil {
		return 0, &pipeline.NodeError{Node: w.name, Err: err}
	}
	return x, nil
}

func (w *twin) evalAll(in []int) (vals []int, errs []error) {
	for index, x := range in {
		v, err := w.eval(index, x)
		vals, errs = append(vals, v), append(errs, err)
	}
	return vals, errs
}

// randomGraph returns twins of which the first is the input and the last the output.
func randomGraph(t *testing.T, rng *rand.Rand, training []int) []*twin {
	t.Helper()
	pool := newPool(t)
	twins := []*twin{{node: pipeline.Input[int]()}}
	for i := range rng.IntN(14) {
		a, b := twins[len(twins)-1-rng.IntN(min(2, len(twins)))], twins[rng.IntN(len(twins))]
		w := &twin{name: fmt.Sprint("n", i), inputs: []*twin{a}, salt: rng.IntN(1000), flaky: rng.IntN(3) == 0}
		switch kind := rng.IntN(12); kind {
		case 0:
			w.node = pipeline.Map(a.node, w.row)
		case 1:
			w.node = pipeline.Via(a.node, intStage(w.batch))
		case 2, 3:
			opts := batching.QueueOptions{MaxBatchSize: 1 + rng.IntN(8), MaxEnqueuedBatches: 1}
			w.node = pipeline.Via(a.node, newBatcher(t, pool, opts, w.batch))
		case 4:
			w.index, w.inputs = true, nil
			w.node = pipeline.Generate(func(index int64) (int, error) { return w.row(2 * int(index)) })
		case 5, 6:
			w.fitted = true
			w.node = fits[[]string{"Fit", "FitMultiPass"}[kind-5]](a.node, w.fold)
			rows, _ := a.evalAll(training)
			w.value, _ = w.fold(t.Context(), slices.Values(rows))
		default:
			w.inputs = append(w.inputs, b)
			w.node = pipeline.Join(a.node, b.node, w.join)
		}
		w.Named(w.name)
		twins = append(twins, w)
	}
	return twins
}

func TestRandomGraphsMatchAPlainLoop(t *testing.T) {
	dir := t.TempDir()
	for seed := range uint64(200) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			training, serving := make([]int, rng.IntN(30)), make([]int, 1+rng.IntN(30))
			for i := range training {
				training[i] = rng.IntN(1000) &^ poison
			}
			for i := range serving {
				serving[i] = rng.IntN(1000)
			}
			opts := pipeline.Options{ChunkSize: rng.IntN(8), ChunksInFlight: rng.IntN(4), Workers: rng.IntN(3)}
			if rng.IntN(2) == 0 {
				opts.SpillDir, opts.CompressSpill = dir, rng.IntN(8) == 0
			}
			twins := randomGraph(t, rng, training)
			out := twins[len(twins)-1]
			assertOnceARow := func(rows []int) {
				for _, w := range twins {
					assert.LessOrEqual(t, w.calls.Swap(0), int64(len(rows)), w.name)
				}
			}

			g, err := pipeline.Build(twins[0].node, out.node, opts)
			require.NoError(t, err)
			g, err = g.Prepare(t.Context(), slices.Values(training))
			require.NoError(t, err)
			assertOnceARow(training)
			want, wantErrs := out.evalAll(serving)

			got, errs := unzip(g.Stream(t.Context(), slices.Values(serving)))
			assert.Equal(t, want, got)
			assert.Equal(t, wantErrs, errs)
			assertOnceARow(serving)

			got, err = g.DoMany(t.Context(), serving)
			if errs = make([]error, len(serving)); err != nil {
				errs = rowErrors(t, err)
			}
			assert.Equal(t, want, got)
			assert.Equal(t, wantErrs, errs)
			assertOnceARow(serving)

			one, err := g.Do(t.Context(), serving[0])
			assert.Equal(t, want[0], one)
			assert.Equal(t, wantErrs[0], err)
		})
	}
}
