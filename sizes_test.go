package batching_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

var compiledSizes = []int{2, 4, 8, 32}

func TestLoneTaskIsReportedWithItsPaddingWaitAndReason(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		p := soloPool(t)
		r := e.open(t, p, batching.QueueOptions{Name: "m", AllowedSizes: compiledSizes, BatchTimeout: time.Second})
		r.offer(0, 1)
		synctest.Sleep(time.Second)

		want := batching.BatchInfo{Queue: "m", Items: 1, Size: 1, Padding: 1, Reason: batching.ReasonTimeout, Wait: time.Second}
		if e.split == "" {
			want.PaddingItems = 1
		}
		assert.Equal(t, []batching.BatchInfo{want}, r.infos.all())
		require.NoError(t, r.Close())
		for _, stats := range []batching.Stats{r.Stats(), p.Stats()} {
			assert.Equal(t, []int64{1, 1, 1}, []int64{stats.Items, stats.Size, stats.Padding})
		}
	})
}

func TestRoundingDecidesWhatBecomesOfABatchBetweenSizes(t *testing.T) {
	for _, c := range []struct {
		name     string
		rounding batching.Rounding
		waiting  int
		batches  []int
		padding  int64
	}{
		{"pad", batching.PadUp, 5, []int{5}, 3},
		{"pad nothing", batching.PadUp, 8, []int{8}, 0},
		{"pad behind a full batch", batching.PadUp, 41, []int{32, 9}, 23},
		{"cut", batching.CutDown, 14, []int{8, 4, 2}, 0},
		{"cut nothing", batching.CutDown, 8, []int{8}, 0},
		{"cut, and pad what is below every size", batching.CutDown, 5, []int{4, 1}, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			through(t, anyEntrance, func(t *testing.T, e entrance) {
				r, g := e.held(t, batching.QueueOptions{AllowedSizes: compiledSizes, Rounding: c.rounding})
				r.offer(0, units(c.waiting)...)
				g.open()
				assert.Equal(t, c.batches, r.counts())
				assert.Equal(t, upTo(c.waiting), slices.Concat(r.ids()...))
				assert.Equal(t, c.padding, r.Stats().Padding)
				assert.Empty(t, r.failures())
			})
		})
	}
}

func TestWhatIsCutOffStaysFirstInLine(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		g := newGate(t)
		r := e.open(t, soloPool(t), batching.QueueOptions{AllowedSizes: []int{2, 4}, Rounding: batching.CutDown, BatchTimeout: time.Second})
		r.model = func(context.Context, []parcel) error { g.wait(); return nil }
		r.offer(0, units(3)...)
		synctest.Sleep(time.Second)
		assert.Equal(t, 1, r.NumEnqueued())
		r.offer(0, units(5)...)
		g.open()
		assert.Equal(t, [][]int{{1, 2}, {3, 4, 5, 6}}, r.ids())
		synctest.Sleep(time.Second)
		assert.Equal(t, [][]int{{1, 2}, {3, 4, 5, 6}, {7, 8}}, r.ids())
	})
}

func TestWhatIsCutOffDoesNotWaitASecondTime(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{AllowedSizes: compiledSizes, Rounding: batching.CutDown, BatchTimeout: time.Second})
		r.offer(0, units(7)...)
		synctest.Sleep(time.Second)
		assert.Equal(t, []int{4, 2, 1}, r.counts())
	})
}

func TestAllowedSizesCountSizesOnAQueueAndItemsOnABatcher(t *testing.T) {
	bubble(t, "Queue", func(t *testing.T) {
		r, g := wholeQueue.held(t, batching.QueueOptions{AllowedSizes: compiledSizes, Rounding: batching.CutDown})
		r.offer(0, 3, 4, 5) // tasks stay whole, so a cut can fall short
		g.open()
		assert.Equal(t, [][]int{{3, 4}, {5}}, r.sizes())
		assert.EqualValues(t, 1+3, r.Stats().Padding)
	})
	bubble(t, "Batcher", func(t *testing.T) {
		r, g := sizedBatcher.held(t, batching.QueueOptions{AllowedSizes: []int{2, 4}})
		r.offer(0, 10, 20, 30, 40, 5, 6, 7)
		g.open()
		assert.Equal(t, [][]int{{10, 20, 30, 40}, {5, 6, 7}}, r.sizes())
		info := r.infos.all()[1]
		assert.Equal(t, []int{1, 5}, []int{info.PaddingItems, info.Padding})
	})
}

