package batching_test

import (
	"context"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

var keyIsParity = batching.WithKey(func(n int) bool { return n%2 == 0 })

func TestOnlyEqualKeysShareABatch(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.keyed().held(t, batching.QueueOptions{})
		r.offerKeys(0, "ABAB")
		g.open()
		assert.Equal(t, [][]int{{1, 3}, {2, 4}}, r.ids())
		assert.Empty(t, r.failures())
	})
}

func TestKeysTakeTurns(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.keyed().held(t, batching.QueueOptions{MaxBatchSize: 2})
		r.offerKeys(0, "AAAAAABBBBC")
		g.open()
		assert.Equal(t, [][]int{{1, 2}, {7, 8}, {11}, {3, 4}, {9, 10}, {5, 6}}, r.ids())
	})
}

func TestEachKeyFillsAndTimesOutByItself(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.keyed().open(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 2, BatchTimeout: 10 * time.Second})
		r.offerKeys(0, "A")
		synctest.Sleep(time.Second)
		r.offerKeys(0, "BCC")
		synctest.Sleep(9*time.Second - 1)
		assert.Equal(t, [][]int{{3, 4}}, r.ids())
		synctest.Sleep(1)
		assert.Equal(t, [][]int{{3, 4}, {1}}, r.ids())
		synctest.Sleep(time.Second)
		assert.Equal(t, [][]int{{3, 4}, {1}, {2}}, r.ids())
	})
}

func TestKeysShareOneLimitOnRoom(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, _ := e.keyed().held(t, batching.QueueOptions{MaxBatchSize: 3, MaxEnqueuedBatches: 2})
		for i, key := range "ABCDAE" {
			assert.Equal(t, []int{i, 6 - i}, []int{r.NumEnqueued(), r.Capacity()})
			r.offerKeys(0, string(key))
		}
		r.offerKeys(0, "AF")
		r.requireFailed(batching.ErrQueueFull, 7, 8)
	})
}

func TestCallerWaitingForRoomSendsOffOnlyTheOldestKey(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.keyed().open(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 3, MaxEnqueuedBatches: 1, BatchTimeout: time.Hour})
		r.offerKeys(0, "ABC")
		r.queueUp(0, 1)
		assert.Equal(t, [][]int{{1}}, r.ids())
		assert.Equal(t, batching.BatchCounts{Backpressure: 1}, r.Stats().Batches)
		require.NoError(t, r.Close())
		assert.Equal(t, [][]int{{1}, {2}, {3}, {4}}, r.ids())
	})
}

func TestSplitTaskTopsUpOnlyItsOwnKey(t *testing.T) {
	through(t, splitEntrances, func(t *testing.T, e entrance) {
		r, g := e.keyed().held(t, batching.QueueOptions{MaxBatchSize: 4})
		r.offerKeys(0, "ABB")
		r.submit(t.Context(), r.try, parcel{size: 5, key: "A"})
		g.open()
		assert.Equal(t, [][]int{{1, 4}, {2, 3}, {4}}, r.ids())
		assert.Equal(t, [][]int{{1, 3}, {1, 1}, {2}}, r.sizes())
	})
}

func TestDoManyOverKeysReturnsResultsInOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var model spy
		b := newBatcher(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2}, model.run, keyIsParity)
		in := append(upTo(50), 1, 3, 5, 7, 9, 2, 4)
		startDoMany(t.Context(), b, in...).requireValue(t, negated(in))
		for _, batch := range model.seen() {
			for _, n := range batch {
				assert.Equal(t, batch[0]%2, n%2, batch)
			}
		}
	})
}

func TestTryDoManyOverKeysAdmitsAllOrNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, g := busyPool(t)
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 3, MaxEnqueuedBatches: 2}, negate, keyIsParity)
		try := func(n int) *pending[[]int] {
			return start(func() ([]int, error) { return b.TryDoMany(t.Context(), upTo(n)) })
		}
		try(7).requireErr(t, batching.ErrTaskTooLarge)
		first := try(3)
		try(4).requireErr(t, batching.ErrQueueFull)
		assert.Equal(t, 3, b.NumEnqueued())
		second := try(3)
		g.open()
		first.requireValue(t, negated(upTo(3)))
		second.requireValue(t, negated(upTo(3)))
	})
}

func TestCancelledKeyGivesBackItsRoom(t *testing.T) {
	through(t, batchingEntrances, func(t *testing.T, e entrance) {
		r, g := e.keyed().held(t, batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 1})
		ctx, cancel := context.WithCancel(t.Context())
		r.submit(ctx, r.wait, parcel{size: 1, key: "A"})
		r.offerKeys(0, "B")
		r.submit(t.Context(), r.wait, parcel{size: 1, key: "C"})
		cancel()
		r.requireFailed(context.Canceled, 1)
		assert.Zero(t, r.Stats().Waiting)
		g.open()
		assert.Equal(t, [][]int{{2}, {3}}, r.ids())
	})
}

