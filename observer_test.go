package batching_test

import (
	"bytes"
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

type (
	tracedKey struct{} // of a value that a listener keeps
	secretKey struct{} // of one that it does not
)

func as(ctx context.Context, name string) context.Context {
	return context.WithValue(ctx, tracedKey{}, name)
}

// A listener is an observer that keeps what it hears, and traces the named callers.
type listener struct {
	*batching.Observation
	batches  journal[batching.BatchEvent]
	closed   journal[string]
	unserved journal[batching.UnservedEvent]
}

func listen(t *testing.T, p *batching.Pool) *listener {
	t.Helper()
	l := new(listener)
	l.Observation = observe(t, p, batching.Observer{
		Batch: l.batches.add, Closed: l.closed.add, Unserved: l.unserved.add,
		Trace: func(ctx context.Context) context.Context {
			if name, ok := ctx.Value(tracedKey{}).(string); ok {
				return as(context.Background(), name)
			}
			return nil
		},
	})
	return l
}

func observe(t *testing.T, p *batching.Pool, observer batching.Observer) *batching.Observation {
	t.Helper()
	o, err := p.Observe(observer)
	require.NoError(t, err)
	return o
}

// waits returns the waits of the callers by their names.
func waits(callers ...batching.Caller) map[any]time.Duration {
	byName := map[any]time.Duration{}
	for _, c := range callers {
		byName[c.Context.Value(tracedKey{})] = c.Wait
	}
	return byName
}

func TestObserverHearsOfEachBatchAndItsTracedCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Devices: []batching.Device{{Name: "host", Parts: []batching.Device{{Name: "gpu"}}}}})
		model := spy{then: func() { time.Sleep(7 * time.Millisecond) }}
		b := newBatcher(t, p, batching.QueueOptions{Name: "m", AllowedSizes: []int{8}, BatchTimeout: 5 * time.Millisecond}, model.run)
		l, began := listen(t, p), time.Now()

		startDo(context.WithValue(as(t.Context(), "first"), secretKey{}, 1), b, 1)
		synctest.Sleep(2 * time.Millisecond)
		startDo(t.Context(), b, 2)
		startDoMany(as(t.Context(), "many"), b, 3, 4)
		synctest.Sleep(time.Second)

		require.Len(t, l.batches.all(), 1)
		e := l.batches.all()[0]
		assert.Equal(t, batching.BatchInfo{
			Queue: "m", Device: "host/gpu", Items: 4, Size: 4, Padding: 4, PaddingItems: 4,
			Reason: batching.ReasonTimeout, Wait: 5 * time.Millisecond,
		}, e.BatchInfo)
		assert.Equal(t, 5*time.Millisecond, e.Start.Sub(began))
		assert.Equal(t, 7*time.Millisecond, e.Run)
		assert.NoError(t, e.Err)
		assert.Equal(t, map[any]time.Duration{"first": 5 * time.Millisecond, "many": 3 * time.Millisecond}, waits(e.Callers...))
		assert.Empty(t, l.unserved.all())

		ctx := model.contexts.all()[0]
		assert.Equal(t, "first", ctx.Value(tracedKey{}), "what Trace kept")
		assert.Nil(t, ctx.Value(secretKey{}))

		devices := l.Snapshot().Devices
		require.Len(t, devices, 1)
		assert.Equal(t, "host/gpu", devices[0].Path)
		assert.Equal(t, 7*time.Millisecond, devices[0].RunTime)

		_, err := b.Do(t.Context(), 5)
		require.NoError(t, err)
		synctest.Sleep(time.Millisecond)
		assert.Empty(t, l.batches.all()[1].Callers, "a call that is used again is not still traced")
		assert.Nil(t, model.contexts.all()[1].Value(tracedKey{}))
	})
}

