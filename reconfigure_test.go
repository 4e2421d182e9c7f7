package batching_test

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

func TestWaitingBatchesAreTakenInPartsUnderLowerLimits(t *testing.T) {
	for name, lower := range map[string]batching.QueueOptions{"size": {MaxBatchSize: 8}, "items": {MaxBatchItems: 8}} {
		t.Run(name, func(t *testing.T) {
			through(t, anyEntrance, func(t *testing.T, e entrance) {
				r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 32})
				r.offer(0, units(36)...)
				require.NoError(t, r.Reconfigure(lower))
				r.offer(0, units(6)...)
				g.open()
				assert.Equal(t, []int{8, 8, 8, 8, 8, 2}, r.counts())
				assert.Equal(t, upTo(42), slices.Concat(r.ids()...))
			})
		})
	}
}

func TestAdmittedTaskOverTheNewLimitRunsAlone(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 32})
		r.offer(0, 1, 20, 2, 3)
		require.NoError(t, r.Reconfigure(batching.QueueOptions{MaxBatchSize: 8}))
		r.offer(0, 9)
		g.open()
		assert.Equal(t, [][]int{{1}, {20}, {2, 3}}, r.sizes())
		r.requireFailed(batching.ErrTaskTooLarge, 5)
	})
}

func TestWaiterThatCouldNoLongerFitIsTooLarge(t *testing.T) {
	through(t, []entrance{wholeQueue, eagerQueue, lazyQueue, sizedBatcher}, func(t *testing.T, e entrance) {
		r, g := e.held(t, roomFor(10))
		r.queueUp(0, 10, 9, 4)
		require.NoError(t, r.Reconfigure(roomFor(4)))
		r.requireFailed(batching.ErrTaskTooLarge, 2)
		assert.ErrorContains(t, r.failures()[2], "its size is 9, and the limit is 4")
		g.open()
		assert.Equal(t, [][]int{{10}, {4}}, r.sizes())
		assert.Equal(t, batching.Refusals{TooLarge: 1}, r.Stats().Refused)
	})
}

func TestDoManyLosesOnlyTheItemsThatCouldNoLongerFit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, g := busyPool(t)
		b := newBatcher(t, p, roomFor(10), negate, sizeIsValue)
		call := startDoMany(t.Context(), b, 10, 9, 2, 8)
		require.NoError(t, b.Reconfigure(roomFor(4)))
		g.open()
		call.requireErr(t, batching.ErrTaskTooLarge)
		assert.Equal(t, []int{-10, 0, -2, 0}, call.val)
		assert.Equal(t, batching.Refusals{TooLarge: 2}, b.Stats().Refused)
	})
}

func TestTryDoManyAdmitsNoneIfTheLimitFallsMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b *intBatcher
		b = newBatcher(t, soloPool(t), batching.QueueOptions{}, negate, batching.WithSize(func(n int) int {
			if n == 1 {
				assert.NoError(t, b.Reconfigure(batching.QueueOptions{MaxBatchSize: 4}))
			}
			return n
		}))
		_, err := b.TryDoMany(t.Context(), []int{9, 1})
		assert.ErrorIs(t, err, batching.ErrTaskTooLarge)
		assert.Zero(t, b.Stats().Accepted)
	})
}

func TestMoreRoomGoesToTheLineAtOnce(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.held(t, roomFor(1))
		r.queueUp(0, units(5)...)
		require.NoError(t, r.Reconfigure(pairsOfTwo))
		assert.Equal(t, []int{4, 1}, []int{r.NumEnqueued(), r.Stats().Waiting})
		g.open()
		assert.Equal(t, [][]int{{1, 2}, {3, 4}, {5}}, r.ids())
	})
}

func TestLessRoomRefusesNewcomersAndDropsNothing(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		for _, e := range []entrance{e, e.keyed()} {
			r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 2})
			r.offer(0, units(6)...)
			require.NoError(t, r.Reconfigure(roomFor(2)))
			assert.Zero(t, r.Capacity())
			r.offer(0, 1)
			g.open()
			assert.Equal(t, []int{2, 2, 2}, r.counts())
			r.requireFailed(batching.ErrQueueFull, 7)
			assert.Equal(t, 2, r.Capacity())
		}
	})
}

