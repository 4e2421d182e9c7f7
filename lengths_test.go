package batching_test

import (
	"context"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

func TestLengthsDecideWhatSharesABatch(t *testing.T) {
	type options = batching.QueueOptions
	for name, c := range map[string]struct {
		opts    options
		sizes   []int
		want    [][]int
		padding int64
	}{
		"both caps hold": {
			options{MaxBatchSize: 10, MaxBatchItems: 3},
			[]int{1, 1, 1, 1, 8, 2}, [][]int{{1, 1, 1}, {1, 8}, {2}}, 0,
		},
		"the cap bounds longest × count": {
			options{MaxBatchSize: 12, PadToLongest: true},
			[]int{1, 4, 2, 1, 1, 5, 6, 12}, [][]int{{1, 4, 2}, {1, 1}, {5, 6}, {12}}, 5 + 1,
		},
		"the cap bounds the padding for allowed sizes too": {
			options{MaxBatchSize: 12, PadToLongest: true, AllowedSizes: []int{2, 4}},
			[]int{4, 4, 3, 1, 1, 6}, [][]int{{4, 4}, {3, 1, 1}, {6}}, 7 + 6,
		},
		"cuts count items": {
			options{MaxBatchSize: 100, PadToLongest: true, AllowedSizes: []int{1, 2, 4}, Rounding: batching.CutDown},
			[]int{2, 3, 20}, [][]int{{2, 3}, {20}}, 1,
		},
		"buckets end at powers of two": {
			options{BucketByLength: true},
			[]int{1, 2, 3, 4, 5, 8, 9, 16, 17, 1, 2}, [][]int{{1, 1}, {2, 2}, {3, 4}, {5, 8}, {9, 16}, {17}}, 0,
		},
		"each bucket fills its own batches": {
			options{BucketByLength: true, PadToLongest: true, MaxBatchItems: 2},
			[]int{3, 100, 4, 3, 128}, [][]int{{3, 4}, {100, 128}, {3}}, 1 + 28,
		},
	} {
		t.Run(name, func(t *testing.T) {
			through(t, wholeEntrances, func(t *testing.T, e entrance) {
				r, g := e.held(t, c.opts)
				r.offer(0, c.sizes...)
				g.open()
				assert.Equal(t, c.want, r.sizes())
				assert.Equal(t, c.padding, r.Stats().Padding)
				assert.Empty(t, r.failures())
			})
		})
	}
}

func TestBatchAtItsItemCapIsFull(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{MaxBatchItems: 2, BatchTimeout: time.Hour})
		r.offer(0, units(5)...)
		assert.Equal(t, []int{2, 2}, r.counts())
		assert.Equal(t, batching.BatchCounts{Full: 2}, r.Stats().Batches)
	})
}

func TestDepthCountsBatchesThatAreFullOfItems(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r, _ := e.held(t, batching.QueueOptions{MaxBatchItems: 2, MaxEnqueuedBatches: 2})
		r.offer(0, units(5)...)
		r.requireFailed(batching.ErrQueueFull, 5)
	})
}

func TestSplitTaskDoesNotTopUpABatchThatIsFullOfItems(t *testing.T) {
	through(t, splitEntrances, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{MaxBatchSize: 10, MaxBatchItems: 2})
		r.offer(0, 1, 1, 12, 9)
		g.open()
		assert.Equal(t, [][]int{{1, 1}, {10}, {2, 8}, {1}}, r.sizes())
	})
}

func TestItemTooLongForTheSmallestAllowedSizeIsTooLarge(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 100, PadToLongest: true, AllowedSizes: []int{4, 8}})
		r.queueUp(0, 25, 26)
		r.requireFailed(batching.ErrTaskTooLarge, 2)
		assert.ErrorContains(t, r.failures()[2], "its size is 26, and the limit is 25")
		info := r.infos.all()[0]
		assert.Equal(t, []int{3, 75}, []int{info.PaddingItems, info.Padding})
	})
}

func TestCancellingTheLongestItemMakesRoomInItsBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, g := sizedBatcher.held(t, batching.QueueOptions{MaxBatchSize: 12, MaxEnqueuedBatches: 1, PadToLongest: true})
		ctx, cancel := context.WithCancel(t.Context())
		r.submit(ctx, r.wait, parcel{size: 6})
		r.queueUp(0, 2, 2, 3, 1)
		assert.Equal(t, []int{0, 3}, []int{r.Capacity(), r.Stats().Waiting})
		cancel()
		r.requireFailed(context.Canceled, 1)
		g.open()
		assert.Equal(t, [][]int{{2, 2, 3, 1}}, r.sizes())
	})
}

func TestHugeLengthsDoNotOverflowTheCap(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		const huge = math.MaxInt/4 + 1
		r, g := e.held(t, batching.QueueOptions{MaxBatchSize: math.MaxInt, PadToLongest: true})
		r.queueUp(0, huge, 1, 1, 1)
		g.open()
		assert.Equal(t, [][]int{{huge, 1, 1}, {1}}, r.sizes())
	})
}

func TestBucketsDivideEachKey(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r, g := e.keyed().held(t, batching.QueueOptions{BucketByLength: true})
		for _, p := range []parcel{{0, 3, "A"}, {0, 3, "B"}, {0, 9, "A"}, {0, 4, "A"}} {
			r.submit(t.Context(), r.try, p)
		}
		g.open()
		assert.Equal(t, [][]int{{1, 4}, {2}, {3}}, r.ids())
	})
}

func TestBucketsLeaveLittleToPad(t *testing.T) {
	const longest, items = 8192, 32
	random := rand.New(rand.NewPCG(1, 2))
	lengths := make([]int, 4000)
	for i := range lengths { // log-normal, as prompts are
		lengths[i] = min(1+int(1200*math.Exp(random.NormFloat64())), longest)
	}
	measure := func(t *testing.T, buckets bool) (computed, meanItems float64) {
		t.Helper()
		var model spy
		b := newBatcher(t, soloPool(t), batching.QueueOptions{
			MaxBatchSize: items * longest, MaxBatchItems: items, BatchTimeout: time.Second,
			PadToLongest: true, BucketByLength: buckets,
		}, model.run, sizeIsValue)
		out, err := b.DoMany(t.Context(), lengths)
		require.NoError(t, err)
		require.Equal(t, negated(lengths), out)

		stats, tokens := b.Stats(), 0
		for _, batch := range model.seen() {
			tokens += len(batch) * slices.Max(batch)
		}
		assert.EqualValues(t, tokens, stats.Size+stats.Padding)
		return float64(tokens) / float64(stats.Size), float64(stats.Items) / float64(stats.Batches.Total())
	}
	synctest.Test(t, func(t *testing.T) {
		computed, _ := measure(t, false)
		assert.Greater(t, computed, 3.0)
		computed, meanItems := measure(t, true)
		assert.LessOrEqual(t, computed, 1.4)
		assert.Greater(t, meanItems, 28.0)
	})
}
