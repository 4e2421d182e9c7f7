package batching_test

import (
	"context"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// BenchmarkSwappableDo compares a call through the handle with a direct one.
func BenchmarkSwappableDo(b *testing.B) {
	opts := batching.QueueOptions{MaxBatchSize: 32, MaxEnqueuedBatches: 32}
	for _, callers := range []int{1, 64} {
		measure := func(b *testing.B, do func(context.Context, int) (int, error)) {
			b.Helper()
			b.ResetTimer()
			benchShare(b, callers, func(ctx context.Context) error {
				_, err := do(ctx, 7)
				return err
			})
		}
		b.Run(fmt.Sprintf("callers=%d/direct", callers), func(b *testing.B) {
			batcher, err := batching.NewBatcher(benchPool(b), opts, benchEcho)
			require.NoError(b, err)
			measure(b, batcher.Do)
		})
		b.Run(fmt.Sprintf("callers=%d/swappable", callers), func(b *testing.B) {
			s, err := batching.NewSwappable(b.Context(), benchPool(b), intVersion{Options: opts, Func: benchEcho})
			require.NoError(b, err)
			defer s.Close()
			measure(b, s.Do)
		})
	}
}

// BenchmarkSwappableSchedule compares the same for a queue, drain included.
func BenchmarkSwappableSchedule(b *testing.B) {
	opts := batching.QueueOptions{MaxBatchSize: 64, BatchTimeout: time.Millisecond, MaxEnqueuedBatches: math.MaxInt}
	h, one := handle(func([]*benchTask) {}), &benchTask{1}
	b.Run("direct", func(b *testing.B) {
		q, err := batching.NewQueue(benchPool(b), opts, h)
		require.NoError(b, err)
		benchShare(b, 1, func(context.Context) error { return q.Schedule(one) })
		require.NoError(b, q.Close())
	})
	b.Run("swappable", func(b *testing.B) {
		s, err := batching.NewSwappableQueue(b.Context(), benchPool(b), batching.QueueVersion[*benchTask]{Options: opts, Handler: h})
		require.NoError(b, err)
		benchShare(b, 1, func(context.Context) error { return s.Schedule(one) })
		require.NoError(b, s.Close())
	})
}

// BenchmarkSwap times a whole swap of an idle model, with four sizes to warm.
func BenchmarkSwap(b *testing.B) {
	v := intVersion{Options: compiledFor(1, 4, 16, 64), Func: benchEcho, Samples: []int{7}}
	s, err := batching.NewSwappable(b.Context(), benchPool(b), v)
	require.NoError(b, err)
	defer s.Close()
	for b.Loop() {
		if err := s.Swap(b.Context(), v); err != nil {
			b.Fatal(err)
		}
	}
}

// BenchmarkWarmUp times four sizes on four devices.
func BenchmarkWarmUp(b *testing.B) {
	pool, err := batching.NewPool(batching.Options{Devices: gpus("a", "b", "c", "d")})
	require.NoError(b, err)
	defer pool.Close()
	batcher, err := batching.NewBatcher(pool, compiledFor(1, 4, 16, 64), benchEcho)
	require.NoError(b, err)
	b.ReportAllocs()
	for b.Loop() {
		if err := batcher.WarmUp(b.Context(), 7); err != nil {
			b.Fatal(err)
		}
	}
}
