package batching_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/batching/batching"
)

// The tests in this file are the scenarios that TensorFlow establishes for its
// SharedBatchScheduler.

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newScheduler(t *testing.T, opts batching.Options) *batching.SharedScheduler[task] {
	t.Helper()
	s, err := batching.NewSharedScheduler[task](opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

func addQueue(t *testing.T, s *batching.SharedScheduler[task], opts batching.QueueOptions, h batching.Handler[task]) *batching.Queue[task] {
	t.Helper()
	q, err := s.AddQueue(opts, h)
	require.NoError(t, err)
	return q
}

// A goroutine that is left in a bubble fails its test.
func TestQueuesBatchApartAndLeakNothing(t *testing.T) {
	for _, ending := range []string{"scheduler closed", "B closed early", "scheduler never closed"} {
		for workers := 1; workers <= 3; workers++ {
			t.Run(fmt.Sprintf("%s/%d workers", ending, workers), func(t *testing.T) {
				inEachMode(t, func(t *testing.T, m splitMode) {
					s, err := batching.NewSharedScheduler[task](batching.Options{Workers: workers})
					require.NoError(t, err)
					var gotA, gotB sink
					opts := batching.QueueOptions{MaxBatchSize: 10, BatchTimeout: time.Second}
					a, b := addQueue(t, s, opts, gotA.handler(m)), addQueue(t, s, opts, gotB.handler(m))

					schedule(t, a, 1)
					schedule(t, b, 2)
					schedule(t, a, 3)
					schedule(t, b, 4)
					if ending == "B closed early" {
						require.NoError(t, b.Close())
					}
					schedule(t, a, 5)
					if ending == "scheduler never closed" {
						require.NoError(t, a.Close())
						require.NoError(t, b.Close())
					} else {
						require.NoError(t, s.Close())
					}

					assert.Equal(t, [][]int{{1, 3, 5}}, gotA.sizes())
					assert.Equal(t, [][]int{{2, 4}}, gotB.sizes())
				})
			})
		}
	}
}

func TestBatchesKeepToMaxBatchSize(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		clock := batching.NewFakeClock()
		var got sink
		q := addQueue(t, newScheduler(t, batching.Options{Workers: 2, Clock: clock}),
			batching.QueueOptions{MaxBatchSize: 10, MaxEnqueuedBatches: 2, BatchTimeout: 10 * time.Millisecond}, got.handler(m))

		schedule(t, q, 3, 5, 3, 1, 6)
		want := [][]int{{3, 5}, {3, 1, 6}}
		if m != unsplit {
			schedule(t, q, 1)
			want = [][]int{{3, 5, 2}, {1, 1, 6, 1}}
		}
		advance(clock, 20*time.Millisecond)
		assert.ElementsMatch(t, want, got.sizes())
	})
}

func TestTimeoutRunsFromABatchsFirstArrival(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		clock := batching.NewFakeClock()
		var got sink
		q := addQueue(t, newScheduler(t, batching.Options{Workers: 1, Clock: clock}),
			batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: 10 * time.Microsecond}, got.handler(m))

		schedule(t, q, 1)
		advance(clock, 9*time.Microsecond)
		assert.Empty(t, got.sizes())
		advance(clock, time.Microsecond)
		assert.Equal(t, [][]int{{1}}, got.sizes())

		want := [][]int{{1}, {2}, {3}}
		if m != unsplit {
			want = [][]int{{1}, {2, 2}, {1}}
		}
		schedule(t, q, 2)
		advance(clock, 5*time.Microsecond)
		schedule(t, q, 3)
		assert.Equal(t, want[:2], got.sizes())
		advance(clock, 9*time.Microsecond)
		assert.Equal(t, want[:2], got.sizes())
		advance(clock, time.Microsecond)
		assert.Equal(t, want, got.sizes())
	})
}

func TestRealClockTimesBatchesOut(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		const timeout = 100 * time.Millisecond
		var got sink
		q := addQueue(t, newScheduler(t, batching.Options{Workers: 2}),
			batching.QueueOptions{MaxBatchSize: 10, BatchTimeout: timeout}, got.handler(m))

		for i, size := range []int{1, 2} {
			schedule(t, q, size)
			synctest.Sleep(timeout - 1)
			assert.Len(t, got.sizes(), i)
			synctest.Sleep(1)
		}
		assert.Equal(t, [][]int{{1}, {2}}, got.sizes())
	})
}