func TestNewTimeoutCountsFromTheFirstArrival(t *testing.T) {
	for _, timeout := range []time.Duration{0, 5 * time.Second, time.Minute} {
		t.Run(timeout.String(), func(t *testing.T) {
			through(t, append(slices.Clip(anyEntrance), wholeQueue.keyed()), func(t *testing.T, e entrance) {
				r := e.open(t, soloPool(t), batching.QueueOptions{BatchTimeout: 10 * time.Second})
				r.offer(0, 1)
				synctest.Sleep(time.Second)
				require.NoError(t, r.Reconfigure(batching.QueueOptions{BatchTimeout: timeout}))
				synctest.Sleep(time.Hour)
				assert.Equal(t, max(timeout, time.Second), r.Stats().WaitTime)
			})
		})
	}
}

func TestMaxInFlightChangesAtOnce(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		g, opts := newGate(t), batching.QueueOptions{MaxBatchSize: 1, MaxInFlight: 1}
		r := e.open(t, newPool(t, batching.Options{Workers: 4}), opts)
		r.model = func(context.Context, []parcel) error { g.wait(); return nil }
		r.offer(0, units(5)...)
		require.NoError(t, r.Reconfigure(batching.QueueOptions{MaxBatchSize: 1, MaxInFlight: 3}))
		assert.Len(t, r.ids(), 3)
		require.NoError(t, r.Reconfigure(opts))
		g.passOne()
		g.passOne()
		assert.Len(t, r.ids(), 3)
		g.passOne()
		assert.Len(t, r.ids(), 4)
	})
}

func TestNewWeightRanksBatchesThatAlreadyWait(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		p := newPool(t, batching.Options{Workers: 1, Policy: batching.Ranked()})
		g := occupy(t, p)
		var order journal[int]
		var last *rig
		for _, weight := range []int{2, 1} {
			last = e.open(t, p, batching.QueueOptions{Weight: weight})
			last.model = func(context.Context, []parcel) error { order.add(weight); return nil }
			last.offer(0, 1)
		}
		require.NoError(t, last.Reconfigure(batching.QueueOptions{Weight: 3}))
		g.open()
		assert.Equal(t, []int{1, 2}, order.all())
	})
}

func TestRoundingAndTheLargestAllowedSizeCanChange(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{AllowedSizes: compiledSizes})
		r.offer(0, units(22)...)
		require.NoError(t, r.Reconfigure(batching.QueueOptions{
			AllowedSizes: compiledSizes, MaxBatchSize: 8, MaxBatchItems: 8, Rounding: batching.CutDown,
		}))
		g.open()
		assert.Equal(t, []int{8, 8, 4, 2}, r.counts())
	})
}

func TestOptionsAreTakenWholeWithTheirDefaults(t *testing.T) {
	q := newQueue(t, soloPool(t), roomFor(4), handle(func([]task) {}))
	require.NoError(t, q.Reconfigure(batching.QueueOptions{}))
	assert.Equal(t, []int{1000, 10_000}, []int{q.MaxTaskSize(), q.Capacity()})
}

func TestFixedOptionsAreRefusedByNameAndNothingChanges(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r := e.open(t, newPool(t, batching.Options{Devices: gpus("a")}), roomFor(4))
		for field, opts := range map[string]batching.QueueOptions{
			"Name":               {Name: "other"},
			"Devices":            {Devices: []string{"a"}},
			"Needs":              {Needs: slotLimit(1)},
			"AllowedSizes":       {AllowedSizes: []int{4}},
			"PadToLongest":       {PadToLongest: true},
			"BucketByLength":     {BucketByLength: true},
			"SeparatePriorities": {SeparatePriorities: true},
			"IsolateFailures":    {IsolateFailures: true},
		} {
			assert.EqualError(t, r.Reconfigure(opts), "batching: QueueOptions."+field+" differs from the queue's, and cannot be changed")
			assert.Equal(t, 4, r.Capacity())
		}
	})
}

