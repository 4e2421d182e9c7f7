package pipeline_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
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

type graph = *pipeline.Graph[int, int]

// fronts are the ways to run one row. Each returns the row's error, or the call's.
var fronts = map[string]func(context.Context, graph) error{
	"Do": func(ctx context.Context, g graph) error {
		_, err := g.Do(ctx, 1)
		return err
	},
	"DoMany": func(ctx context.Context, g graph) error {
		_, err := g.DoMany(ctx, []int{1})
		return err
	},
	"Stream": func(ctx context.Context, g graph) error {
		_, errs := unzip(g.Stream(ctx, upTo(1)))
		return errors.Join(errs...)
	},
}

// eachFront runs a test in a bubble for each of the fronts. start returns once the
// row can get no further, with a function that waits for its error.
func eachFront(t *testing.T, test func(t *testing.T, start func(context.Context, graph) func() error)) {
	t.Helper()
	for name, front := range fronts {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				test(t, func(ctx context.Context, g graph) func() error {
					result := make(chan error, 1)
					go func() { result <- front(ctx, g) }()
					synctest.Wait()
					return func() error { return <-result }
				})
			})
		})
	}
}

// occupy holds the pool's worker until the function that it returns is called.
func occupy(t *testing.T, pool *batching.Pool) (release func()) {
	t.Helper()
	gate := newGate()
	b := newBatcher(t, pool, batching.QueueOptions{}, gate.DoMany)
	go func() { _, _ = b.Do(t.Context(), 0) }()
	require.Equal(t, 1, gate.held())
	return func() { close(gate.open) }
}

// behindBatcher returns a graph in which one batcher's worker reaches the stage.
func behindBatcher(t *testing.T, s pipeline.Stage[int, int]) graph {
	t.Helper()
	first := newBatcher(t, newPool(t), batching.QueueOptions{}, echo)
	return build(t, pipeline.Options{}, func(in node) node { return pipeline.Via(pipeline.Via(in, first), s).Named("stage") })
}

func newSwappable(t *testing.T, pool *batching.Pool, f batching.BatchFunc[int, int]) *batching.Swappable[int, int] {
	t.Helper()
	s, err := batching.NewSwappable(t.Context(), pool, batching.Version[int, int]{Func: f})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, s.Close()) })
	return s
}

func TestCancelledGraphLeavesTheQueueWhileEveryWorkerIsBusy(t *testing.T) {
	eachFront(t, func(t *testing.T, start func(context.Context, graph) func() error) {
		t.Helper()
		pool := newPool(t)
		b := newBatcher(t, pool, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, echo)
		defer occupy(t, pool)()
		ctx, cancel := context.WithCancel(t.Context())
		admitted, waiting := start(ctx, behindBatcher(t, b)), start(ctx, behindBatcher(t, b))
		assert.Equal(t, 1, b.NumEnqueued())
		cancel()
		assert.ErrorIs(t, admitted(), context.Canceled)
		assert.ErrorIs(t, waiting(), context.Canceled)
		assert.Zero(t, b.NumEnqueued())
	})
}

func TestCancelledGraphCancelsItsBatchWhileItsReaderIsAway(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := newGate()
		var cancelled atomic.Bool
		b := newBatcher(t, newPool(t), batching.QueueOptions{MaxBatchSize: 1}, func(ctx context.Context, in []int) ([]int, error) {
			if in[0] == 0 {
				return in, nil
			}
			defer cancelled.Store(true)
			return stuck.DoMany(ctx, in)
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		for _, err := range staging(t, pipeline.Options{ChunkSize: 1, ChunksInFlight: 2}, b).Stream(ctx, upTo(2)) {
			require.Equal(t, ctx.Err(), err, "a result, and after the cancellation its error")
			require.Equal(t, 1, stuck.held())
			cancel()
			synctest.Wait()
			assert.True(t, cancelled.Load())
		}
	})
}

