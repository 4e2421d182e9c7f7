package pipeline_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

func TestIndependentNodesRunAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate := newGate()
		g := build(t, pipeline.Options{}, func(in node) node {
			maps := pipeline.Join(pipeline.Map(in, gate.row), pipeline.Map(in, gate.row), add)
			return pipeline.Join(maps, pipeline.Via(in, gate), add)
		})
		go func() {
			assert.Equal(t, 3, gate.held())
			close(gate.open)
		}()
		got, err := g.Do(t.Context(), 1)
		require.NoError(t, err)
		assert.Equal(t, 3, got)
	})
}

func TestOptionsLimitWhatRunsAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stage, function := newGate(), newGate()
		g := build(t, pipeline.Options{ChunkSize: 2, ChunksInFlight: 5, Workers: 3}, func(in node) node {
			return pipeline.Map(pipeline.Via(in, stage), function.row)
		})
		go func() {
			assert.Equal(t, 5, stage.held(), "a stage takes no worker")
			close(stage.open)
			assert.Equal(t, 3, function.held())
			close(function.open)
		}()
		got, err := g.DoMany(t.Context(), ints(100))
		require.NoError(t, err)
		assert.Equal(t, ints(100), got)
	})
}

func TestGraphsAndDirectCallersShareBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(t, newPool(t), batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Hour},
			func(_ context.Context, in []int) ([]int, error) { return slices.Repeat([]int{len(in)}, len(in)), nil })
		g := staging(t, pipeline.Options{}, b)
		var wg sync.WaitGroup
		for _, do := range []func(context.Context, int) (int, error){g.Do, g.Do, staging(t, pipeline.Options{}, g).Do, b.Do} {
			wg.Go(func() {
				size, err := do(t.Context(), 0)
				assert.NoError(t, err)
				assert.Equal(t, 4, size)
			})
		}
		wg.Wait()
	})
}

func TestStageOwnsItsSlices(t *testing.T) {
	var kept [][]int
	vandal := intStage(func(_ context.Context, in []int) ([]int, error) {
		for _, earlier := range kept {
			clear(earlier)
		}
		kept = append(kept, in)
		for i := range in {
			in[i] *= 10
		}
		return in, nil
	})
	g := build(t, pipeline.Options{ChunkSize: 2, ChunksInFlight: 1}, func(in node) node {
		first := pipeline.Via(in, vandal)
		return pipeline.Join(pipeline.Join(in, first, add), pipeline.Via(first, vandal), add)
	})
	in := ints(5)
	got, err := g.DoMany(t.Context(), in)
	require.NoError(t, err)
	assert.Equal(t, []int{0, 111, 222, 333, 444}, got)
	assert.Equal(t, ints(5), in)
}

func TestFailedRowSkipsOnlyWhatIsDownstream(t *testing.T) {
	var sibling atomic.Int64
	var staged [][]int
	g := build(t, pipeline.Options{}, func(in node) node {
		after := pipeline.Via(pipeline.Map(in, failAt(1)).Named("picky"), intStage(func(_ context.Context, in []int) ([]int, error) {
			staged = append(staged, in)
			return in, nil
		}))
		return pipeline.Join(after, pipeline.Map(in, counted(&sibling)), add)
	})
	got, err := g.DoMany(t.Context(), ints(3))
	assert.Equal(t, []int{0, 0, 4}, got)
	assert.Equal(t, []error{nil, &pipeline.NodeError{Node: "picky", Err: errBad}, nil}, rowErrors(t, err))
	assert.EqualValues(t, 3, sibling.Load())

	_, err = g.Do(t.Context(), 1)
	assert.EqualError(t, err, `pipeline: node "picky": bad row`)
	assert.Equal(t, [][]int{{0, 2}}, staged, "a stage is never called with nothing")
}

func TestStageThatBreaksItsContractFailsItsChunk(t *testing.T) {
	byRow := func(n int) error { return &batching.BatchError{Errs: slices.Repeat([]error{errBad}, n)} }
	for want, c := range map[string]struct {
		results int
		err     error
	}{
		"1 results for 2 inputs":                               {1, nil},
		"3 results for 2 inputs":                               {3, nil},
		"0 results for 2 inputs":                               {0, (*batching.BatchError)(nil)},
		"BatchError with 3 entries for 2 inputs":               {2, byRow(3)},
		"0 results and a BatchError with 2 entries for 2 inpu": {0, byRow(2)},
		"bad row": {2, errBad},
	} {
		g := staging(t, pipeline.Options{ChunkSize: 2}, intStage(func(_ context.Context, in []int) ([]int, error) {
			if len(in) == 1 {
				return in, nil
			}
			return slices.Repeat([]int{7}, c.results), c.err
		}))
		got, err := g.DoMany(t.Context(), ints(3))
		errs := rowErrors(t, err)
		assert.Equal(t, []int{0, 0, 2}, got)
		assert.ErrorContains(t, errs[0], want)
		assertBlames(t, "stage", errs[1])
		assert.NoError(t, errs[2])
	}
}

func TestWrappedBatchErrorStillFailsByRow(t *testing.T) {
	inner := mapping(t, pipeline.Options{}, failAt(1))
	g := staging(t, pipeline.Options{}, intStage(func(ctx context.Context, in []int) ([]int, error) {
		out, err := inner.DoMany(ctx, in)
		return out, fmt.Errorf("inner: %w", err)
	}))
	got, err := g.DoMany(t.Context(), ints(3))
	assert.Equal(t, []int{0, 0, 2}, got)
	assert.EqualError(t, rowErrors(t, err)[1], `pipeline: node "stage": pipeline: node "f": bad row`)
}

