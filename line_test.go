package batching_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

func TestWaitersGetRoomInArrivalOrder(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 1}, got.handler(m))
		schedule(t, q, 2)
		var waiters []*pending[struct{}]
		for _, size := range []int{4, 1, 3, 2} {
			waiters = append(waiters, startScheduleWait(t.Context(), q, size))
		}
		assert.ErrorIs(t, q.Schedule(task{size: 1}), batching.ErrQueueFull, "it fits, but would overtake")
		assert.Equal(t, 1, q.NumEnqueued())

		g.open()
		for _, w := range waiters {
			w.requireErr(t, nil)
		}
		assert.Equal(t, [][]int{{2}, {4}, {1, 3}, {2}}, got.sizes())
	})
}

func TestNoCallOvertakesAWaiter(t *testing.T) {
	inEachForm(t, func(t *testing.T, form callForm) {
		p, g := busyPool(t)
		var model spy
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 1}, model.run, sizeIsValue)
		startEach(t.Context(), b, 2, 3)
		late := form.start(t.Context(), b, 1)
		g.open()
		if form.waits {
			assert.Equal(t, [][]int{{2}, {3, 1}}, model.seen())
		} else {
			late.requireErr(t, batching.ErrQueueFull)
		}
	})
}

func TestWaiterMakesTheBatchReady(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		var got sink
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 1, BatchTimeout: time.Hour}, got.handler(m))
		schedule(t, q, 2)
		startScheduleWait(t.Context(), q, 3).requireErr(t, nil)
		assert.Equal(t, [][]int{{2}}, got.sizes())
	})
}

func TestWaitingTaskIsSplitOnceThereIsRoom(t *testing.T) {
	inSplittingModes(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2}, got.handler(m))
		schedule(t, q, 4, 1)
		w := startScheduleWait(t.Context(), q, 6)
		assert.False(t, w.returned())
		g.open()
		w.requireErr(t, nil)
		assert.Equal(t, [][]int{{4}, {1, 3}, {3}}, got.sizes())
	})
}

func TestCancelledWaiterLetsTheNextOneIn(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 1}, got.handler(m))
		schedule(t, q, 2)
		ctx, cancel := context.WithCancel(t.Context())
		large, small := startScheduleWait(ctx, q, 4), startScheduleWait(t.Context(), q, 1)
		cancel()
		large.requireErr(t, context.Canceled)
		small.requireErr(t, nil)

		closing := startErr(q.Close)
		g.open()
		closing.requireErr(t, nil)
		assert.Equal(t, [][]int{{2, 1}}, got.sizes())
	})
}

func TestScheduleWaitsContextBoundsOnlyTheWait(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{}, got.handler(m))
		ctx, cancel := context.WithCancel(t.Context())
		require.NoError(t, q.ScheduleWait(ctx, task{size: 1}))
		cancel()
		assert.ErrorIs(t, q.ScheduleWait(ctx, task{size: 2}), context.Canceled)
		g.open()
		assert.Equal(t, [][]int{{1}}, got.sizes())
	})
}

func TestLongDoManyRejoinsTheLineAfterEachBatch(t *testing.T) {
	for name, options := range map[string][]batching.BatcherOption[int]{
		"counted":  nil,
		"measured": {batching.WithSize(func(int) int { return 1 })},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				p, g := busyPool(t)
				var model spy
				b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 1}, model.run, options...)
				long := startDoMany(t.Context(), b, upTo(8)...)
				startDoMany(t.Context(), b, 11, 12, 13, 14)
				startEach(t.Context(), b, 21, 22)
				g.open()
				long.requireValue(t, negated(upTo(8)))
				assert.Equal(t, [][]int{{1, 2}, {3, 4}, {11, 12}, {21, 22}, {5, 6}, {13, 14}, {7, 8}}, model.seen())
			})
		})
	}
}

// A slowContext holds up whoever is about to wait on it.
type slowContext struct {
	context.Context
	gate gate
}

func (c slowContext) Done() <-chan struct{} {
	c.gate.wait()
	return c.Context.Done()
}

func TestWaiterThatWasAdmittedIgnoresALaterCancel(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		for range 10 { // the waiter sees either event first, by chance
			p, busy := busyPool(t)
			var got sink
			q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, got.handler(m))
			schedule(t, q, 1)
			ctx, cancel := context.WithCancel(t.Context())
			slow := slowContext{ctx, newGate(t)}
			w := startScheduleWait(slow, q, 1)
			busy.open()
			cancel()
			slow.gate.open()
			w.requireErr(t, nil)
			assert.Len(t, got.sizes(), 2)
		}
	})
}