func TestCancelledRequestLeavesTheQueueWhileAFunctionRuns(t *testing.T) {
	for name, describe := range map[string]func(in node, slow, staged func(node) node) node{
		"before": func(in node, slow, staged func(node) node) node { return pipeline.Join(slow(in), staged(in), add) },
		"after":  func(in node, slow, staged func(node) node) node { return pipeline.Join(staged(in), slow(in), add) },
		"forked": func(in node, slow, staged func(node) node) node {
			top := pipeline.Map(in, double)
			return pipeline.Join(slow(top), staged(top), add)
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				gate, b := newGate(), newBatcher(t, newPool(t), batching.QueueOptions{BatchTimeout: time.Hour}, echo)
				g := build(t, pipeline.Options{}, func(in node) node {
					return describe(in, func(n node) node { return pipeline.Map(n, gate.row) }, func(n node) node { return pipeline.Via(pipeline.Via(n, b), b) })
				})
				ctx, cancel := context.WithCancel(t.Context())
				go func() {
					defer close(gate.open)
					assert.Equal(t, 1, gate.held())
					assert.Equal(t, 1, b.NumEnqueued())
					cancel()
					synctest.Wait()
					assert.Zero(t, b.NumEnqueued())
				}()
				_, err := g.Do(ctx, 1)
				assert.Equal(t, context.Canceled, err)
			})
		})
	}
}

func TestClosingAStageRunsWhatItAdmittedAndRefusesTheRest(t *testing.T) {
	eachFront(t, func(t *testing.T, start func(context.Context, graph) func() error) {
		t.Helper()
		pool := newPool(t)
		b := newBatcher(t, pool, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, echo)
		g, release := behindBatcher(t, b), occupy(t, pool)
		admitted, waiting := start(t.Context(), g), start(t.Context(), g)
		go func() { assert.NoError(t, b.Close()) }()
		assert.ErrorIs(t, waiting(), batching.ErrClosed)
		assert.ErrorIs(t, start(t.Context(), g)(), batching.ErrClosed)
		release()
		assert.NoError(t, admitted())
		assert.EqualValues(t, 2, b.Stats().Refused.Closed)
	})
}

func TestShutdownAbortsRunningAndWaitingRows(t *testing.T) {
	eachFront(t, func(t *testing.T, start func(context.Context, graph) func() error) {
		t.Helper()
		stuck := newGate()
		defer close(stuck.open)
		b := newBatcher(t, newPool(t), batching.QueueOptions{}, func(_ context.Context, in []int) ([]int, error) {
			_, err := stuck.row(0)
			return in, err
		})
		g := behindBatcher(t, b)
		running, queued := start(t.Context(), g), start(t.Context(), g)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, b.Shutdown(ctx), context.DeadlineExceeded)
		for _, err := range []error{running(), queued()} {
			assertBlames(t, "stage", err)
			assert.ErrorIs(t, err, batching.ErrAborted)
		}
	})
}

func TestPriorityReachesTheStages(t *testing.T) {
	eachFront(t, func(t *testing.T, start func(context.Context, graph) func() error) {
		t.Helper()
		pool := newPool(t)
		g := behindBatcher(t, newBatcher(t, pool, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, echo))
		release := occupy(t, pool)
		low, high := start(t.Context(), g), start(batching.WithPriority(t.Context(), 1), g)
		assert.ErrorIs(t, low(), batching.ErrEvicted)
		release()
		assert.NoError(t, high())
	})
}

func TestDeadlineReachesTheStages(t *testing.T) {
	eachFront(t, func(t *testing.T, start func(context.Context, graph) func() error) {
		t.Helper()
		slow := func(_ context.Context, in []int) ([]int, error) {
			<-time.After(time.Second)
			return in, nil
		}
		g := behindBatcher(t, newBatcher(t, newPool(t), batching.QueueOptions{LatencyTarget: time.Minute}, slow))
		for range 20 { // the queue learns what a batch takes
			require.NoError(t, start(t.Context(), g)())
		}
		running := start(t.Context(), g) // an idle queue refuses nothing
		ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
		defer cancel()
		assert.ErrorIs(t, start(ctx, g)(), batching.ErrTooLate)
		assert.NoError(t, running())
	})
}

