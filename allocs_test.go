//go:build !race

// Under the race detector a sync.Pool drops values at random, so allocations
// cannot be counted.

package batching_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// fewPerBatch is the most allocations that a batch may cost, whatever its size.
const fewPerBatch = 5

func bytesAllocated(f func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return float64(after.TotalAlloc - before.TotalAlloc)
}

func identity(_ context.Context, in []int) ([]int, error) { return in, nil }

func TestAllocationsArePerBatchNotPerTask(t *testing.T) {
	for _, n := range []int{1, 256} {
		opts := batching.QueueOptions{MaxBatchSize: n, BatchTimeout: time.Hour}
		t.Run(fmt.Sprint("Schedule/", n), func(t *testing.T) {
			ran := make(chan struct{})
			q := newQueue(t, soloPool(t), opts, handle(func([]task) { ran <- struct{}{} }))
			assert.LessOrEqual(t, testing.AllocsPerRun(50, func() {
				for range n {
					_ = q.Schedule(task{size: 1})
				}
				<-ran
			}), float64(fewPerBatch))
		})
		t.Run(fmt.Sprint("DoMany/", n), func(t *testing.T) {
			b, in := newBatcher(t, soloPool(t), opts, identity), upTo(n)
			assert.LessOrEqual(t, testing.AllocsPerRun(50, func() { _, _ = b.DoMany(t.Context(), in) }), float64(fewPerBatch))
		})
		t.Run(fmt.Sprint("Do/", n), func(t *testing.T) {
			b := newBatcher(t, soloPool(t), opts, identity)
			ctx := t.Context()
			for range n - 1 {
				go func() {
					for ctx.Err() == nil {
						_, _ = b.Do(ctx, 1)
					}
				}()
			}
			assert.LessOrEqual(t, testing.AllocsPerRun(200, func() { _, _ = b.Do(ctx, 1) }), float64(fewPerBatch))
		})
	}
}

func TestOverloadIsRefusedWithoutAllocating(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const capacity = 40
		p, g := busyPool(t)
		opts := batching.QueueOptions{MaxBatchSize: 4}
		q, b := newQueue(t, p, opts, handle(func([]task) {})), newBatcher(t, p, opts, identity)
		for range capacity {
			schedule(t, q, 1)
		}
		startDoMany(t.Context(), b, upTo(capacity)...)

		assert.Zero(t, testing.AllocsPerRun(100*capacity, func() {
			_, err := b.TryDo(t.Context(), 1)
			if !errors.Is(err, batching.ErrQueueFull) || !errors.Is(q.Schedule(task{size: 1}), batching.ErrQueueFull) {
				t.Error("a full queue did not say so")
			}
		}))
		g.open()
		assert.Zero(t, p.Stats().Enqueued+p.Stats().Waiting+p.Stats().Running)
		assert.Equal(t, 2*capacity, q.Capacity()+b.Capacity())
	})
}

func TestLargeLimitsAllocateNothingUpFront(t *testing.T) {
	p := soloPool(t)
	opts := batching.QueueOptions{MaxBatchSize: math.MaxInt, MaxEnqueuedBatches: math.MaxInt}
	assert.Less(t, bytesAllocated(func() {
		schedule(t, newQueue(t, p, opts, new(sink).handler(eager)), 1, 1<<30)
		_, err := newBatcher(t, p, opts, identity).Do(t.Context(), 1)
		require.NoError(t, err)
		require.NoError(t, p.Close())
	}), float64(64<<10))
}

func TestBacklogCostsMemoryInProportion(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		bytesPerTask := func(n int) float64 {
			p, g := busyPool(t)
			h := new(sink).handler(m)
			h.Process = handle(func([]task) {}).Process
			q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 100, MaxEnqueuedBatches: n}, h)
			return bytesAllocated(func() {
				for range n {
					_ = q.Schedule(task{size: 3})
				}
				require.EqualValues(t, n, q.Stats().Accepted)
				g.open()
				require.NoError(t, q.Close())
			}) / float64(n)
		}
		assert.Less(t, bytesPerTask(400_000), 1.5*bytesPerTask(10_000))
	})
}