func TestSplitTasksFillTheLargestSizeAndPadTheRest(t *testing.T) {
	through(t, splitEntrances, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{AllowedSizes: []int{4, 8}})
		r.offer(0, 3, 18)
		g.open()
		assert.Equal(t, [][]int{{3, 5}, {8}, {5}}, r.sizes())
		assert.EqualValues(t, 3, r.Stats().Padding)
	})
}

func TestBatcherPadsTheInputAndDropsThePaddingsResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var model spy
		b := newBatcher(t, soloPool(t), batching.QueueOptions{AllowedSizes: compiledSizes}, model.run)
		startDoMany(t.Context(), b, 1, 2, 3, 4, 5).requireValue(t, []int{-1, -2, -3, -4, -5})
		assert.Equal(t, [][]int{{1, 2, 3, 4, 5, 1, 1, 1}}, model.seen())
	})
}

func TestDoManyIsCutWithinItsItems(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var model spy
		b := newBatcher(t, soloPool(t), batching.QueueOptions{AllowedSizes: compiledSizes, Rounding: batching.CutDown}, model.run)
		startDoMany(t.Context(), b, upTo(7)...).requireValue(t, negated(upTo(7)))
		assert.Equal(t, [][]int{{1, 2, 3, 4}, {5, 6}, {7, 7}}, model.seen())
	})
}

func TestFunctionAnswersForThePaddingToo(t *testing.T) {
	for name, c := range map[string]struct {
		results int
		errs    []error
		want    string
	}{
		"an error of the padding is dropped": {4, []error{nil, nil, nil, errBoom}, ""},
		"an error of an item is kept":        {4, []error{nil, errBoom, nil, errBoom}, "1 of 3 items failed; item 1: boom"},
		"no results for the padding":         {3, nil, "3 results for 4 inputs"},
		"no entries for the padding":         {4, make([]error, 3), "3 entries for 4 inputs"},
	} {
		bubble(t, name, func(t *testing.T) {
			b := newBatcher(t, soloPool(t), batching.QueueOptions{AllowedSizes: compiledSizes}, func(_ context.Context, in []int) ([]int, error) {
				if c.errs == nil {
					return in[:c.results], nil
				}
				return in[:c.results], &batching.BatchError{Errs: c.errs}
			})
			if _, err := b.DoMany(t.Context(), upTo(3)); c.want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorContains(t, err, c.want)
			}
		})
	}
}

func TestBatchIsRoundedAfterItsCancelledItemsHaveLeft(t *testing.T) {
	through(t, batchingEntrances, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{AllowedSizes: compiledSizes})
		ctx, cancel := context.WithCancel(t.Context())
		r.submit(ctx, r.wait, parcel{size: 1})
		r.offer(0, units(4)...)
		cancel()
		r.requireFailed(context.Canceled, 1)
		g.open()
		assert.Equal(t, [][]int{{2, 3, 4, 5}}, r.ids())
		assert.Zero(t, r.Stats().Padding)
	})
}

func TestCheapestFollowsWhatBatchesHaveTaken(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{AllowedSizes: []int{4, 32}, Rounding: batching.Cheapest, BatchTimeout: time.Hour})
		// cuts counts how many of 100 batches of five are cut, after 100 to learn from.
		cuts := func(cost func(rows int) time.Duration) (n int) {
			r.model = func(ctx context.Context, _ []parcel) error {
				info, _ := batching.BatchInfoFromContext(ctx)
				time.Sleep(cost(info.Size + info.Padding))
				return nil
			}
			for round := range 200 {
				before := r.Stats().Batches.Total()
				r.offer(0, units(5)...)
				r.Flush()
				synctest.Sleep(time.Minute)
				if round >= 100 && r.Stats().Batches.Total() > before+1 {
					n++
				}
			}
			return n
		}
		byRow := func(rows int) time.Duration { return time.Duration(rows) * time.Millisecond }
		byCall := func(int) time.Duration { return 4 * time.Millisecond }
		assert.Greater(t, cuts(byRow), 90)
		assert.Less(t, cuts(byCall), 10)
		assert.Greater(t, cuts(byRow), 90)
		assert.Empty(t, r.failures())
	})
}

