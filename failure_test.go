package batching_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// pairs runs batches of two, and nothing else until it is closed.
var pairs = batching.QueueOptions{Name: "pairs", MaxBatchSize: 2, BatchTimeout: time.Hour, MaxInFlight: 1}

func failAll(context.Context, *batching.Batch[task]) error { return errBoom }

func TestProcessErrorGoesToFailForEachTask(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p, logged := loggedPool(t)
		var got sink
		h := got.handler(m)
		h.Process = func(_ context.Context, b *batching.Batch[task]) error {
			clear(b.Tasks())
			return errBoom
		}
		q := newQueue(t, p, pairs, h)
		require.NoError(t, q.Schedule(task{1, 1}))
		require.NoError(t, q.Schedule(task{2, 2}))
		require.NoError(t, q.Close())

		want := []failure{{task{1, 1}, errBoom}, {task{2, 2}, errBoom}}
		if m != unsplit {
			want = []failure{{task{1, 1}, errBoom}, {task{2, 1}, errBoom}, {task{2, 1}, errBoom}}
		}
		assert.Equal(t, want, got.failures.all())
		assert.EqualValues(t, len(want), q.Stats().Failed)
		assert.Empty(t, logged.errs())
	})
}

func TestCrashInProcessCostsNoWorkerOrRoom(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			got := sink{then: c.do}
			q := newQueue(t, soloPool(t), pairs, got.handler(unsplit))
			schedule(t, q, 1, 1, 2, 2)
			assert.Equal(t, [][]int{{1, 1}, {2}, {2}}, got.sizes())
			require.Len(t, got.failures.all(), 4)
			for _, f := range got.failures.all() {
				c.requireReported(t, f.err)
			}
			assert.Equal(t, 20, q.Capacity())
			assert.Zero(t, q.Stats().Running)
		})
	}
}

func TestCrashInFailIsLoggedAndSkipsNoTask(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			p, logged := loggedPool(t)
			var got sink
			var failed journal[int]
			h := got.handler(lazy)
			got.then = c.do
			h.Split = func(task, []int) ([]task, error) { return nil, errBoom }
			h.Fail = func(f task, _ error) {
				failed.add(f.id)
				c.do()
			}
			q := newQueue(t, p, pairs, h)
			for id, size := range []int{1, 1, 1, 3} {
				require.NoError(t, q.Schedule(task{id, size}))
			}
			require.NoError(t, q.Close())

			assert.ElementsMatch(t, []int{0, 1, 2, 3}, failed.all())
			require.Len(t, logged.errs(), 4)
			for _, err := range logged.errs() {
				c.requireReported(t, err)
			}
		})
	}
}

func TestPanicInSizeRefusesTheTask(t *testing.T) {
	for _, c := range panics {
		bubble(t, c.name, func(t *testing.T) {
			q := newQueue(t, soloPool(t), pairs, handle(func([]sizeFunc) {}))
			bad := sizeFunc(func() int { c.do(); return 1 })
			c.requireReported(t, q.Schedule(bad))
			c.requireReported(t, q.ScheduleWait(t.Context(), bad))
			assert.Zero(t, q.NumEnqueued())
			assert.NoError(t, q.Schedule(func() int { return 1 }))
		})
	}
}

func TestCrashInWithSizeAffectsOnlyItsCall(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			b := newBatcher(t, soloPool(t), batching.QueueOptions{}, negate, batching.WithSize(func(n int) int {
				if n == 2 {
					c.do()
				}
				return 1
			}))
			calls := startEach(t.Context(), b, 1, 2, 3)
			calls[0].requireValue(t, -1)
			if c.name != "Goexit" { // which ends the caller's own goroutine
				c.requireReported(t, calls[1].err)
			}
			calls[2].requireValue(t, -3)
		})
	}
}

func TestCrashInBatchFuncFailsOnlyItsBatch(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			p, logged := loggedPool(t)
			b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Hour, MaxInFlight: 1},
				func(ctx context.Context, in []int) ([]int, error) {
					if slices.Contains(in, 1) {
						c.do()
					}
					return negate(ctx, in)
				})
			for _, call := range startEach(t.Context(), b, 1, 2, 3, 4) {
				require.True(t, call.returned())
				c.requireReported(t, call.err)
			}
			startDoMany(t.Context(), b, 5, 6, 7, 8).requireValue(t, []int{-5, -6, -7, -8})
			assert.Empty(t, logged.errs())
		})
	}
}

func TestCrashInTheLoggerCostsNoWorker(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			p, logged := loggedPool(t)
			logged.then = c.do
			schedule(t, newQueue(t, p, pairs, batching.Handler[task]{Process: failAll}), 2, 2)
			assert.Equal(t, []error{errBoom, errBoom}, logged.errs())
		})
	}
}

func TestFailureWithoutFailIsLoggedOnceABatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, logged := loggedPool(t)
		schedule(t, newQueue(t, p, pairs, handle(func([]task) { panic(errBoom) })), 1, 1)
		require.Len(t, logged.errs(), 1)
		assert.ErrorIs(t, logged.errs()[0], errBoom)
		record := logged.all()[0]
		assert.Equal(t, slog.LevelError, record[slog.LevelKey])
		assert.Equal(t, "pool", record["pool"])
		assert.Equal(t, "pairs", record["queue"])
		assert.Contains(t, record["stack"], "failure_test.go")
	})
}

func TestNilLoggerMeansTheDefault(t *testing.T) {
	// SetDefault redirects package log too, and does not put it back.
	defer log.SetFlags(log.Flags())
	defer log.SetOutput(log.Writer())
	defer slog.SetDefault(slog.Default())
	synctest.Test(t, func(t *testing.T) {
		q := newQueue(t, soloPool(t), pairs, batching.Handler[task]{Process: failAll})
		var logged logbook
		slog.SetDefault(slog.New(&logged))
		schedule(t, q, 2)
		assert.Equal(t, []error{errBoom}, logged.errs())
	})
}

func TestBatchFuncErrorIsLoggedOnlyIfNobodyHearsIt(t *testing.T) {
	for _, c := range []struct {
		name    string
		err     error
		leavers int
		want    []error
	}{
		{"one caller stays", errBoom, 1, nil},
		{"both leave", errBoom, 2, []error{errBoom}},
		{"their leaving is the cause", context.Canceled, 2, nil},
	} {
		bubble(t, c.name, func(t *testing.T) {
			p, logged := loggedPool(t)
			g := newGate(t)
			b := newBatcher(t, p, pairs, func(context.Context, []int) ([]int, error) {
				g.wait()
				return nil, c.err
			})
			ctx, cancel := context.WithCancel(t.Context())
			startEach(ctx, b, upTo(c.leavers)...)
			startEach(t.Context(), b, upTo(2-c.leavers)...)
			cancel()
			synctest.Wait()
			g.open()
			assert.Equal(t, c.want, logged.errs())
		})
	}
}

func TestErrorTypesUnwrapAndDescribeThemselves(t *testing.T) {
	other := errors.New("other")
	batchErr := &batching.BatchError{Errs: []error{nil, errBoom, other}}
	assert.Equal(t, []error{errBoom, other}, batchErr.Unwrap())
	assert.ErrorContains(t, batchErr, "2 of 3 items failed; item 1: boom")
	assert.ErrorContains(t, &batching.BatchError{Errs: make([]error, 2)}, "0 of 2")

	assert.ErrorIs(t, &batching.PanicError{Value: errBoom}, errBoom)
	assert.NoError(t, (&batching.PanicError{Value: 7}).Unwrap())
	assert.ErrorContains(t, &batching.PanicError{Value: 7}, "panic: 7")
}
