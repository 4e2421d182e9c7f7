package pipeline_test

import (
	"context"
	"iter"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/pipeline"
)

type fitter = func(context.Context, iter.Seq[int]) (int, error)

var fits = map[string]func(node, fitter) node{"Fit": pipeline.Fit[int, int], "FitMultiPass": pipeline.FitMultiPass[int, int]}

// twoPhases keeps its input for a second phase.
func twoPhases(in node) node {
	return pipeline.Fit(pipeline.Join(in.Named("kept"), pipeline.Fit(in, sum), add), sum)
}

func TestUnpreparedGraphRefusesToRun(t *testing.T) {
	in := pipeline.Input[int]()
	total := pipeline.Fit(in, sum)
	g, err := pipeline.Build(in, pipeline.Join(in, total, add), pipeline.Options{})
	require.NoError(t, err)
	_, err = g.Prepare(t.Context(), upTo(3))
	require.NoError(t, err)

	_, err = g.Do(t.Context(), 1)
	assert.Equal(t, pipeline.ErrNotPrepared, err)
	_, err = g.DoMany(t.Context(), nil)
	assert.Equal(t, pipeline.ErrNotPrepared, err)
	_, errs := unzip(g.Stream(t.Context(), upTo(3)))
	assert.Equal(t, []error{pipeline.ErrNotPrepared}, errs)
	_, err = pipeline.Fitted(g, total)
	assert.Equal(t, pipeline.ErrNotPrepared, err)
}

func TestEachPreparedGraphHasItsOwnValues(t *testing.T) {
	in := pipeline.Input[int]()
	total := pipeline.Fit(in, sum)
	g, err := pipeline.Build(in, pipeline.Join(in, total, add), pipeline.Options{})
	require.NoError(t, err)
	graphs := make(map[int]*pipeline.Graph[int, int])
	for rows, want := range map[int]int{0: 0, 3: 3, 5: 10} {
		g, err = g.Prepare(t.Context(), upTo(rows))
		require.NoError(t, err)
		graphs[want] = g
	}
	for want, g := range graphs {
		got, err := pipeline.Fitted(g, total)
		require.NoError(t, err)
		assert.Equal(t, want, got)
		got, err = g.Do(t.Context(), 100)
		require.NoError(t, err)
		assert.Equal(t, 100+want, got)
	}
	for _, other := range []node{in, {}, pipeline.Fit(in, sum)} {
		_, err = pipeline.Fitted(g, other)
		assert.ErrorContains(t, err, "not a fitted node of this graph")
	}
}

func TestOnlyWhatIsNeededRuns(t *testing.T) {
	var label, both, serving, read atomic.Int64
	g := build(t, pipeline.Options{}, func(in node) node {
		x := pipeline.Map(in, counted(&both))
		total := pipeline.Fit(pipeline.Join(x, pipeline.Map(in, counted(&label)), add), sum)
		return pipeline.Map(pipeline.Join(x, total, add), counted(&serving))
	})
	g, err := g.Prepare(t.Context(), upTo(10))
	require.NoError(t, err)
	_, err = g.Do(t.Context(), 1)
	require.NoError(t, err)
	_, err = mapping(t, pipeline.Options{}, double).Prepare(t.Context(), endless(&read))
	require.NoError(t, err)
	assert.Equal(t, []int64{10, 11, 1, 0}, []int64{label.Load(), both.Load(), serving.Load(), read.Load()})
}

func TestSecondPassNeedsFitMultiPass(t *testing.T) {
	twice := func(ctx context.Context, rows iter.Seq[int]) (int, error) {
		var total atomic.Int64
		var wg sync.WaitGroup
		for range 2 {
			wg.Go(func() {
				pass, _ := sum(ctx, rows)
				total.Add(int64(pass))
			})
		}
		wg.Wait()
		return int(total.Load()), nil
	}
	_, err := build(t, pipeline.Options{}, func(in node) node { return pipeline.Fit(in, twice) }).Prepare(t.Context(), upTo(5))
	assert.ErrorContains(t, err, "needs FitMultiPass")

	for _, dir := range []string{"", t.TempDir()} {
		g := build(t, pipeline.Options{ChunkSize: 2, SpillDir: dir}, func(in node) node { return pipeline.FitMultiPass(in, twice) })
		g, err = g.Prepare(t.Context(), upTo(5))
		require.NoError(t, err)
		got, _ := g.Do(t.Context(), 0)
		assert.Equal(t, 20, got)
	}
}

func TestFitterMayStopEarly(t *testing.T) {
	firstOver := func(_ context.Context, rows iter.Seq[int]) (int, error) {
		for x := range rows {
			if x > 6 {
				return x, nil
			}
		}
		return 0, errBad
	}
	opts := pipeline.Options{ChunkSize: 2}
	g, err := build(t, opts, func(in node) node { return pipeline.Fit(in, firstOver) }).
		Prepare(t.Context(), endless(new(atomic.Int64)))
	require.NoError(t, err)
	got, _ := g.Do(t.Context(), 0)
	assert.Equal(t, 7, got)

	g, err = build(t, opts, func(in node) node { return pipeline.Join(pipeline.Fit(in, firstOver), pipeline.Fit(in, sum), add) }).
		Prepare(t.Context(), upTo(101))
	require.NoError(t, err)
	got, _ = g.Do(t.Context(), 0)
	assert.Equal(t, 7+5050, got, "its neighbour still sees every row")
}

func TestSlowFitterStopsTheSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var read atomic.Int64
		g := build(t, pipeline.Options{ChunkSize: 10, ChunksInFlight: 2}, func(in node) node {
			return pipeline.Fit(in, func(context.Context, iter.Seq[int]) (int, error) {
				<-time.After(time.Hour)
				return int(read.Load()), nil
			})
		})
		prepared, err := g.Prepare(t.Context(), endless(&read))
		require.NoError(t, err)
		got, _ := prepared.Do(t.Context(), 0)
		assert.Equal(t, 40, got)
		assert.Equal(t, time.Hour, g.Nodes()[1].Time)
		assert.Zero(t, prepared.Nodes()[1].Time)
	})
}

func TestLaterPhasesHaveFullChunksAfterASlowSource(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var sizes []int
		g := build(t, pipeline.Options{ChunkSize: 4, ChunksInFlight: 1}, func(in node) node {
			later := pipeline.Join(in, pipeline.Fit(in, sum), add)
			return pipeline.Fit(pipeline.Via(later, intStage(func(_ context.Context, in []int) ([]int, error) {
				sizes = append(sizes, len(in))
				return in, nil
			})), sum)
		})
		_, err := g.Prepare(t.Context(), func(yield func(int) bool) {
			for x := 0; x < 10 && yield(x); x++ {
				<-time.After(time.Duration(x%3) * time.Second)
			}
		})
		require.NoError(t, err)
		assert.Equal(t, []int{4, 4, 2}, sizes)
		assert.Zero(t, g.Nodes()[1].Time, "waiting for rows is not the fitter's time")
	})
}

func TestFirstErrorEndsPrepareAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := make(chan int, 3)
		defer close(source)
		for x := range 3 {
			source <- x
		}
		var fitterSaw error
		g := build(t, pipeline.Options{ChunkSize: 2}, func(in node) node {
			x := pipeline.Join(pipeline.Via(in, newGate()), pipeline.Map(in, failAt(2)).Named("picky"), add)
			return pipeline.Fit(x, func(ctx context.Context, rows iter.Seq[int]) (int, error) {
				assert.Empty(t, slices.Collect(rows))
				fitterSaw = ctx.Err()
				return 0, fitterSaw
			})
		})
		prepared, err := g.Prepare(t.Context(), fromChan(source))
		assert.Nil(t, prepared)
		assert.EqualError(t, err, `pipeline: node "picky": row 2: bad row`)
		assert.ErrorIs(t, err, errBad)
		assert.Equal(t, context.Canceled, fitterSaw)
	})
}

func TestFailedFitterEndsPrepare(t *testing.T) {
	prepare := func(t *testing.T, fit func(node, fitter) node, f fitter) error {
		t.Helper()
		_, err := build(t, pipeline.Options{ChunkSize: 2}, func(in node) node {
			return pipeline.Join(fit(in, f).Named("fitter"), pipeline.Fit(in, sum), add)
		}).Prepare(t.Context(), upTo(100))
		return err
	}
	for _, fit := range fits {
		err := prepare(t, fit, func(context.Context, iter.Seq[int]) (int, error) { return 0, errBad })
		assert.Equal(t, &pipeline.NodeError{Node: "fitter", Err: errBad}, err)
		eachCrash(t, func(t *testing.T, crash func()) {
			t.Helper()
			assertCrashed(t, "fitter", prepare(t, fit, func(_ context.Context, rows iter.Seq[int]) (int, error) {
				for range rows {
					crash()
				}
				return 0, nil
			}))
		})
	}
}

func TestCrashEndsPrepare(t *testing.T) {
	eachCrash(t, func(t *testing.T, crash func()) {
		t.Helper()
		_, err := build(t, pipeline.Options{}, twoPhases).Prepare(t.Context(), func(yield func(int) bool) {
			upTo(3)(yield)
			crash()
		})
		assertCrashed(t, "kept", err)

		_, err = build(t, pipeline.Options{}, func(in node) node {
			return pipeline.Fit(pipeline.Map(twoPhases(in), func(int) (int, error) { crash(); return 0, nil }).Named("late"), sum)
		}).Prepare(t.Context(), upTo(3))
		assertCrashed(t, "late", err)
	})
}

func TestCancelledPrepareDropsAPartialFit(t *testing.T) {
	for _, fit := range fits {
		ctx, cancel := context.WithCancel(t.Context())
		seen := 0
		g := build(t, pipeline.Options{}, func(in node) node {
			return fit(in, func(_ context.Context, rows iter.Seq[int]) (int, error) {
				for range rows {
					seen++
					cancel()
				}
				return seen, nil
			})
		})
		_, err := g.Prepare(ctx, upTo(100))
		assert.Equal(t, context.Canceled, err)
		assert.Equal(t, 1, seen)
	}
}