func TestCheapestLearnsNothingFromFailures(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{AllowedSizes: []int{4, 32}, Rounding: batching.Cheapest, BatchTimeout: time.Hour})
		var outcome error
		r.model = func(ctx context.Context, _ []parcel) error {
			if info, _ := batching.BatchInfoFromContext(ctx); outcome == nil {
				time.Sleep(time.Duration(info.Size+info.Padding) * time.Millisecond)
			}
			return outcome
		}
		for _, n := range []int{4, 32, -32, 5} {
			if outcome = nil; n < 0 {
				n, outcome = -n, errors.New("fails at once")
			}
			r.offer(0, units(n)...)
			r.Flush()
			synctest.Sleep(time.Minute)
			r.Stats() // orders the worker's last read before the next write
		}
		assert.Equal(t, []int{4, 32, 32, 4, 1}, r.counts())
	})
}

func TestQueueKeepsItsOwnAllowedSizes(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		sizes := []int{2, 4}
		r := e.open(t, soloPool(t), batching.QueueOptions{AllowedSizes: sizes})
		sizes[0] = 3
		r.offer(0, 1)
		assert.EqualValues(t, 1, r.Stats().Padding)
	})
}

func TestContradictoryShapesAreRefusedByName(t *testing.T) {
	type options = batching.QueueOptions
	for _, c := range []struct {
		entrance entrance
		opts     options
		want     string
	}{
		{wholeQueue, options{MaxBatchItems: -1}, "MaxBatchItems is -1, and must not be negative"},
		{wholeQueue, options{AllowedSizes: []int{0, 2}}, "AllowedSizes is [0 2], and must be positive and rising"},
		{wholeQueue, options{AllowedSizes: []int{2, 2}}, "AllowedSizes is [2 2], and must be positive and rising"},
		{plainBatcher, options{AllowedSizes: []int{4, 2}}, "AllowedSizes is [4 2], and must be positive and rising"},
		{wholeQueue, options{AllowedSizes: []int{2, 4}, MaxBatchSize: 3}, "MaxBatchSize is 3, which is not among AllowedSizes [2 4]"},
		{plainBatcher, options{AllowedSizes: []int{2, 4}, MaxBatchSize: 8}, "MaxBatchSize is 8, which is not among AllowedSizes [2 4]"},
		{sizedBatcher, options{AllowedSizes: []int{2, 4}, MaxBatchItems: 3}, "MaxBatchItems is 3, which is not among AllowedSizes [2 4]"},
		{wholeQueue, options{AllowedSizes: []int{2, 4}, MaxTaskSize: 5}, "MaxTaskSize is 5, but tasks are not split and MaxBatchSize is 4"},
		{wholeQueue, options{AllowedSizes: []int{8}, PadToLongest: true, MaxBatchSize: 7}, "MaxBatchSize is 7, which is too little for any of AllowedSizes [8]"},
		{wholeQueue, options{Rounding: batching.CutDown}, "Rounding is set, but AllowedSizes is empty"},
		{wholeQueue, options{AllowedSizes: []int{2}, Rounding: 9}, "Rounding is 9, which is none of PadUp, CutDown and Cheapest"},
		{plainBatcher, options{PadToLongest: true}, "PadToLongest is true, but without WithSize items have no length"},
		{plainBatcher, options{BucketByLength: true}, "BucketByLength is true, but without WithSize items have no length"},
		{eagerQueue, options{PadToLongest: true}, "PadToLongest is true, but Handler.Split would change the lengths"},
		{lazyQueue, options{BucketByLength: true}, "BucketByLength is true, but Handler.Split would change the lengths"},
	} {
		p := soloPool(t)
		_, err := c.entrance.tryOpen(t, p, c.opts)
		assert.EqualError(t, err, "batching: QueueOptions."+c.want)
		assert.EqualError(t, c.entrance.open(t, p, options{}).Reconfigure(c.opts), "batching: QueueOptions."+c.want)
	}
}
