package batching_test

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

type closer interface {
	Close() error
	Shutdown(context.Context) error
}

// atEachLevel runs f for a queue or batcher, its pool and its scheduler. pick
// returns the one to close.
func atEachLevel(t *testing.T, f func(t *testing.T, p *batching.Pool, pick func(closer) closer)) {
	t.Helper()
	for _, level := range []string{"itself", "pool", "scheduler"} {
		bubble(t, level, func(t *testing.T) {
			s := newScheduler(t, batching.Options{Workers: 1})
			f(t, s.Pool(), func(own closer) closer {
				return map[string]closer{"itself": own, "pool": s.Pool(), "scheduler": s}[level]
			})
		})
	}
}

func startShutdown(t *testing.T, c closer, limit time.Duration) *pending[struct{}] {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), limit)
	t.Cleanup(cancel)
	return startErr(func() error { return c.Shutdown(ctx) })
}

func TestCloseDoesNotWaitForTimeouts(t *testing.T) {
	atEachLevel(t, func(t *testing.T, p *batching.Pool, pick func(closer) closer) {
		var got sink
		q := newQueue(t, p, pairs, got.handler(unsplit))
		b := newBatcher(t, p, pairs, negate)
		schedule(t, q, 1)
		call := startDo(t.Context(), b, 1)
		startErr(pick(q).Close).requireErr(t, nil)
		startShutdown(t, pick(b), time.Second).requireErr(t, nil)
		assert.Equal(t, [][]int{{1}}, got.sizes())
		call.requireValue(t, -1)
	})
}

func TestCloseRefusesNewTasksAndWaiters(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 1}, got.handler(m))
		schedule(t, q, 1)
		waiter := startScheduleWait(t.Context(), q, 2)
		closes := []*pending[struct{}]{startErr(q.Close), startErr(q.Close), startErr(p.Close)}

		waiter.requireErr(t, batching.ErrClosed)
		assert.ErrorIs(t, q.Schedule(task{size: 1}), batching.ErrClosed)
		startScheduleWait(t.Context(), q, 1).requireErr(t, batching.ErrClosed)
		for _, c := range closes {
			assert.False(t, c.returned())
		}
		g.open()
		for _, c := range append(closes, startErr(q.Close)) {
			c.requireErr(t, nil)
		}
		assert.Equal(t, [][]int{{1}}, got.sizes())
		_, err := batching.NewQueue(p, pairs, got.handler(m))
		assert.ErrorIs(t, err, batching.ErrClosed)
		_, err = batching.NewBatcher(p, pairs, negate)
		assert.ErrorIs(t, err, batching.ErrClosed)
	})
}

func TestCloseFinishesADoManyThatHasBegunAndRefusesTheRest(t *testing.T) {
	atEachLevel(t, func(t *testing.T, p *batching.Pool, pick func(closer) closer) {
		g := occupy(t, p)
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 1, BatchTimeout: time.Hour}, negate)
		begun := startDoMany(t.Context(), b, upTo(9)...)
		notBegun, single := startDoMany(t.Context(), b, 1, 2, 3), startDo(t.Context(), b, 1)
		closing := startErr(pick(b).Close)
		notBegun.requireErr(t, batching.ErrClosed)
		single.requireErr(t, batching.ErrClosed)
		for _, form := range callForms {
			form.start(t.Context(), b, 1).requireErr(t, batching.ErrClosed)
		}
		g.open()
		closing.requireErr(t, nil)
		begun.requireValue(t, negated(upTo(9)))
		assert.EqualValues(t, 9, b.Stats().Items)
	})
}

func TestCloseReturnsWhenTheLastQueuedCallerLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, _ := busyPool(t)
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, negate)
		ctx, cancel := context.WithCancel(t.Context())
		call := startDoMany(ctx, b, 1, 2)
		closing := startErr(b.Close)
		assert.False(t, closing.returned())
		cancel()
		call.requireErr(t, context.Canceled)
		closing.requireErr(t, nil)
	})
}

