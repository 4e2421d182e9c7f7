package batching_test

import (
	"context"
	"math"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// A sizeFunc is a task whose Size method the test writes.
type sizeFunc func() int

func (f sizeFunc) Size() int { return f() }

func TestTasksJoinTheLastBatchOrStartOne(t *testing.T) {
	for _, c := range []struct {
		name         string
		opts         batching.QueueOptions
		sizes        []int
		whole, split [][]int
	}{
		{"one too many", batching.QueueOptions{MaxBatchSize: 32}, []int{30, 4}, [][]int{{30}, {4}}, [][]int{{30, 2}, {2}}},
		{"exact fit", batching.QueueOptions{MaxBatchSize: 4}, []int{1, 3, 4}, [][]int{{1, 3}, {4}}, [][]int{{1, 3}, {4}}},
		{"no going back", batching.QueueOptions{MaxBatchSize: 4}, []int{3, 2, 1}, [][]int{{3}, {2, 1}}, [][]int{{3, 1}, {1, 1}}},
		{"low task limit", batching.QueueOptions{MaxBatchSize: 5, MaxTaskSize: 2}, []int{2, 2, 2}, [][]int{{2, 2}, {2}}, [][]int{{2, 2, 1}, {1}}},
		{"high task limit", batching.QueueOptions{MaxBatchSize: 4, MaxTaskSize: 16}, []int{1, 13}, nil, [][]int{{1, 3}, {4}, {4}, {2}}},
		{"no empty piece", batching.QueueOptions{MaxBatchSize: 4}, []int{4, 8}, nil, [][]int{{4}, {4}, {4}}},
	} {
		for m, want := range map[splitMode][][]int{unsplit: c.whole, eager: c.split, lazy: c.split} {
			if want == nil {
				continue
			}
			bubble(t, c.name+"/"+string(m), func(t *testing.T) {
				p, g := busyPool(t)
				var got sink
				schedule(t, newQueue(t, p, c.opts, got.handler(m)), c.sizes...)
				g.open()
				assert.Equal(t, want, got.sizes())
			})
		}
	}
}

func TestReadyBatchFillsUntilAWorkerTakesIt(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{BatchTimeout: time.Second}, got.handler(m))
		schedule(t, q, 1)
		synctest.Sleep(time.Minute)
		schedule(t, q, 2)
		g.open()
		assert.Equal(t, [][]int{{1, 2}}, got.sizes(), "an overdue batch does not wait again")
	})
}

func TestLaterArrivalsDoNotExtendTheTimeout(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		var got sink
		q := newQueue(t, soloPool(t), batching.QueueOptions{BatchTimeout: 3 * time.Second}, got.handler(m))
		for size := 1; size <= 3; size++ {
			assert.Empty(t, got.sizes())
			schedule(t, q, size)
			synctest.Sleep(time.Second)
		}
		assert.Equal(t, [][]int{{1, 2, 3}}, got.sizes())
	})
}

func TestRefusedTaskIsNotEnqueued(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2}, got.handler(m))
		schedule(t, q, 4, 1)
		limit := map[splitMode]int{unsplit: 4, eager: 8, lazy: 8}[m]
		assert.Equal(t, limit, q.MaxTaskSize())

		assert.ErrorIs(t, q.Schedule(task{size: limit}), batching.ErrQueueFull)
		for size, want := range map[int]error{
			0:           batching.ErrInvalidSize,
			-1:          batching.ErrInvalidSize,
			math.MinInt: batching.ErrInvalidSize,
			limit + 1:   batching.ErrTaskTooLarge,
			math.MaxInt: batching.ErrTaskTooLarge,
		} {
			for _, err := range []error{q.Schedule(task{size: size}), q.ScheduleWait(t.Context(), task{size: size})} {
				assert.ErrorIs(t, err, want, "size %d", size)
				assert.NotErrorIs(t, err, batching.ErrQueueFull, "size %d", size)
			}
		}
		assert.Equal(t, 3, q.Capacity())
		g.open()
		assert.Equal(t, [][]int{{4}, {1}}, got.sizes())
	})
}

func TestTaskThatCanNeverFitIsTooLarge(t *testing.T) {
	inSplittingModes(t, func(t *testing.T, m splitMode) {
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2, MaxTaskSize: 100}, new(sink).handler(m))
		assert.Equal(t, 8, q.MaxTaskSize())
		assert.ErrorIs(t, q.Schedule(task{size: 9}), batching.ErrTaskTooLarge)
		schedule(t, q, 8)
	})
}

func TestMaxTaskSizeAppliesThoughTheOpenBatchHasRoom(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxTaskSize: 2, BatchTimeout: time.Hour}, new(sink).handler(m))
		schedule(t, q, 2)
		assert.ErrorIs(t, q.Schedule(task{size: 3}), batching.ErrTaskTooLarge)
	})
}

func TestTaskOfTooManyPiecesIsTooLarge(t *testing.T) {
	inSplittingModes(t, func(t *testing.T, m splitMode) {
		const pieces = 1<<20 + 1
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: math.MaxInt}, new(sink).handler(m))
		assert.ErrorIs(t, q.Schedule(task{size: pieces}), batching.ErrTaskTooLarge)
		assert.Zero(t, q.NumEnqueued())
	})
}

func TestHugeLimitsDoNotOverflow(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		const most = math.MaxInt
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{
			MaxBatchSize: most, MaxEnqueuedBatches: most, MaxTaskSize: most, MaxInFlight: most, BatchTimeout: math.MaxInt64,
		}, got.handler(m))
		synctest.Sleep(time.Second)
		schedule(t, q, most-1, 1, most, 1)
		assert.Equal(t, most, q.Capacity())
		g.open()
		synctest.Sleep(1000 * time.Hour)
		assert.Equal(t, [][]int{{most - 1, 1}, {most}}, got.sizes())
		require.NoError(t, q.Close())
		assert.Len(t, got.sizes(), 3)
	})
}

func TestSizeIsReadOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var reads atomic.Int64
		growing := sizeFunc(func() int { return int(reads.Add(1)) })
		var sizes journal[int]
		q := newQueue(t, soloPool(t), batching.QueueOptions{BatchTimeout: time.Hour}, batching.Handler[sizeFunc]{
			Process: func(_ context.Context, b *batching.Batch[sizeFunc]) error {
				sizes.add(b.Size())
				return nil
			},
		})
		for range 3 {
			require.NoError(t, q.Schedule(growing))
		}
		require.NoError(t, q.Close())
		assert.EqualValues(t, 3, reads.Load())
		assert.Equal(t, []int{1 + 2 + 3}, sizes.all())
	})
}

func TestProcessMayKeepAndChangeItsBatch(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		var kept journal[*batching.Batch[task]]
		h := new(sink).handler(m)
		h.Process = func(_ context.Context, b *batching.Batch[task]) error {
			b.Tasks()[0].id *= -1
			_ = append(b.Tasks(), task{-1, -1})
			kept.add(b)
			return nil
		}
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 2, BatchTimeout: time.Hour}, h)
		for id := range 8 {
			require.NoError(t, q.Schedule(task{id, 1}))
			synctest.Wait()
		}
		require.Len(t, kept.all(), 4)
		for i, b := range kept.all() {
			assert.Equal(t, []task{{-2 * i, 1}, {2*i + 1, 1}}, b.Tasks())
			assert.Equal(t, 2, b.Size())
		}
	})
}

func TestCallbacksMayUseTheirQueue(t *testing.T) {
	inSplittingModes(t, func(t *testing.T, m splitMode) {
		var q *batching.Queue[task]
		var used journal[string]
		use := func(by string) {
			_, _, _ = q.Stats(), q.Capacity(), q.NumEnqueued()
			used.add(by)
		}
		q = newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 1}, batching.Handler[task]{
			Process: func(_ context.Context, b *batching.Batch[task]) error {
				use("Process")
				if b.Tasks()[0].id == 1 {
					return errBoom
				}
				return nil
			},
			Split: func(whole task, sizes []int) ([]task, error) {
				use("Split")
				return cut(whole, sizes)
			},
			LazySplit: m == lazy,
			Fail: func(task, error) {
				use("Fail")
				assert.NoError(t, q.Schedule(task{2, 1}))
			},
		})
		require.NoError(t, q.Schedule(task{1, 2}))
		synctest.Wait()
		assert.Equal(t, []string{"Split", "Process", "Fail", "Process", "Fail", "Process", "Process"}, used.all())
	})
}

func TestZeroOptionsAreUseful(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		got := sink{then: newGate(t).wait}
		q := newQueue(t, newPool(t, batching.Options{}), batching.QueueOptions{}, got.handler(m))
		assert.Equal(t, 10*1000, q.Capacity())
		workers := runtime.GOMAXPROCS(0)
		for range workers + 1 {
			schedule(t, q, 1)
			synctest.Wait()
		}
		assert.Len(t, got.sizes(), workers)
	})
}

func TestBadOptionsAreRefusedWithFieldAndValue(t *testing.T) {
	p := soloPool(t)
	h := new(sink).handler(unsplit)
	for want, opts := range map[string]batching.QueueOptions{
		"MaxBatchSize is -1":       {MaxBatchSize: -1},
		"BatchTimeout is -2s":      {BatchTimeout: -2 * time.Second},
		"MaxEnqueuedBatches is -3": {MaxEnqueuedBatches: -3},
		"MaxTaskSize is -4":        {MaxTaskSize: -4},
		"MaxInFlight is -5":        {MaxInFlight: -5},
		"MaxTaskSize is 7":         {MaxTaskSize: 7, MaxBatchSize: 6},
		"MaxTaskSize is 1001":      {MaxTaskSize: 1001},
	} {
		_, err := batching.NewQueue(p, opts, h)
		assert.ErrorContains(t, err, want)
		_, err = batching.NewBatcher(p, opts, negate)
		assert.ErrorContains(t, err, want)
	}
	for want, workers := range map[string]int{"Workers is -1": -1, "Workers is 65537": 65537} {
		_, err := batching.NewPool(batching.Options{Workers: workers})
		assert.ErrorContains(t, err, want)
		_, err = batching.NewSharedScheduler[task](batching.Options{Workers: workers})
		assert.ErrorContains(t, err, want)
	}
}

func TestMissingArgumentsAreRefusedByName(t *testing.T) {
	p, opts := soloPool(t), batching.QueueOptions{}
	h := new(sink).handler(lazy)
	for want, bad := range map[string]batching.Handler[task]{
		"Process": {},
		"Split":   {Process: h.Process, LazySplit: true, Fail: h.Fail},
		"Fail":    {Process: h.Process, LazySplit: true, Split: h.Split},
	} {
		_, err := batching.NewQueue(p, opts, bad)
		assert.ErrorContains(t, err, "Handler."+want)
	}
	_, err := batching.NewQueue(nil, opts, h)
	assert.ErrorContains(t, err, "pool")
	_, err = batching.NewBatcher[int, int](p, opts, nil)
	assert.ErrorContains(t, err, "BatchFunc")
	_, err = batching.NewBatcher(p, opts, negate, nil)
	assert.ErrorContains(t, err, "BatcherOption")
}
