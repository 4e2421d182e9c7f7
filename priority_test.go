package batching_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// roomFor returns the options of a queue that holds one batch of the size.
func roomFor(size int) batching.QueueOptions {
	return batching.QueueOptions{MaxBatchSize: size, MaxEnqueuedBatches: 1}
}

func TestContextCarriesTheLastPriorityGiven(t *testing.T) {
	assert.Zero(t, batching.PriorityFromContext(t.Context()))
	ctx, cancel := context.WithCancel(batching.WithPriority(context.WithValue(t.Context(), callerKey{}, 7), 3))
	inner := batching.WithPriority(ctx, -1)
	assert.EqualValues(t, 3, batching.PriorityFromContext(ctx))
	assert.EqualValues(t, -1, batching.PriorityFromContext(inner))
	assert.Equal(t, 7, inner.Value(callerKey{}))
	cancel()
	assert.ErrorIs(t, inner.Err(), context.Canceled)
}

func TestPriorityDoesNotHideANestedCall(t *testing.T) {
	through(t, batchingEntrances, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{})
		r.model = func(ctx context.Context, in []parcel) error {
			assert.Zero(t, batching.PriorityFromContext(ctx), "a batch has no caller's values")
			return r.wait(batching.WithPriority(ctx, 1), in[0])
		}
		r.offer(2, 1)
		r.requireFailed(batching.ErrNestedCall, 1)
	})
}

func TestHigherGoesFirstAndLowerFillsItsBatches(t *testing.T) {
	for name, c := range map[string]struct {
		apart bool
		want  [][]int
	}{
		"together": {false, [][]int{{8, 4, 5}, {6, 7, 2}, {3, 1}}},
		"apart":    {true, [][]int{{8}, {4, 5, 6}, {7}, {2, 3}, {1}}},
	} {
		t.Run(name, func(t *testing.T) {
			through(t, anyEntrance, func(t *testing.T, e entrance) {
				r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 3, SeparatePriorities: c.apart})
				r.offer(math.MinInt8, 1)
				r.offer(0, 1, 1)
				r.offer(1, 1, 1, 1, 1)
				r.offer(math.MaxInt8, 1)
				g.open()
				assert.Equal(t, c.want, r.ids())
				assert.Empty(t, r.failures())
			})
		})
	}
}

func TestPrioritiesFillABatchTogether(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 3, BatchTimeout: time.Hour})
		r.offer(0, 1, 1)
		r.offer(1, 1)
		assert.Equal(t, [][]int{{3, 1, 2}}, r.ids())
		assert.Equal(t, batching.BatchCounts{Full: 1}, r.Stats().Batches)
	})
}

func TestMixedBatchTimesOutFromItsFirstArrival(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{BatchTimeout: 2 * time.Second})
		r.offer(-1, 1)
		synctest.Sleep(time.Second)
		r.offer(1, 1)
		synctest.Sleep(time.Second)
		assert.Equal(t, [][]int{{2, 1}}, r.ids())
		assert.Equal(t, 2*time.Second, r.Stats().WaitTime)
	})
}

func TestLowerWorkFillsABatchOnlyInOrderAndWithinTheCap(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 10})
		r.offer(0, 2, 4, 1)
		r.offer(1, 5)
		g.open()
		assert.Equal(t, [][]int{{5, 2}, {4, 1}}, r.sizes())
	})
}

func TestPriorityOrdersKeysButDoesNotMixThem(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.keyed().held(t, batching.QueueOptions{})
		r.offerKeys(0, "AB")
		r.offerKeys(1, "B")
		r.offerKeys(2, "C")
		g.open()
		assert.Equal(t, [][]int{{4}, {3, 2}, {1}}, r.ids())
	})
}

func TestPriorityDoesNotOrderQueues(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		p, g := busyPool(t)
		var order journal[batching.Priority]
		for _, priority := range []batching.Priority{0, 9} {
			r := e.open(t, p, batching.QueueOptions{MaxBatchSize: 1})
			r.model = func(context.Context, []parcel) error { order.add(priority); return nil }
			r.offer(priority, 1, 1)
		}
		g.open()
		assert.Equal(t, []batching.Priority{0, 9, 0, 9}, order.all())
	})
}