func TestClosedQueueCannotBeReconfiguredAndFlushIsHarmless(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{})
		r.offer(0, 1)
		closing := startErr(r.Close)
		assert.ErrorIs(t, r.Reconfigure(roomFor(1)), batching.ErrClosed)
		g.open()
		closing.requireErr(t, nil)
		assert.ErrorIs(t, r.Reconfigure(roomFor(1)), batching.ErrClosed)
		r.Flush()
	})
}

func TestCallbackCanReconfigureAndFlushItsOwnQueue(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Hour})
		r.model = func(context.Context, []parcel) error {
			defer r.Flush()
			return r.Reconfigure(batching.QueueOptions{MaxBatchSize: 2, BatchTimeout: time.Hour})
		}
		r.offer(0, units(7)...)
		g.open()
		assert.Equal(t, []int{4, 2, 1}, r.counts())
		assert.Empty(t, r.failures())
	})
}

func TestFlushSendsOffWhatWaitsNowAndNothingLater(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.keyed().open(t, soloPool(t), batching.QueueOptions{BatchTimeout: time.Hour})
		r.Flush()
		r.offerKeys(0, "ABA")
		r.offerKeys(1, "B")
		assert.Empty(t, r.ids())
		r.Flush()
		assert.Equal(t, [][]int{{4, 2}, {1, 3}}, r.ids())
		r.offerKeys(0, "A")
		assert.Equal(t, batching.BatchCounts{Flush: 2}, r.Stats().Batches)
		assert.Equal(t, "flush", r.infos.all()[0].Reason.String())
	})
}

func TestFlushDoesNotWaitAndItsBatchKeepsFilling(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 3, BatchTimeout: time.Hour})
		r.offer(0, units(4)...)
		r.Flush()
		r.offer(0, 1)
		g.open()
		assert.Equal(t, [][]int{{1, 2, 3}, {4, 5}}, r.ids())
		assert.Equal(t, batching.BatchCounts{Full: 1, Flush: 1}, r.Stats().Batches)
	})
}

func TestFlushReachesATaskThatIsBeingSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sink
		g, h := newGate(t), s.handler(eager)
		h.Split = func(whole task, sizes []int) ([]task, error) { g.wait(); return cut(whole, sizes) }
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Hour}, h)
		startScheduleWait(t.Context(), q, 5)
		q.Flush()
		g.open()
		assert.Equal(t, [][]int{{4}, {1}}, s.sizes())
	})
}

// The batch size goes back and forth between 32 and 8, while callers of three keys
// and priorities overfill the queue.
func TestEveryTaskEndsOnceWhileOptionsChangeUnderLoad(t *testing.T) {
	const callers, each = 48, 20
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		pool := newPool(t, batching.Options{Policy: batching.FairTime(), Devices: gpus("a", "b")})
		r := e.keyed().open(t, pool, batching.QueueOptions{MaxBatchSize: 32})
		var turn atomic.Int64
		change := func() {
			n := int(turn.Add(1))
			assert.NoError(t, r.Reconfigure(batching.QueueOptions{
				MaxBatchSize: 8 << (n % 2 * 2), MaxEnqueuedBatches: 1 + n%3, MaxInFlight: n % 3,
				BatchTimeout: time.Duration(n%5) * time.Millisecond, Weight: 1 + n%7,
			}))
		}
		var wg sync.WaitGroup
		for caller := range callers {
			wg.Go(func() {
				for i := range each {
					switch rand.N(20) {
					case 0:
						change()
					case 1:
						r.Flush()
					}
					p := parcel{id: caller*each + i, size: 1, key: "ABC"[i%3:][:1]}
					r.note(p, r.wait(r.at(batching.Priority(caller%3)), p))
				}
			})
		}
		wg.Wait()
		require.NoError(t, r.Close())

		ends := make([]int, callers*each)
		for _, batch := range r.batches.all() {
			for _, p := range batch {
				ends[p.id]++
				require.Equal(t, batch[0].key, p.key)
			}
		}
		failures := r.failures()
		for id, err := range failures {
			if errors.Is(err, batching.ErrEvicted) {
				ends[id]++
			}
		}
		assert.Equal(t, units(callers*each), ends)
		assert.EqualValues(t, len(failures), r.Stats().Evicted)
	})
}
