package batching_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

func TestQueuedCallerReturnsAtItsDeadlineAndFreesItsSlot(t *testing.T) {
	inEachForm(t, func(t *testing.T, form callForm) {
		p, g := busyPool(t)
		var model spy
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 3}, model.run)
		ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
		defer cancel()
		startDo(t.Context(), b, 1)
		call := form.start(ctx, b, 2)
		startEach(t.Context(), b, 3, 4)

		synctest.Sleep(10*time.Second - 1)
		assert.False(t, call.returned())
		synctest.Sleep(1)
		call.requireErr(t, context.DeadlineExceeded)
		assert.Zero(t, b.Stats().Waiting)
		form.start(ctx, b, 5).requireErr(t, context.DeadlineExceeded)
		g.open()
		assert.Equal(t, [][]int{{1}, {3}, {4}}, model.seen())
	})
}

func TestEmptiedBatchNeitherRunsNorLendsItsAge(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var model spy
		b := newBatcher(t, soloPool(t), batching.QueueOptions{BatchTimeout: 2 * time.Second}, model.run)
		ctx, cancel := context.WithCancel(t.Context())
		startDo(ctx, b, 1)
		cancel()
		synctest.Sleep(time.Second)
		startDo(t.Context(), b, 2)
		synctest.Sleep(time.Second)
		assert.Empty(t, model.seen())
		synctest.Sleep(time.Second)
		assert.Equal(t, [][]int{{2}}, model.seen())
	})
}

func TestCancellingMostOfAWaveHarmsNobodyElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		model := spy{then: g.wait}
		b := newBatcher(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 10, MaxEnqueuedBatches: 4, BatchTimeout: time.Second}, model.run)
		doomed, cancel := context.WithCancel(t.Context())
		var calls []*pending[int]
		for n := range 100 { // 10 run, 40 are queued and 50 wait for room
			ctx := doomed
			if n%5 == 0 {
				ctx = t.Context()
			}
			calls = append(calls, startDo(ctx, b, n))
		}
		cancel()
		synctest.Wait()
		g.open()
		synctest.Sleep(time.Second)
		for n, call := range calls {
			if n%5 == 0 {
				call.requireValue(t, -n)
			} else {
				call.requireErr(t, context.Canceled)
			}
		}
		assert.Len(t, slices.Concat(model.seen()[1:]...), 90/5)
		assert.Equal(t, 40, b.Capacity())
		for i, call := range startEach(t.Context(), b, upTo(100)...) {
			call.requireValue(t, -i-1)
		}
	})
}

func TestWorkerDropsItemsWhoseContextHasEnded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var model spy
		ctx, cancel := context.WithCancel(t.Context())
		p, g := soloPool(t), newGate(t)
		// The worker ends the context itself, just before it takes the batch.
		schedule(t, newQueue(t, p, batching.QueueOptions{}, handle(func([]task) { g.wait(); cancel() })), 1)
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 4}, model.run, sizeIsValue)
		calls := startEach(ctx, b, 4, 3)
		startDo(t.Context(), b, 1)
		g.open()
		for _, call := range calls {
			call.requireErr(t, context.Canceled)
		}
		assert.Equal(t, [][]int{{1}}, model.seen())
		assert.EqualValues(t, 1, b.Stats().Size)
	})
}

func TestCancelledDoManyLeavesEveryStage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		model := spy{then: g.wait}
		b := newBatcher(t, newPool(t, batching.Options{Workers: 2}), batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 2}, model.run)
		ctx, cancel := context.WithCancel(t.Context())
		in := upTo(11)
		call := startDoMany(ctx, b, in...)
		cancel()
		call.requireErr(t, context.Canceled)
		assert.Nil(t, call.val)
		clear(in)
		for _, batchCtx := range model.contexts.all() {
			assert.ErrorIs(t, batchCtx.Err(), context.Canceled)
		}
		g.open()
		assert.ElementsMatch(t, [][]int{{1, 2}, {3, 4}}, model.seen())
		assert.EqualValues(t, 8, b.Stats().Cancelled)
		assert.Equal(t, batching.Refusals{Cancelled: 3}, b.Stats().Refused)
		assert.Equal(t, 4, b.Capacity())
	})
}

func TestBatchIsCancelledWhenItsLastCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := spy{then: newGate(t).wait}
		b := newBatcher(t, soloPool(t), pairs, model.run)
		first, cancelFirst := context.WithCancel(t.Context())
		second, cancelSecond := context.WithCancel(t.Context())
		calls := []*pending[int]{startDo(first, b, 1), startDo(second, b, 2)}
		require.Len(t, model.seen(), 1)
		batchCtx := model.contexts.all()[0]
		woken := startErr(func() error { <-batchCtx.Done(); return batchCtx.Err() })

		cancelFirst()
		calls[0].requireErr(t, context.Canceled)
		assert.False(t, woken.returned())
		cancelSecond()
		calls[1].requireErr(t, context.Canceled)
		woken.requireErr(t, context.Canceled)
	})
}