func TestFullQueueEvictsTheYoungestOfTheLowest(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		p, g := busyPool(t)
		r := e.open(t, p, batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 2})
		r.offer(-1, 1, 1)
		r.offer(0, 1, 1)
		r.offer(0, 1)
		r.requireFailed(batching.ErrEvicted, 2) // while the worker is still busy
		r.queueUp(1, 1)
		r.requireFailed(batching.ErrEvicted, 2, 1)
		r.offer(1, 1)
		r.requireFailed(batching.ErrEvicted, 2, 1, 5)
		g.open()
		assert.Equal(t, [][]int{{6, 7}, {3, 4}}, r.ids())

		stats := r.Stats()
		assert.Equal(t, []int64{7, 3, 0, 0}, []int64{stats.Accepted, stats.Evicted, stats.Failed, stats.Refused.Total()})
		assert.EqualValues(t, 3, p.Stats().Evicted)
	})
}

func TestNothingIsEvictedInVain(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r, _ := e.held(t, roomFor(10))
		r.offer(0, 2)
		r.offer(1, 8)
		r.offer(0, 1)  // equals are not evicted
		r.offer(1, 3)  // all that is lower is not enough
		r.offer(-1, 1) // nor is higher work evicted
		r.requireFailed(batching.ErrQueueFull, 3, 4, 5)
		assert.Equal(t, 2, r.NumEnqueued())
	})
}

func TestTaskEvictsAsManyAsItNeedsOfAnyKey(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r, _ := e.keyed().held(t, roomFor(5))
		r.offerKeys(0, "AABC")
		r.offer(1, 4)
		r.requireFailed(batching.ErrEvicted, 2, 3, 4)
	})
}

func TestLineForRoomGoesByPriorityAndThenByArrival(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.held(t, roomFor(1))
		for _, priority := range []batching.Priority{9, 0, 1, -1, 1, 0} {
			r.queueUp(priority, 1)
		}
		g.open()
		assert.Equal(t, [][]int{{1}, {3}, {5}, {2}, {6}, {4}}, r.ids())
		assert.Empty(t, r.failures())
	})
}

func TestOnlyHigherWorkPassesTheLine(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r, _ := e.held(t, roomFor(10))
		r.offer(0, 8)
		r.queueUp(0, 5)
		r.offer(0, 1)
		r.offer(1, 1)
		r.requireFailed(batching.ErrQueueFull, 3)
		assert.Equal(t, 2, r.NumEnqueued())
	})
}

func TestRoomLeftOverByAnEvictionGoesToTheLine(t *testing.T) {
	through(t, []entrance{wholeQueue, eagerQueue, lazyQueue, sizedBatcher}, func(t *testing.T, e entrance) {
		r, _ := e.held(t, roomFor(10))
		r.offer(0, 10)
		r.queueUp(0, 2)
		r.offer(1, 1)
		r.requireFailed(batching.ErrEvicted, 1)
		assert.Equal(t, []int{0, 2}, []int{r.Stats().Waiting, r.NumEnqueued()})
	})
}

func TestHigherWorkEvictsOnceAnEagerSplitHasReturned(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sink
		p, _ := busyPool(t)
		splitting, h := newGate(t), s.handler(eager)
		h.Split = func(whole task, sizes []int) ([]task, error) { splitting.wait(); return cut(whole, sizes) }
		q := newQueue(t, p, pairsOfTwo, h)
		low := startScheduleWait(t.Context(), q, 4)
		high := startScheduleWait(batching.WithPriority(t.Context(), 1), q, 1)
		splitting.open()
		low.requireErr(t, nil)
		high.requireErr(t, nil)
		assert.Equal(t, []failure{{task{size: 2}, batching.ErrEvicted}}, s.failures.all())
	})
}

var pairsOfTwo = batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 2}

func TestEvictionTakesOnlyTheTailOfADoMany(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, g := busyPool(t)
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 3, MaxEnqueuedBatches: 2}, negate)
		try := func(n int) *pending[[]int] {
			return start(func() ([]int, error) { return b.TryDoMany(batching.WithPriority(t.Context(), 1), upTo(n)) })
		}
		low := startDoMany(t.Context(), b, upTo(6)...)
		high := try(4)
		try(3).requireErr(t, batching.ErrQueueFull)
		g.open()
		high.requireValue(t, negated(upTo(4)))
		low.requireErr(t, batching.ErrEvicted)
		assert.Equal(t, []int{-1, -2, 0, 0, 0, 0}, low.val)
		e := batching.ErrEvicted
		assert.Equal(t, &batching.BatchError{Errs: []error{nil, nil, e, e, e, e}}, low.err)
		assert.EqualValues(t, 4, b.Stats().Evicted)
	})
}

