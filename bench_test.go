package batching_test

import (
	"context"
	"fmt"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// These benchmarks need nothing outside the standard library. The comparison
// with other libraries is in the module in benchmarks/.

type benchTask struct{ size int }

func (t *benchTask) Size() int { return t.size }

// benchShare shares b.N calls of f among goroutines, each with its own
// cancellable context.
func benchShare(b *testing.B, goroutines int, f func(context.Context) error) {
	b.Helper()
	var wg sync.WaitGroup
	for g := range goroutines {
		wg.Go(func() {
			ctx, cancel := context.WithCancel(context.Background())
			defer cancel()
			for i := g; i < b.N; i += goroutines {
				if err := f(ctx); err != nil {
					b.Error(err)
					return
				}
			}
		})
	}
	wg.Wait()
}

func benchPool(b *testing.B) *batching.Pool {
	b.Helper()
	pool, err := batching.NewPool(batching.Options{})
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, pool.Close()) })
	b.ReportAllocs()
	return pool
}

func benchEcho(_ context.Context, in []int) ([]int, error) { return in, nil }

// benchSchedule times b.N tasks of the size into batches of 64, drain included.
func benchSchedule(b *testing.B, producers, size int, h batching.Handler[*benchTask]) {
	b.Helper()
	var total atomic.Int64
	h.Process = func(_ context.Context, batch *batching.Batch[*benchTask]) error {
		total.Add(int64(batch.Size()))
		return nil
	}
	q, err := batching.NewQueue(benchPool(b), batching.QueueOptions{
		MaxBatchSize: 64, BatchTimeout: time.Millisecond, MaxEnqueuedBatches: math.MaxInt,
	}, h)
	require.NoError(b, err)
	task := &benchTask{size}
	b.ResetTimer()
	benchShare(b, producers, func(context.Context) error { return q.Schedule(task) })
	require.NoError(b, q.Close())
	require.EqualValues(b, b.N*size, total.Load())
}

// benchChannel is what one would write instead: a buffered channel, a goroutine
// that collects batches of 64 from it with a timeout, and a worker that runs them.
func benchChannel(b *testing.B, producers int) {
	b.Helper()
	tasks, batches, total := make(chan *benchTask, 4096), make(chan []*benchTask, 64), make(chan int)
	go func() {
		n := 0
		for batch := range batches {
			n += len(batch)
		}
		total <- n
	}()
	go func() {
		defer close(batches)
		timer := time.NewTimer(time.Millisecond)
		for first := range tasks {
			batch := append(make([]*benchTask, 0, 64), first)
			timer.Reset(time.Millisecond)
			for open := true; open && len(batch) < 64; {
				var task *benchTask
				select {
				case task, open = <-tasks: // a busy collector avoids the slower select
				default:
					select {
					case task, open = <-tasks:
					case <-timer.C:
						open = false
					}
				}
				if open {
					batch = append(batch, task)
				}
			}
			batches <- batch
		}
	}()
	task := &benchTask{1}
	b.ReportAllocs()
	benchShare(b, producers, func(context.Context) error {
		tasks <- task
		return nil
	})
	close(tasks)
	require.Equal(b, b.N, <-total)
}

func BenchmarkSchedule(b *testing.B) {
	for _, producers := range []int{1, 8, 64} {
		b.Run(fmt.Sprintf("producers=%d/batching", producers), func(b *testing.B) {
			benchSchedule(b, producers, 1, batching.Handler[*benchTask]{})
		})
		b.Run(fmt.Sprintf("producers=%d/channel", producers), func(b *testing.B) { benchChannel(b, producers) })
	}
}

func BenchmarkSplit(b *testing.B) {
	var pieces [65]*benchTask // shared, so that only the library is timed
	for size := range pieces {
		pieces[size] = &benchTask{size}
	}
	for _, lazy := range []bool{false, true} {
		b.Run(fmt.Sprintf("lazy=%t", lazy), func(b *testing.B) {
			benchSchedule(b, 1, 100, batching.Handler[*benchTask]{
				Split: func(_ *benchTask, sizes []int) ([]*benchTask, error) {
					out := make([]*benchTask, len(sizes))
					for i, size := range sizes {
						out[i] = pieces[size]
					}
					return out, nil
				},
				LazySplit: lazy,
				Fail:      func(_ *benchTask, err error) { b.Error(err) },
			})
		})
	}
}

func BenchmarkDo(b *testing.B) {
	for _, c := range []struct {
		callers int
		timeout time.Duration
	}{{1, 0}, {64, 0}, {512, 0}, {64, time.Millisecond}, {512, time.Millisecond}, {8, 100 * time.Microsecond}} {
		b.Run(fmt.Sprintf("callers=%d/timeout=%v", c.callers, c.timeout), func(b *testing.B) {
			opts := batching.QueueOptions{MaxBatchSize: 32, BatchTimeout: c.timeout, MaxEnqueuedBatches: 32}
			batcher, err := batching.NewBatcher(benchPool(b), opts, benchEcho)
			require.NoError(b, err)
			// The callers draw on one budget, so that they all stop together and
			// none is left to wait out a timeout for each of its calls.
			var budget atomic.Int64
			budget.Store(int64(b.N))
			var wg sync.WaitGroup
			b.ResetTimer()
			for range c.callers {
				wg.Go(func() {
					ctx, cancel := context.WithCancel(context.Background())
					defer cancel()
					for budget.Add(-1) >= 0 {
						if out, err := batcher.Do(ctx, 7); err != nil || out != 7 {
							b.Errorf("got %d, %v", out, err)
						}
					}
				})
			}
			wg.Wait()
			b.ReportMetric(batcher.Stats().MeanBatchSize(), "items/batch")
		})
	}
}

func BenchmarkDoMany(b *testing.B) {
	batcher, err := batching.NewBatcher(benchPool(b), batching.QueueOptions{}, benchEcho)
	require.NoError(b, err)
	in := make([]int, 5000)
	for b.Loop() {
		if _, err := batcher.DoMany(b.Context(), in); err != nil {
			b.Fatal(err)
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N*len(in)), "ns/item")
}

// BenchmarkLateness measures how long after a timeout of 100 µs a callback runs
// in an otherwise idle process.
func BenchmarkLateness(b *testing.B) {
	const timeout = 100 * time.Microsecond
	fired := make(chan time.Time)
	measure := func(b *testing.B, arm func()) {
		b.Helper()
		var late []time.Duration
		for b.Loop() {
			due := time.Now().Add(timeout)
			arm()
			late = append(late, (<-fired).Sub(due))
		}
		slices.Sort(late)
		b.ReportMetric(0, "ns/op")
		b.ReportMetric(late[len(late)/2].Seconds()*1e6, "p50-µs-late")
		b.ReportMetric(late[len(late)*99/100].Seconds()*1e6, "p99-µs-late")
	}
	b.Run("batching", func(b *testing.B) {
		q, err := batching.NewQueue(benchPool(b), batching.QueueOptions{BatchTimeout: timeout}, batching.Handler[*benchTask]{
			Process: func(context.Context, *batching.Batch[*benchTask]) error {
				fired <- time.Now()
				return nil
			},
		})
		require.NoError(b, err)
		measure(b, func() { require.NoError(b, q.Schedule(&benchTask{1})) })
	})
	b.Run("AfterFunc", func(b *testing.B) {
		measure(b, func() { time.AfterFunc(timeout, func() { fired <- time.Now() }) })
	})
}