func TestZeroTimeoutNeedsNoTimeToPass(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		var got sink
		q := addQueue(t, newScheduler(t, batching.Options{Workers: 2, Clock: batching.NewFakeClock()}),
			batching.QueueOptions{MaxBatchSize: 100}, got.handler(m))

		schedule(t, q, 1)
		assert.Equal(t, [][]int{{1}}, got.sizes())
		schedule(t, q, 2)
		assert.Equal(t, [][]int{{1}, {2}}, got.sizes())
	})
}

func TestTimedOutBatchRunsBeforeABusyQueuesNext(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		clock, g := batching.NewFakeClock(), newGate(t)
		s := newScheduler(t, batching.Options{Workers: 1, Clock: clock})
		got := sink{then: g.wait}
		opts := batching.QueueOptions{MaxBatchSize: 10, BatchTimeout: time.Microsecond}
		a, b := addQueue(t, s, opts, got.handler(m)), addQueue(t, s, opts, got.handler(m))

		schedule(t, a, 10)
		synctest.Wait()
		schedule(t, a, 10, 10)
		schedule(t, b, 1)
		advance(clock, time.Microsecond)
		g.open()
		assert.Equal(t, [][]int{{10}, {1}, {10}, {10}}, got.sizes())
	})
}

func TestCapacityFallsAsTasksAreEnqueued(t *testing.T) {
	for _, depth := range []int{1, 2, 5} {
		t.Run(fmt.Sprint("depth ", depth), func(t *testing.T) {
			inEachMode(t, func(t *testing.T, m splitMode) {
				s := newScheduler(t, batching.Options{Workers: 1})
				occupy(t, s.Pool())
				q := addQueue(t, s, batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: depth}, new(sink).handler(m))

				for n := range 2 * depth {
					assert.Equal(t, n, q.NumEnqueued())
					assert.Equal(t, 2*depth-n, q.Capacity())
					schedule(t, q, 1)
				}
				assert.ErrorIs(t, q.Schedule(task{size: 1}), batching.ErrQueueFull)
				assert.Equal(t, 2*depth, q.NumEnqueued())
				assert.Zero(t, q.Capacity())
			})
		})
	}
}

func TestFullQueueBlocksNoOther(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		s := newScheduler(t, batching.Options{Workers: 2})
		stuck, got := sink{then: newGate(t).wait}, sink{}
		a := addQueue(t, s, batching.QueueOptions{MaxBatchSize: 10, MaxEnqueuedBatches: 2, MaxInFlight: 1}, stuck.handler(m))
		b := addQueue(t, s, batching.QueueOptions{MaxBatchSize: 10}, got.handler(m))

		schedule(t, a, 10)
		synctest.Wait()
		schedule(t, a, 10, 10)
		require.ErrorIs(t, a.Schedule(task{size: 1}), batching.ErrQueueFull)
		for size := 1; size <= 3; size++ {
			schedule(t, b, size)
			synctest.Wait()
		}
		assert.Equal(t, [][]int{{1}, {2}, {3}}, got.sizes())
	})
}

func TestCloseWaitsForEveryBatch(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		g := newGate(t)
		got := sink{then: g.wait}
		q := addQueue(t, newScheduler(t, batching.Options{Workers: 1}), batching.QueueOptions{MaxBatchSize: 10}, got.handler(m))
		schedule(t, q, 10, 10, 10)

		closing := startErr(q.Close)
		for range 3 {
			assert.False(t, closing.returned())
			g.passOne()
		}
		closing.requireErr(t, nil)
		assert.Len(t, got.sizes(), 3)
	})
}

func TestBadQueueIsRefusedByField(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		s := newScheduler(t, batching.Options{Workers: 1})
		h := new(sink).handler(m)
		_, err := s.AddQueue(batching.QueueOptions{MaxEnqueuedBatches: -1}, h)
		assert.ErrorContains(t, err, "MaxEnqueuedBatches is -1")

		h.LazySplit, h.Split = true, nil
		_, err = s.AddQueue(batching.QueueOptions{}, h)
		assert.ErrorContains(t, err, "Handler.Split")
	})
}
