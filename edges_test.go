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

// These tests reach corners that random steps seldom do.

func TestCancellingARunningItemRemovesNoLaterOne(t *testing.T) {
	through(t, batchingEntrances, func(t *testing.T, e entrance) {
		r, busy := e.held(t, batching.QueueOptions{MaxBatchSize: 8})
		running := newGate(t)
		r.model = func(context.Context, []parcel) error {
			running.wait()
			return nil
		}
		early, cancelEarly := context.WithCancel(t.Context())
		late, cancelLate := context.WithCancel(t.Context())
		for _, ctx := range []context.Context{early, early, late} {
			r.submit(ctx, r.try, parcel{size: 1})
		}
		cancelEarly()
		synctest.Wait()
		r.offer(1, 1) // takes the rest along
		busy.open()
		require.Equal(t, [][]int{{4, 3}}, r.ids())

		r.offer(0, 1, 1, 1, 1)
		cancelLate()
		synctest.Wait()
		running.open()
		assert.Equal(t, [][]int{{4, 3}, {5, 6, 7, 8}}, r.ids())
	})
}

func TestLaterHigherWorkDoesNotUndoAFlush(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{BatchTimeout: time.Hour})
		r.offer(0, 1)
		r.Flush()
		r.offer(1, 1)
		g.open()
		assert.Equal(t, [][]int{{2, 1}}, r.ids())
		assert.Equal(t, batching.BatchCounts{Flush: 1}, r.Stats().Batches)
	})
}

func TestTryDoManyFollowsEachKeyPastTheOthers(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		b := newBatcher(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2}, negate,
			batching.WithSize(func(n int) int { return n }), batching.WithKey(func(n int) bool { return n == 3 }))

		// The second 3 starts a batch, so that the first takes the room of 4.
		_, err := b.TryDoMany(t.Context(), []int{3, 2, 3})
		require.ErrorIs(t, err, batching.ErrTaskTooLarge)
		_, err = b.TryDoMany(t.Context(), []int{3, 1, 3})
		assert.NoError(t, err)
	})
}

func TestHigherBatchLeavesPiecesThatAreBeingSplit(t *testing.T) {
	bubble(t, "", func(t *testing.T) {
		var got sink
		h, splitting := got.handler(eager), newGate(t)
		h.Split = func(whole task, sizes []int) ([]task, error) {
			splitting.wait()
			return cut(whole, sizes)
		}
		p, busy := busyPool(t)
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4}, h)
		schedule(t, q, 1)
		low := startScheduleWait(t.Context(), q, 4) // as 3 and 1
		require.NoError(t, q.Reconfigure(batching.QueueOptions{MaxBatchSize: 8}))
		require.NoError(t, q.TrySchedule(batching.WithPriority(t.Context(), 1), task{size: 2}))
		busy.open()
		require.Equal(t, [][]int{{2}}, got.sizes())

		splitting.open()
		low.requireErr(t, nil)
		assert.Equal(t, [][]int{{2}, {1, 3}, {1}}, got.sizes())
	})
}

func TestDeviceAdmitsNoMoreOnceFourUnlikeBatchesWaitForIt(t *testing.T) {
	for waiting, overtakes := range map[int64]bool{3: true, 4: false} {
		bubble(t, fmt.Sprint(waiting, " wait"), func(t *testing.T) {
			p := newPool(t, batching.Options{
				Devices: []batching.Device{{Name: "gpu", Limits: map[string]int64{batching.Slots: 8, "memory": 10}}},
			})
			send := func(memory int64, h batching.Handler[task]) {
				schedule(t, newQueue(t, p, batching.QueueOptions{Needs: map[string]int64{"memory": memory}}, h), 1)
				synctest.Wait()
			}
			var large, small sink
			hog := newGate(t)
			send(10, handle(func([]task) { hog.wait() }))
			for memory := range waiting {
				send(1+memory, large.handler(unsplit))
			}
			send(0, small.handler(unsplit))
			assert.Equal(t, overtakes, len(small.sizes()) == 1)

			hog.open()
			assert.Len(t, small.sizes(), 1)
			assert.Len(t, large.sizes(), int(waiting))
		})
	}
}