func TestTraceCannotPassOnACallersCancellation(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, held := soloPool(t), newGate(t)
		observe(t, p, batching.Observer{Trace: func(ctx context.Context) context.Context { return ctx }})
		model := spy{then: held.wait}
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 2, BatchTimeout: time.Hour}, model.run)
		ctx, cancel := context.WithCancelCause(t.Context())
		startDo(ctx, b, 1)
		stays := startDo(t.Context(), b, 2)
		cancel(errBoom)
		synctest.Wait()
		batch := model.contexts.all()[0]
		assert.NoError(t, context.Cause(batch))
		assert.False(t, startErr(func() error { <-batch.Done(); return nil }).returned())
		held.open()
		stays.requireValue(t, -2)
	})
}

func TestObserverHearsOfCrashedBatches(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			p, _ := loggedPool(t)
			l := listen(t, p)
			schedule(t, newQueue(t, p, batching.QueueOptions{}, handle(func([]task) { c.do() })), 3)
			require.NoError(t, p.Close())
			require.Len(t, l.batches.all(), 1, "Close waits for the observer")
			assert.Equal(t, 3, l.batches.all()[0].Size)
			c.requireReported(t, l.batches.all()[0].Err)
		})
	}
}

func TestObserverHearsOfTracedCallsThatReachNoBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, held := busyPool(t)
		l := listen(t, p)
		b := newBatcher(t, p, batching.QueueOptions{Name: "m", MaxBatchSize: 1, MaxEnqueuedBatches: 1},
			func(context.Context, []int) ([]int, error) { return nil, errBoom })

		ctx, cancel := context.WithTimeout(as(t.Context(), "impatient"), time.Second)
		defer cancel()
		startDo(ctx, b, 1)
		_, err := b.TryDoMany(as(t.Context(), "refused"), []int{1})
		require.ErrorIs(t, err, batching.ErrQueueFull)
		synctest.Sleep(time.Second)
		startDo(as(t.Context(), "evicted"), b, 1)
		failed := startDo(batching.WithPriority(as(t.Context(), "served"), 1), b, 1)
		held.open()
		failed.requireErr(t, errBoom)

		got := map[any]string{}
		for _, e := range l.unserved.all() {
			got[e.Context.Value(tracedKey{})] = fmt.Sprint(e.Queue, " ", e.Wait, " ", e.Err)
		}
		assert.Equal(t, map[any]string{
			"refused":   "m 0s " + batching.ErrQueueFull.Error(),
			"impatient": "m 1s " + context.DeadlineExceeded.Error(),
			"evicted":   "m 0s " + batching.ErrEvicted.Error(),
		}, got)
	})
}

// The inputs are large, so that Shutdown often gives up while the worker copies them.
func TestTracedCallIsHeardOnceIfItsBatchIsTakenButNeverRuns(t *testing.T) {
	type large [1 << 16]byte
	in := make([]large, 32)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for range 10 {
		p := soloPool(t)
		l := listen(t, p)
		b, err := batching.NewBatcher(p, batching.QueueOptions{}, func(ctx context.Context, _ []large) ([]int, error) {
			<-ctx.Done()
			return nil, ctx.Err()
		})
		require.NoError(t, err)
		var caller sync.WaitGroup
		caller.Go(func() { _, _ = b.DoMany(as(t.Context(), "caller"), in) })
		for b.Stats().Running == 0 {
			runtime.Gosched()
		}
		require.ErrorIs(t, b.Shutdown(ended), context.Canceled)
		caller.Wait()
		require.NoError(t, p.Close())

		heard := len(l.unserved.all())
		for _, e := range l.batches.all() {
			heard += len(e.Callers)
		}
		require.Equal(t, 1, heard)
	}
}

func TestObserverHearsOnlyOfTheCallsThatItTracesAndNotAfterStop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := soloPool(t)
		b, first := newBatcher(t, p, batching.QueueOptions{BatchTimeout: time.Minute}, negate), listen(t, p)
		var untraced journal[batching.BatchEvent]
		observe(t, p, batching.Observer{Batch: untraced.add})
		ctx, cancel := context.WithTimeout(as(t.Context(), "leaves"), time.Second)
		defer cancel()
		startDo(ctx, b, 1)
		startDo(as(t.Context(), "first's"), b, 2)
		first.Stop()
		second := listen(t, p)
		startDo(as(t.Context(), "second's"), b, 3)
		synctest.Sleep(time.Hour)

		assert.Empty(t, first.unserved.all())
		assert.Empty(t, untraced.all()[0].Callers)
		assert.Equal(t, map[any]time.Duration{"second's": time.Minute}, waits(second.batches.all()[0].Callers...))
	})
}

func TestStuckObserverHoldsUpNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const batches = 40_000
		p, held, heard := soloPool(t), newGate(t), 0
		var closed journal[string]
		stuck := observe(t, p, batching.Observer{Batch: func(batching.BatchEvent) { held.wait(); heard++ }, Closed: closed.add})
		b := newBatcher(t, p, batching.QueueOptions{Name: "m", MaxBatchSize: 1}, negate)
		startDo(t.Context(), b, 1)
		startDoMany(t.Context(), b, upTo(batches-2)...).requireValue(t, negated(upTo(batches-2)))
		other := listen(t, p)
		startDo(t.Context(), b, 1)
		assert.Len(t, other.batches.all(), 1, "another observer is not held up")

		began := time.Now()
		require.NoError(t, p.Close())
		assert.Equal(t, time.Second, time.Since(began))

		held.open()
		assert.Equal(t, 1+32_768, heard)
		assert.EqualValues(t, batches-heard, stuck.Snapshot().Dropped)
		assert.Equal(t, []string{"m"}, closed.all(), "Closed is never left out")
	})
}

func TestCrashingObserverIsLoggedOnceAndGoesOnHearing(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			p, log := loggedPool(t)
			heard := 0
			observe(t, p, batching.Observer{
				Batch:  func(batching.BatchEvent) { heard++; c.do() },
				Closed: func(string) { heard++; c.do() },
			})
			b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 1}, negate)
			startDoMany(t.Context(), b, 1, 2, 3).requireValue(t, []int{-1, -2, -3})
			require.NoError(t, p.Close())
			assert.Equal(t, 4, heard)
			require.Len(t, log.errs(), 1)
			c.requireReported(t, log.errs()[0])
		})
	}
}

func TestPanickingTraceLeavesTheCallUntraced(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, log := loggedPool(t)
		observe(t, p, batching.Observer{Trace: func(context.Context) context.Context { panic(errBoom) }})
		startDo(t.Context(), newBatcher(t, p, batching.QueueOptions{}, negate), 1).requireValue(t, -1)
		assert.ErrorIs(t, log.errs()[0], errBoom)
	})
}

func TestObserverMayCallThePool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := soloPool(t)
		b := newBatcher(t, p, batching.QueueOptions{}, negate)
		var accepted journal[int64]
		observe(t, p, batching.Observer{Batch: func(batching.BatchEvent) {
			assert.NoError(t, p.Close())
			accepted.add(p.Stats().Accepted)
		}})
		startDo(t.Context(), b, 1)
		synctest.Sleep(time.Second)
		assert.Equal(t, []int64{1}, accepted.all())
	})
}

func TestSnapshotSumsTheQueuesOfANameUntilTheLastCloses(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Workers: 3})
		opts := batching.QueueOptions{Name: "m", MaxBatchSize: 4}
		old := newBatcher(t, p, opts, negate, sizeIsValue)
		startEach(t.Context(), old, 1, 5)
		l := listen(t, p)
		next := newBatcher(t, p, opts, negate, sizeIsValue)
		require.NoError(t, next.WarmUp(t.Context(), 1))
		idle := newBatcher(t, p, batching.QueueOptions{Name: "idle"}, negate)
		startEach(t.Context(), next, 2, 5)
		require.NoError(t, old.Close())

		want := batching.Stats{Accepted: 2, Items: 2, Size: 3}
		want.Batches.Timeout, want.Refused.TooLarge = 2, 2
		s := l.Snapshot()
		assert.Equal(t, map[string]batching.Stats{"m": want, "idle": {}}, s.Queues)
		assert.Equal(t, 3, s.Workers)
		assert.Equal(t, p.Stats(), s.Total)
		assert.Len(t, l.batches.all(), 1, "neither the batch before Observe, nor the warm-up")
		assert.Empty(t, l.closed.all())

		require.NoError(t, next.Close())
		began := time.Now()
		require.NoError(t, idle.Close())
		assert.Zero(t, time.Since(began), "Close does not sit out the pause between deliveries")
		assert.Empty(t, l.Snapshot().Queues)
		assert.Equal(t, []string{"m"}, l.closed.all())
	})
}