func TestSplitTaskIsEvictedPieceByPiece(t *testing.T) {
	through(t, splitEntrances, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 3})
		r.offer(0, 11)
		r.offer(1, 6)
		r.requireFailed(batching.ErrEvicted, 1)
		g.open()
		assert.Equal(t, [][]int{{2}, {2}, {1}}, r.ids())
		assert.Equal(t, [][]int{{4}, {2}, {4}}, r.sizes())
		assert.EqualValues(t, 2, r.Stats().Evicted)
	})
}

func TestLazySplitThatCrashesOnEvictionFailsItsTaskOnce(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			var s sink
			p, g := busyPool(t)
			h := s.handler(lazy)
			h.Split = func(task, []int) ([]task, error) { c.do(); return nil, nil }
			q := newQueue(t, p, pairsOfTwo, h)
			schedule(t, q, 4)
			startScheduleWait(batching.WithPriority(t.Context(), 1), q, 1).requireErr(t, nil)
			g.open()
			assert.Equal(t, [][]int{{1}}, s.sizes())
			failures := s.failures.all()
			require.Len(t, failures, 1)
			assert.Equal(t, task{size: 4}, failures[0].task)
			c.requireReported(t, failures[0].err)
			assert.Equal(t, 4, q.Capacity())
		})
	}
}

func TestQueueWithoutFailEvictsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := busyPool(t)
		q := newQueue(t, p, roomFor(1), handle(func([]task) {}))
		schedule(t, q, 1)
		assert.ErrorIs(t, q.TrySchedule(batching.WithPriority(t.Context(), 1), task{size: 1}), batching.ErrQueueFull)
	})
}

// evictThree returns a queue that has just evicted three tasks.
func evictThree(t *testing.T, p *batching.Pool, fail func(task, error)) *batching.Queue[task] {
	t.Helper()
	busy, h := occupy(t, p), handle(func([]task) {})
	h.Fail = fail
	q := newQueue(t, p, roomFor(3), h)
	schedule(t, q, 1, 1, 1)
	require.NoError(t, q.TrySchedule(batching.WithPriority(t.Context(), 1), task{size: 3}))
	busy.open()
	return q
}

func TestCrashInFailLosesNoOtherEviction(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			var told journal[error]
			p, log := loggedPool(t)
			evictThree(t, p, func(_ task, err error) { told.add(err); c.do() })
			assert.Equal(t, []error{batching.ErrEvicted, batching.ErrEvicted, batching.ErrEvicted}, told.all())
			require.Len(t, log.errs(), 3)
			c.requireReported(t, log.errs()[2])
		})
	}
}

func TestCloseWaitsUntilFailHasHeardOfEvictions(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		q := evictThree(t, soloPool(t), func(task, error) { g.wait() })
		assert.EqualValues(t, 1, q.Stats().Batches.Total(), "a slow Fail holds up no batch")
		closing := startErr(q.Close)
		g.passOne()
		g.passOne()
		assert.False(t, closing.returned())
		g.passOne()
		closing.requireErr(t, nil)
	})
}

func TestCloseRunsLowWorkWithoutWaitingOutItsTimeout(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{BatchTimeout: time.Hour, SeparatePriorities: true})
		r.offer(-1, 1)
		r.offer(1, 1)
		startErr(r.Close).requireErr(t, nil)
		assert.Equal(t, [][]int{{2}, {1}}, r.ids())
	})
}

func TestTryScheduleHeedsItsContextOnlyAtFirst(t *testing.T) {
	through(t, []entrance{wholeQueue, eagerQueue, lazyQueue}, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{})
		ctx, cancel := context.WithCancel(t.Context())
		r.submit(ctx, r.try, parcel{size: 1})
		cancel()
		r.submit(ctx, r.try, parcel{size: 1})
		g.open()
		assert.Equal(t, [][]int{{1}}, r.ids())
		r.requireFailed(context.Canceled, 2)
		assert.Equal(t, batching.Refusals{Cancelled: 1}, r.Stats().Refused)
	})
}

func TestEvictedItemsAreFreedWhileWorkersAreBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c census
		p, _ := busyPool(t)
		b := c.batcher(t, p)
		for n := range 30 {
			ctx := batching.WithPriority(t.Context(), batching.Priority(n/10))
			start(func() (*payload, error) { return b.Do(ctx, c.make()) })
		}
		assert.Equal(t, 10, c.alive())
	})
}