func TestUsersFunctionsNeverRunOnAWorker(t *testing.T) {
	offWorker := func(x int) int {
		stack := make([]byte, 1<<16)
		frames, _, _ := strings.Cut(string(stack[:runtime.Stack(stack, false)]), "created by")
		assert.NotContains(t, frames, "(*worker)")
		return x
	}
	pool := newPool(t)
	plain := newBatcher(t, pool, batching.QueueOptions{}, echo)
	g := build(t, pipeline.Options{ChunkSize: 2}, func(in node) node {
		first := pipeline.Via(in, plain)
		out := pipeline.Map(first, func(x int) (int, error) { return offWorker(x), nil })
		for _, option := range []batching.BatcherOption[int]{batching.WithSize(offWorker), batching.WithKey(offWorker)} {
			b, err := batching.NewBatcher(pool, batching.QueueOptions{}, echo, option)
			require.NoError(t, err)
			out = pipeline.Join(out, pipeline.Via(first, b), func(a, _ int) (int, error) { return offWorker(a), nil })
		}
		return pipeline.Join(out, pipeline.Via(first, plain), add)
	})
	_, err := g.DoMany(t.Context(), ints(20))
	require.NoError(t, err)
}

func TestFunctionsAreProfiledUnderTheCallersLabels(t *testing.T) {
	b := newBatcher(t, newPool(t), batching.QueueOptions{}, echo)
	var profile strings.Builder
	g := build(t, pipeline.Options{}, func(in node) node {
		return pipeline.Map(pipeline.Via(in, b), func(x int) (int, error) { return x, pprof.Lookup("goroutine").WriteTo(&profile, 1) })
	})
	require.NoError(t, fronts["Stream"](pprof.WithLabels(t.Context(), pprof.Labels("caller", "test")), g))
	for stack := range strings.SplitSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, "pprof.writeGoroutine") {
			assert.Contains(t, stack, `{"caller":"test"}`)
		}
	}
}

type embedsBatcher struct{ *batching.Batcher[int, int] }

func (embedsBatcher) DoMany(context.Context, []int) ([]int, error) { return nil, errBad }

func TestStageThatEmbedsABatcherKeepsItsOwnDoMany(t *testing.T) {
	g := staging(t, pipeline.Options{}, embedsBatcher{newBatcher(t, newPool(t), batching.QueueOptions{}, echo)})
	_, err := g.Do(t.Context(), 1)
	assert.ErrorIs(t, err, errBad)
}

func TestNoGoroutineWaitsForABatcherOrASwappable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t)
		b, s := newBatcher(t, pool, batching.QueueOptions{}, echo), newSwappable(t, pool, echo)
		g := build(t, pipeline.Options{ChunkSize: 2, ChunksInFlight: 500}, func(in node) node {
			return pipeline.Join(pipeline.Via(in, b), pipeline.Via(in, s), add)
		})
		release, before := occupy(t, pool), runtime.NumGoroutine()
		go func() {
			synctest.Wait()
			assert.Equal(t, 1000, b.NumEnqueued())
			assert.Less(t, runtime.NumGoroutine(), before+50)
			release()
		}()
		_, err := g.DoMany(t.Context(), ints(1000))
		require.NoError(t, err)
	})
}

func TestSwapsAndCancellationsLoseNoRow(t *testing.T) {
	pool, err := batching.NewPool(batching.Options{Workers: 3})
	require.NoError(t, err)
	defer pool.Close()
	s := newSwappable(t, pool, echo)
	b := newBatcher(t, pool, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 3}, echo)
	g := build(t, pipeline.Options{ChunkSize: 3}, func(in node) node {
		top := pipeline.Via(in, s)
		return pipeline.Via(pipeline.Join(pipeline.Via(top, b), pipeline.Via(top, s), add), b)
	})
	call := func(ctx context.Context, n int) (got []int, err error) {
		if n%2 == 1 {
			return g.DoMany(ctx, ints(n))
		}
		got, errs := unzip(g.Stream(ctx, upTo(n)))
		return got, errors.Join(errs...)
	}
	var wg sync.WaitGroup
	for range 4 {
		wg.Go(func() {
			for i := range 200 {
				ctx, cancel := context.WithCancel(t.Context())
				if i%2 == 0 {
					time.AfterFunc(rand.N(200*time.Microsecond), cancel)
				}
				n := 1 + rand.N(20)
				if got, err := call(ctx, n); err != nil {
					assert.EqualError(t, err, context.Canceled.Error())
				} else {
					assert.True(t, slices.EqualFunc(ints(n), got, func(x, y int) bool { return 2*x == y }), got)
				}
				cancel()
				if i%10 == 0 {
					assert.NoError(t, s.Swap(t.Context(), batching.Version[int, int]{Func: echo}))
				}
			}
		})
	}
	wg.Wait()
}
