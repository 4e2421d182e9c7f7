package batching_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

func TestEachBatchIsDescribedAndCounted(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		var q *batching.Queue[task]
		var infos journal[batching.BatchInfo]
		h := new(sink).handler(m)
		h.Process = func(ctx context.Context, _ *batching.Batch[task]) error {
			info, ok := batching.BatchInfoFromContext(context.WithValue(ctx, callerKey{}, 1))
			assert.True(t, ok)
			infos.add(info)
			assert.Len(t, infos.all(), int(q.Stats().Batches.Total()), "counted before it starts")
			time.Sleep(time.Millisecond)
			return nil
		}
		q = newQueue(t, soloPool(t), batching.QueueOptions{Name: "q", MaxBatchSize: 4, MaxEnqueuedBatches: 1, BatchTimeout: time.Minute}, h)
		assert.Zero(t, q.Stats().MeanBatchSize())

		schedule(t, q, 1, 3)
		synctest.Sleep(time.Second)
		schedule(t, q, 1)
		synctest.Sleep(time.Hour)
		schedule(t, q, 2)
		synctest.Sleep(time.Second)
		require.NoError(t, q.ScheduleWait(t.Context(), task{size: 3}))
		synctest.Sleep(2 * time.Second)
		require.NoError(t, q.Close())

		assert.Equal(t, []batching.BatchInfo{
			{Queue: "q", Items: 2, Size: 4, Reason: batching.ReasonFull},
			{Queue: "q", Items: 1, Size: 1, Reason: batching.ReasonTimeout, Wait: time.Minute},
			{Queue: "q", Items: 1, Size: 2, Reason: batching.ReasonBackpressure, Wait: time.Second},
			{Queue: "q", Items: 1, Size: 3, Reason: batching.ReasonClosing, Wait: 2 * time.Second},
		}, infos.all())
		assert.Equal(t, batching.Stats{
			Accepted: 5, Items: 5, Size: 10,
			Batches:  batching.BatchCounts{Full: 1, Timeout: 1, Closing: 1, Backpressure: 1},
			WaitTime: time.Minute + 3*time.Second, RunTime: 4 * time.Millisecond,
		}, q.Stats())
		assert.InDelta(t, 2.5, q.Stats().MeanBatchSize(), 0)
	})
}

func TestFirstReasonThatHoldsIsGiven(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, g := busyPool(t)
		q := newQueue(t, p, pairs, new(sink).handler(unsplit))
		schedule(t, q, 1, 2, 1)
		synctest.Sleep(pairs.BatchTimeout)
		startErr(q.Close)
		g.open()
		assert.Equal(t, batching.BatchCounts{Full: 2, Timeout: 1}, q.Stats().Batches)
	})
}

func TestReasonsHaveNames(t *testing.T) {
	assert.Equal(t, "full timeout closing backpressure Reason(200)", fmt.Sprint(
		batching.ReasonFull, batching.ReasonTimeout, batching.ReasonClosing, batching.ReasonBackpressure, batching.Reason(200)))
}

func TestPoolStatsSumItsQueuesClosedOnesToo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, g := soloPool(t), newGate(t)
		opts := batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}
		b := newBatcher(t, p, opts, func(context.Context, []int) ([]int, error) {
			g.wait()
			return nil, errBoom
		})
		q := newQueue(t, p, opts, new(sink).handler(unsplit))
		ctx, cancel := context.WithCancel(t.Context())
		startDo(t.Context(), b, 1)
		startEach(ctx, b, 2, 3)
		for _, size := range []int{1, 1, 2, 0} {
			_ = q.Schedule(task{size: size})
		}
		startScheduleWait(ctx, q, 1)

		want := batching.Stats{
			Accepted: 3, Enqueued: 2, Waiting: 2, Running: 1, Items: 1, Size: 1,
			Refused: batching.Refusals{Full: 1, TooLarge: 1, Invalid: 1},
			Batches: batching.BatchCounts{Full: 1},
		}
		assert.Equal(t, want, p.Stats())

		closing := startErr(b.Close)
		cancel()
		synctest.Wait()
		g.open()
		closing.requireErr(t, nil)
		want.Enqueued, want.Waiting, want.Running = 0, 0, 0
		want.Items, want.Size, want.Batches.Full = 2, 2, 2
		want.Cancelled, want.Failed, want.Refused.Closed, want.Refused.Cancelled = 1, 1, 1, 1
		assert.Equal(t, want, p.Stats())
		require.NoError(t, p.Close())
		assert.Equal(t, want, p.Stats())
		assert.EqualValues(t, 5, p.Stats().Refused.Total())
	})
}