func TestSnapshotCountsTheCallersWhoWakeAfterTheirQueueHasGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := busyPool(t)
		l, opts := listen(t, p), batching.QueueOptions{Name: "m"}
		newBatcher(t, p, opts, negate)
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		for round := range 3 {
			b := newBatcher(t, p, opts, negate)
			call := startDo(t.Context(), b, 1)
			require.ErrorIs(t, b.Shutdown(ended), context.Canceled)
			call.requireErr(t, batching.ErrAborted)
			assert.EqualValues(t, round+1, l.Snapshot().Queues["m"].Failed)
		}
	})
}

func TestSnapshotNeverHasMoreBatchesRunningThanWorkers(t *testing.T) {
	p := soloPool(t)
	o := observe(t, p, batching.Observer{})
	var callers sync.WaitGroup
	for range 64 {
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 1}, func(_ context.Context, in []int) ([]int, error) {
			runtime.Gosched()
			return in, nil
		})
		callers.Go(func() { _, _ = b.DoMany(t.Context(), upTo(200)) })
	}
	defer callers.Wait()
	for s := o.Snapshot(); s.Total.Items < 64*200; s = o.Snapshot() {
		require.LessOrEqual(t, s.Total.Running, s.Workers)
		runtime.Gosched()
	}
}

func TestStoppedObserverHearsNoMoreAndMakesWayForAnotherTracer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := soloPool(t)
		b, first := newBatcher(t, p, batching.QueueOptions{}, negate), listen(t, p)
		_, err := p.Observe(batching.Observer{Trace: context.WithoutCancel})
		require.ErrorContains(t, err, "already has an observer that traces")

		first.Stop()
		second := listen(t, p)
		first.Stop()
		startDo(as(t.Context(), "caller"), b, 1)
		assert.Empty(t, first.batches.all())
		assert.Empty(t, first.Snapshot().Queues)
		assert.Len(t, second.batches.all()[0].Callers, 1)
	})
}

func TestObservedBatchesAreLabelledWithTheirQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, held := soloPool(t), newGate(t)
		observe(t, p, batching.Observer{})
		b := newBatcher(t, p, batching.QueueOptions{Name: "resnet"}, func(ctx context.Context, in []int) ([]int, error) {
			pprof.Do(ctx, pprof.Labels("stage", "model"), func(context.Context) {})
			held.wait()
			return in, nil
		})
		startDo(t.Context(), b, 1)
		assert.True(t, labelled(t, "batching.queue", "resnet"))
		held.open()
		assert.False(t, labelled(t, "batching.queue", "resnet"), "an idle worker")
	})
}

func TestBatchesAppearInTheRuntimesTrace(t *testing.T) {
	if trace.IsEnabled() {
		t.Skip("the test itself is being traced")
	}
	var recording bytes.Buffer
	require.NoError(t, trace.Start(&recording))
	p := soloPool(t)
	_, err := newBatcher(t, p, batching.QueueOptions{Name: "resnet"}, negate).DoMany(t.Context(), upTo(3))
	assert.NoError(t, err)
	assert.NoError(t, p.Close())
	trace.Stop()
	assert.True(t, bytes.Contains(recording.Bytes(), []byte("batching.batch resnet")), "the region")
	assert.True(t, bytes.Contains(recording.Bytes(), []byte("Items:3 Size:3")), "the log")
}