func TestTaskThatRacesCloseIsRefusedOrRunsOnce(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		const producers = 4
		p := newPool(t, batching.Options{Workers: 2})
		for round := range 10 {
			var got sink
			q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2, BatchTimeout: time.Hour}, got.handler(m))
			var admitted, ran [producers]int
			var all sync.WaitGroup
			for id := range producers {
				all.Go(func() {
					for range round {
						if err := q.ScheduleWait(t.Context(), task{id, 3}); err != nil {
							assert.ErrorIs(t, err, batching.ErrClosed)
							break
						}
						admitted[id] += 3
					}
					assert.NoError(t, q.Close())
				})
			}
			all.Wait()
			for _, tasks := range got.batches.all() {
				for _, piece := range tasks {
					ran[piece.id] += piece.size
				}
			}
			assert.Equal(t, admitted, ran)
		}
	})
}

func TestShutdownGivesProcessTheRestWithCancelledContexts(t *testing.T) {
	atEachLevel(t, func(t *testing.T, p *batching.Pool, pick func(closer) closer) {
		g := newGate(t)
		var ends journal[error]
		q := newQueue(t, p, pairs, batching.Handler[task]{Process: func(ctx context.Context, _ *batching.Batch[task]) error {
			select {
			case <-ctx.Done():
			case <-t.Context().Done():
			}
			ends.add(ctx.Err())
			g.wait()
			return nil
		}})
		schedule(t, q, 2, 2, 1)
		shutdown := startShutdown(t, pick(q), time.Second)
		assert.Empty(t, ends.all())
		synctest.Sleep(time.Second)
		shutdown.requireErr(t, context.DeadlineExceeded)

		closing := startErr(pick(q).Close)
		assert.False(t, closing.returned())
		g.open()
		closing.requireErr(t, nil)
		assert.Equal(t, []error{context.Canceled, context.Canceled, context.Canceled}, ends.all())
	})
}

func TestShutdownAbortsAdmittedCallersAndStartsNothing(t *testing.T) {
	atEachLevel(t, func(t *testing.T, p *batching.Pool, pick func(closer) closer) {
		g := newGate(t)
		model := spy{then: g.wait}
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 1}, model.run)
		calls := startEach(t.Context(), b, 1, 2) // running, and queued
		begun := startDoMany(t.Context(), b, 3, 4, 5)
		shutdown := startShutdown(t, pick(b), time.Second)
		assert.NoError(t, model.contexts.all()[0].Err())

		synctest.Sleep(time.Second)
		shutdown.requireErr(t, context.DeadlineExceeded)
		for _, call := range calls {
			call.requireErr(t, batching.ErrAborted)
		}
		begun.requireErr(t, batching.ErrAborted)
		assert.Nil(t, begun.val)
		assert.ErrorIs(t, model.contexts.all()[0].Err(), context.Canceled)

		closing := startErr(pick(b).Close)
		assert.False(t, closing.returned())
		g.open()
		closing.requireErr(t, nil)
		assert.Equal(t, [][]int{{1}}, model.seen())
		assert.EqualValues(t, 3, b.Stats().Failed)
		assert.Equal(t, batching.Refusals{Closed: 2}, b.Stats().Refused)
	})
}

func TestShutdownOfOneBatcherSparesItsNeighbors(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, g := soloPool(t), newGate(t)
		model := spy{then: g.wait}
		spared, aborted := newBatcher(t, p, batching.QueueOptions{}, model.run), newBatcher(t, p, pairs, negate)
		calls := startEach(t.Context(), spared, 1, 2)
		doomed := startDo(t.Context(), aborted, 3)
		startShutdown(t, aborted, 0).requireErr(t, context.DeadlineExceeded)
		doomed.requireErr(t, batching.ErrAborted)
		require.NoError(t, model.contexts.all()[0].Err())
		g.open()
		calls[0].requireValue(t, -1)
		calls[1].requireValue(t, -2)
	})
}