func TestCrashFailsOnlyItsRows(t *testing.T) {
	eachCrash(t, func(t *testing.T, crash func()) {
		t.Helper()
		odd := func(x int) (int, error) {
			if x%2 == 1 {
				crash()
			}
			return identity(x)
		}
		for name, describe := range map[string]func(node) node{
			"map":      func(in node) node { return pipeline.Map(in, odd) },
			"join":     func(in node) node { return pipeline.Join(in, in, func(a, _ int) (int, error) { return odd(a) }) },
			"generate": func(node) node { return pipeline.Generate(func(i int64) (int, error) { return odd(int(i)) }) },
		} {
			g := build(t, pipeline.Options{ChunkSize: 4, Workers: 1}, func(in node) node { return describe(in).Named(name) })
			got, err := g.DoMany(t.Context(), ints(7))
			assert.Equal(t, []int{0, 0, 2, 0, 4, 0, 6}, got)
			for row, err := range rowErrors(t, err) {
				if row%2 == 1 {
					assertCrashed(t, name, err)
				} else {
					assert.NoError(t, err)
				}
			}
		}

		g := staging(t, pipeline.Options{ChunkSize: 1}, intStage(func(_ context.Context, in []int) ([]int, error) {
			_, err := odd(in[0])
			return in, err
		}))
		got, err := g.DoMany(t.Context(), ints(3))
		assert.Equal(t, []int{0, 0, 2}, got)
		assertCrashed(t, "stage", rowErrors(t, err)[1])
	})
}

func TestCrashOnTheCallersGoroutineLeavesNothingRunning(t *testing.T) {
	eachCrash(t, func(t *testing.T, crash func()) {
		t.Helper()
		gate := newGate()
		g := build(t, pipeline.Options{}, func(in node) node {
			crashing := pipeline.Map(in, func(int) (int, error) { crash(); return 0, nil }).Named("f")
			return pipeline.Join(crashing, pipeline.Via(in, gate), add)
		})
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			_, err := g.Do(t.Context(), 0)
			assert.ErrorContains(t, err, `"f": batching: panic: boom`)
		}()
		assert.Equal(t, 1, gate.held())
		select {
		case <-ended:
			t.Error("Do ended before its stage")
		default:
		}
		close(gate.open)
		<-ended
	})
}

func TestCancellingStopsBetweenRowsAndInStages(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var rows, downstream atomic.Int64
		stuck := newGate()
		defer close(stuck.open)
		b := newBatcher(t, newPool(t), batching.QueueOptions{}, stuck.DoMany)
		g := build(t, pipeline.Options{ChunkSize: 100, ChunksInFlight: 1}, func(in node) node {
			slow := pipeline.Map(in, func(x int) (int, error) {
				<-time.After(time.Second)
				return counted(&rows)(x)
			})
			return pipeline.Map(pipeline.Join(slow, pipeline.Via(in, b), add), counted(&downstream))
		})
		for _, n := range []int{1, 100, 1000} {
			rows.Store(0)
			ctx, cancel := context.WithTimeout(t.Context(), 2500*time.Millisecond)
			got, err := g.DoMany(ctx, ints(n))
			cancel()
			assert.Equal(t, context.DeadlineExceeded, err)
			assert.Nil(t, got)
			assert.EqualValues(t, min(n, 3), rows.Load())
		}
		assert.Zero(t, downstream.Load())
	})
}

func TestEndedContextRunsNothing(t *testing.T) {
	var calls atomic.Int64
	g := mapping(t, pipeline.Options{}, counted(&calls))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := g.Do(ctx, 1)
	assert.Equal(t, context.Canceled, err)
	_, errs := unzip(g.Stream(ctx, endless(&calls)))
	assert.Equal(t, []error{context.Canceled}, errs)
	assert.Zero(t, calls.Load())
}

func TestGraphInsideABatchCannotDeadlockItsPool(t *testing.T) {
	pool := newPool(t)
	g := staging(t, pipeline.Options{}, newBatcher(t, pool, batching.QueueOptions{}, echo))
	_, err := newBatcher(t, pool, batching.QueueOptions{}, g.DoMany).Do(t.Context(), 1)
	assert.ErrorIs(t, err, batching.ErrNestedCall)
}

func TestAllocationsDoNotGrowWithRows(t *testing.T) {
	g := build(t, pipeline.Options{}, func(in node) node {
		return pipeline.Join(pipeline.Map(in, double), pipeline.Via(in, intStage(echo)), add)
	})
	in := ints(50_000)
	allocs := testing.AllocsPerRun(2, func() {
		_, _ = g.DoMany(t.Context(), in)
		for _, err := range g.Stream(t.Context(), slices.Values(in)) {
			if err != nil {
				t.Error(err)
			}
		}
	})
	assert.Less(t, allocs, float64(len(in))/25)
}

func TestGraphKeepsNothingThatBelongsToABubble(t *testing.T) {
	g := mapping(t, pipeline.Options{ChunkSize: 2}, identity)
	for range 2 {
		synctest.Test(t, func(t *testing.T) {
			got, err := g.DoMany(t.Context(), ints(9))
			require.NoError(t, err)
			assert.Equal(t, ints(9), got)
		})
	}
}