func TestShutdownAbortsTheCallersOfEveryKey(t *testing.T) {
	through(t, batchingEntrances, func(t *testing.T, e entrance) {
		r, _ := e.keyed().held(t, batching.QueueOptions{MaxBatchSize: 2})
		r.offerKeys(0, "AAAB")
		r.offerKeys(1, "AC")
		startShutdown(t, r, time.Second)
		synctest.Sleep(time.Second)
		r.requireFailed(batching.ErrAborted, upTo(6)...)
		assert.Zero(t, r.NumEnqueued())
	})
}

func TestKeyFunctionRunsOnceAnItem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var asked journal[int]
		b := newBatcher(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 1}, negate,
			batching.WithKey(func(n int) int { asked.add(n); return n % 3 }))
		startDoMany(t.Context(), b, upTo(9)...).requireErr(t, nil)
		startDo(t.Context(), b, 10).requireErr(t, nil)
		assert.Equal(t, upTo(10), asked.all())
	})
}

func TestCrashInAKeyFunctionCostsOnlyItsItem(t *testing.T) {
	for _, c := range crashes {
		key := func(n int) string {
			if n == 2 {
				c.do()
			}
			return ""
		}
		// Goexit ends the caller's goroutine, so there is nobody to get an error.
		check := func(t *testing.T, err error) {
			t.Helper()
			if c.name != "Goexit" {
				c.requireReported(t, err)
			}
		}
		bubble(t, "Batcher/"+c.name, func(t *testing.T) {
			b := newBatcher(t, soloPool(t), batching.QueueOptions{}, negate, batching.WithKey(key))
			check(t, startDo(t.Context(), b, 2).err)
			many := startDoMany(t.Context(), b, 1, 2, 3)
			if check(t, many.err); many.err != nil {
				assert.Equal(t, []int{-1, 0, -3}, many.val)
				assert.Equal(t, batching.Refusals{Invalid: 2}, b.Stats().Refused)
			}
			startDo(t.Context(), b, 1).requireValue(t, -1)
		})
		bubble(t, "Queue/"+c.name, func(t *testing.T) {
			var s sink
			h := s.handler(unsplit)
			h.Key = func(task task) string { return key(task.size) }
			q := newQueue(t, soloPool(t), batching.QueueOptions{}, h)
			check(t, startScheduleWait(t.Context(), q, 2).err)
			schedule(t, q, 1)
			assert.Equal(t, [][]int{{1}}, s.sizes())
			assert.Equal(t, batching.Refusals{Invalid: 1}, q.Stats().Refused)
		})
	}
}

func TestKeysCompareAsInAMap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		keys := []any{nil, 1, int64(1), math.NaN(), math.NaN(), [1]string{"a"}, [1]string{"a"}, nil, 1, []int{1}}
		var model spy
		b := newBatcher(t, soloPool(t), batching.QueueOptions{}, model.run, batching.WithKey(func(i int) any { return keys[i-1] }))
		var pe *batching.PanicError
		require.ErrorAs(t, startDoMany(t.Context(), b, upTo(10)...).err, &pe)
		assert.ErrorContains(t, pe, "unhashable")
		assert.Equal(t, [][]int{{1, 8}, {2, 9}, {3}, {4}, {5}, {6, 7}}, model.seen())
	})
}

func TestEqualKeysStillMeetAfterACollection(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.keyed().held(t, batching.QueueOptions{})
		r.offerKeys(0, "A")
		runtime.GC()
		r.offerKeys(0, "A")
		g.open()
		assert.Equal(t, [][]int{{1, 2}}, r.ids())
	})
}

func liveHeap() int {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestPastKeysLeaveNoMemory(t *testing.T) {
	const chunk, allowance = 1000, 256 << 10
	b := newBatcher(t, soloPool(t), batching.QueueOptions{BatchTimeout: time.Nanosecond}, negate, batching.WithKey(func(n int) int { return n }))
	before, in := liveHeap(), make([]int, chunk)
	for first := 0; first < distinctKeys; first += chunk {
		for i := range in {
			in[i] = first + i
		}
		_, err := b.DoMany(t.Context(), in)
		require.NoError(t, err)
	}
	// The runtime frees some things in the background, a collection or two later.
	for deadline := time.Now().Add(time.Minute); liveHeap()-before > allowance && time.Now().Before(deadline); {
		runtime.Gosched()
	}
	assert.LessOrEqual(t, liveHeap()-before, allowance)
	assert.EqualValues(t, distinctKeys, b.Stats().Batches.Total())
}
