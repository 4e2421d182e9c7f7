package batchingprom_test

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/batching/batching"
	batchingprom "github.com/batching/batching/contrib/prometheus"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func echo(_ context.Context, in []int) ([]int, error) { return in, nil }

func collected(t *testing.T, registry *prometheus.Registry, opts batching.Options) *batching.Pool {
	t.Helper()
	pool, err := batching.NewPool(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, pool.Close()) })
	require.NoError(t, registry.Register(batchingprom.NewCollector(pool)))
	return pool
}

func newBatcher(t *testing.T, pool *batching.Pool, opts batching.QueueOptions, fn batching.BatchFunc[int, int]) *batching.Batcher[int, int] {
	t.Helper()
	b, err := batching.NewBatcher(pool, opts, fn)
	require.NoError(t, err)
	return b
}

// settle lets the collector hear of the finished batches.
func settle() { synctest.Sleep(time.Millisecond) }

// scrape returns each series as its name and label values, without the prefix. A
// histogram is its count and its sum.
func scrape(t *testing.T, registry *prometheus.Registry) map[string]float64 {
	t.Helper()
	families, err := registry.Gather()
	require.NoError(t, err)
	all := map[string]float64{}
	for _, family := range families {
		for _, m := range family.GetMetric() {
			words := []string{strings.TrimPrefix(family.GetName(), "batching_")}
			for _, label := range m.GetLabel() {
				words = append(words, label.GetValue())
			}
			series := strings.Join(words, " ")
			if h := m.GetHistogram(); h != nil {
				all[series+" count"], all[series+" sum"] = float64(h.GetSampleCount()), h.GetSampleSum()
			} else {
				all[series] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
	}
	return all
}

func TestMetricsSayWhatThePoolDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewPedanticRegistry()
		pool := collected(t, registry, batching.Options{Name: "p", Workers: 1, Devices: []batching.Device{
			{Name: "gpu0", Limits: map[string]int64{"MiB": 100}}, {Name: "gpu1"},
		}})
		_, err := pool.DisableDevice("gpu1")
		require.NoError(t, err)
		b := newBatcher(t, pool, batching.QueueOptions{
			Name: "m", AllowedSizes: []int{4}, BatchTimeout: time.Second, MaxEnqueuedBatches: 1, Needs: map[string]int64{"MiB": 30},
		}, func(_ context.Context, in []int) ([]int, error) {
			if time.Sleep(2 * time.Second); in[0] < 0 {
				return nil, errors.New("negative")
			}
			return in, nil
		})
		assert.Subset(t, scrape(t, registry), map[string]float64{"batch_size p m count": 0}, "before the first batch")

		_, err = b.DoMany(t.Context(), []int{-1, 2, 3})
		require.Error(t, err)
		var callers sync.WaitGroup
		for range 3 { // one runs, one waits for the worker, and one for room
			callers.Go(func() { _, _ = b.DoMany(t.Context(), []int{1, 2, 3, 4}) })
			synctest.Wait()
		}
		_, err = b.TryDo(t.Context(), 1)
		require.ErrorIs(t, err, batching.ErrQueueFull)

		assert.Subset(t, scrape(t, registry), map[string]float64{
			"batch_size p m count": 1, "batch_size p m sum": 3, "batch_padding p m sum": 1,
			"batch_wait_seconds p m sum": 1, "batch_run_seconds p m sum": 2,
			"batches_total p m timeout": 1, "batches_total p m full": 1, "batches_total p m flush": 0,
			"items_accepted_total p m": 11, "items_refused_total p m full": 1, "items_unanswered_total p m failed": 3,
			"queue_depth p m": 4, "queue_blocked p m": 1, "queue_running p m": 1,
			"workers p": 1, "workers_busy p": 1, "workers_run_seconds_total p": 2, "observer_dropped_total p": 0,
			"device_running gpu0 p": 1, "device_run_seconds_total gpu0 p": 2, "device_free gpu0 p MiB": 70,
			"device_in_service gpu0 p": 1, "device_in_service gpu1 p": 0,
		})
		problems, err := testutil.GatherAndLint(registry)
		require.NoError(t, err)
		assert.Empty(t, problems)
		callers.Wait()
	})
}

func TestClosedQueuesLeaveNeitherSeriesNorMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewPedanticRegistry()
		pool := collected(t, registry, batching.Options{Workers: 1})
		newBatcher(t, pool, batching.QueueOptions{Name: "stays"}, echo)
		series, heap := len(scrape(t, registry)), liveHeap()
		for version := range 1000 {
			b := newBatcher(t, pool, batching.QueueOptions{Name: fmt.Sprint("v", version)}, echo)
			_, err := b.Do(t.Context(), 1)
			require.NoError(t, errors.Join(err, b.Close()))
		}
		settle()
		assert.Less(t, liveHeap()-heap, int64(500<<10), "a queue's histograms take several KiB")
		assert.Len(t, scrape(t, registry), series)
	})
}

func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var m runtime.MemStats
	runtime.ReadMemStats(&m)
	return int64(m.HeapAlloc)
}

func TestAnyNamesCanBeScraped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewPedanticRegistry()
		for _, name := range []string{"a", "\xff"} {
			pool := collected(t, registry, batching.Options{Name: name})
			for _, name := range []string{"", "", "twin", "twin", "\xfe", "\xff", "x\"} 1\n"} {
				_, err := newBatcher(t, pool, batching.QueueOptions{Name: name}, echo).Do(t.Context(), 1)
				require.NoError(t, err)
			}
		}
		settle()
		assert.Subset(t, scrape(t, registry), map[string]float64{
			"items_accepted_total a ": 2, "batch_size a twin count": 2,
			`batch_size "\xff" "\xfe" count`: 1, "items_accepted_total a x\"} 1\n": 1,
		})
	})
}

func TestCountersNeverFallWhileVersionsAreSwapped(t *testing.T) {
	registry := prometheus.NewPedanticRegistry()
	version := batching.Version[int, int]{Options: batching.QueueOptions{Name: "m"}, Func: echo, Samples: []int{0}}
	model, err := batching.NewSwappable(t.Context(), collected(t, registry, batching.Options{Name: "p"}), version)
	require.NoError(t, err)
	const swaps = 300
	var swapper sync.WaitGroup
	swapper.Go(func() {
		for range swaps {
			_, err := model.Do(t.Context(), 1)
			assert.NoError(t, errors.Join(err, model.Swap(t.Context(), version)))
		}
	})
	for last := 0.0; last < swaps && !t.Failed(); {
		now := scrape(t, registry)["items_accepted_total p m"]
		assert.GreaterOrEqual(t, now, last)
		last = now
	}
	swapper.Wait()
	require.NoError(t, model.Close())
}
