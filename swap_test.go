package batching_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

type (
	intVersion   = batching.Version[int, int]
	intSwappable = batching.Swappable[int, int]
)

var _ pipeline.Stage[int, int] = (*intSwappable)(nil)

// An edition is a model that answers with its number. It fails the test if it
// is released twice, or before its last batch has finished.
type edition struct {
	t      *testing.T
	number int
	then   func() error // if not nil, ends each batch

	running, batches, releases atomic.Int64
}

func newEdition(t *testing.T, number int) *edition {
	t.Helper()
	return &edition{t: t, number: number}
}

// hold makes the edition's batches wait at the gate.
func (e *edition) hold() gate {
	g := newGate(e.t)
	e.then = func() error { g.wait(); return nil }
	return g
}

func (e *edition) run(_ context.Context, in []int) (out []int, err error) {
	e.running.Add(1)
	defer e.running.Add(-1)
	e.batches.Add(1)
	assert.Zero(e.t, e.releases.Load(), "a batch after the release")
	if e.then != nil {
		err = e.then()
	}
	return slices.Repeat([]int{e.number}, len(in)), err
}

func (e *edition) release() error {
	assert.EqualValues(e.t, 1, e.releases.Add(1))
	assert.Zero(e.t, e.running.Load(), "a release during a batch")
	return nil
}

func (e *edition) released() bool {
	synctest.Wait()
	return e.releases.Load() > 0
}

// version runs one batch of two at a time, and has room for one more.
func (e *edition) version(samples ...int) intVersion {
	opts := batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 1, MaxInFlight: 1}
	return intVersion{Options: opts, Func: e.run, Samples: samples, Release: e.release}
}

func newSwappable(t *testing.T, p *batching.Pool, v intVersion) *intSwappable {
	t.Helper()
	s, err := batching.NewSwappable(t.Context(), p, v)
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func swapPool(t *testing.T) *batching.Pool {
	t.Helper()
	return newPool(t, batching.Options{Workers: 3})
}

func startSwap(ctx context.Context, s *intSwappable, v intVersion) *pending[struct{}] {
	return startErr(func() error { return s.Swap(ctx, v) })
}

// askEdition makes a call whose result is the number of the edition that ran it.
func askEdition(t *testing.T, s *intSwappable) *pending[int] {
	t.Helper()
	return start(func() (int, error) { return s.Do(context.Background(), 0) })
}

func TestSwapWarmsThenSwitchesThenDrainsThenReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v1, v2 := newEdition(t, 1), newEdition(t, 2)
		g1, g2 := v1.hold(), v2.hold()
		s := newSwappable(t, swapPool(t), v1.version())
		swap := startSwap(t.Context(), s, v2.version(7, 8))
		g2.passOne()
		during := askEdition(t, s)
		g2.open()

		askEdition(t, s).requireValue(t, 2)
		assert.False(t, swap.returned())
		assert.False(t, v1.released())
		g1.open()
		during.requireValue(t, 1)
		swap.requireErr(t, nil)
		assert.True(t, v1.released())
		assert.EqualValues(t, 3, v2.batches.Load())
		assert.EqualValues(t, 1, s.Stats().Accepted, "the current version's, without its warm-up")

		assert.False(t, v2.released())
		require.NoError(t, s.Close())
		assert.True(t, v2.released())
	})
}

func TestSwapMovesWaitingCallersButNotADoManyThatHasBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v1, v2 := newEdition(t, 1), newEdition(t, 2)
		g := v1.hold()
		s := newSwappable(t, swapPool(t), v1.version())
		many := func() ([]int, error) { return s.DoMany(t.Context(), upTo(7)) }
		begun, waitingMany, waiting := start(many), start(many), askEdition(t, s)
		_, err := s.TryDo(t.Context(), 0)
		require.ErrorIs(t, err, batching.ErrQueueFull)
		_, err = s.TryDoMany(t.Context(), upTo(2))
		require.ErrorIs(t, err, batching.ErrQueueFull)

		swap := startSwap(t.Context(), s, v2.version())
		waiting.requireValue(t, 2)
		waitingMany.requireValue(t, slices.Repeat([]int{2}, 7))
		g.open()
		begun.requireValue(t, slices.Repeat([]int{1}, 7))
		swap.requireErr(t, nil)
	})
}

func TestSwapDoesNotRepeatACallWhoseModelReturnsErrClosed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v1, v2, g := newEdition(t, 1), newEdition(t, 2), newGate(t)
		v1.then = func() error { g.wait(); return batching.ErrClosed }
		s := newSwappable(t, swapPool(t), v1.version())
		call := askEdition(t, s)
		startSwap(t.Context(), s, v2.version())
		g.open()
		call.requireErr(t, batching.ErrClosed)
		assert.Zero(t, v2.batches.Load())
	})
}

func TestAFailedSwapReleasesTheNewVersionAndKeepsTheOld(t *testing.T) {
	for name, swap := range map[string]func(*testing.T, *batching.Pool, *intSwappable, *edition){
		"options": func(t *testing.T, _ *batching.Pool, s *intSwappable, e *edition) {
			v := e.version()
			v.Options.Weight = -1
			assert.ErrorContains(t, s.Swap(t.Context(), v), "Weight")
		},
		"warm-up": func(t *testing.T, _ *batching.Pool, s *intSwappable, e *edition) {
			e.then = func() error { return errBoom }
			assert.ErrorIs(t, s.Swap(t.Context(), e.version(1)), errBoom)
		},
		"ended context": func(t *testing.T, _ *batching.Pool, s *intSwappable, e *edition) {
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			assert.ErrorIs(t, s.Swap(ctx, e.version()), context.Canceled)
		},
		"context ends during the warm-up": func(t *testing.T, _ *batching.Pool, s *intSwappable, e *edition) {
			g := e.hold()
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			assert.ErrorIs(t, s.Swap(ctx, e.version(1)), context.DeadlineExceeded)
			assert.False(t, e.released())
			g.open()
		},
		"nested": func(t *testing.T, p *batching.Pool, s *intSwappable, e *edition) {
			m := coldModel{then: func(ctx context.Context, _ string) error {
				assert.ErrorIs(t, s.Shutdown(ctx), batching.ErrNestedCall)
				return s.Swap(ctx, e.version())
			}}
			startDo(t.Context(), newBatcher(t, p, batching.QueueOptions{}, m.run), 1).requireErr(t, batching.ErrNestedCall)
		},
	} {
		bubble(t, name, func(t *testing.T) {
			p, v1, v2 := swapPool(t), newEdition(t, 1), newEdition(t, 2)
			s := newSwappable(t, p, v1.version())
			swap(t, p, s, v2)
			assert.True(t, v2.released())
			assert.False(t, v1.released())
			askEdition(t, s).requireValue(t, 1)
		})
	}
}

func TestNewSwappableHasReleasedTheVersionWhenItFails(t *testing.T) {
	bubble(t, "no pool", func(t *testing.T) {
		e := newEdition(t, 1)
		_, err := batching.NewSwappable(t.Context(), nil, e.version())
		assert.ErrorContains(t, err, "nil")
		assert.EqualValues(t, 1, e.releases.Load())
	})
	bubble(t, "slow warm-up", func(t *testing.T) {
		e := newEdition(t, 1)
		e.then = func() error { time.Sleep(time.Hour); return nil }
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, err := batching.NewSwappable(ctx, swapPool(t), e.version(1))
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 1, e.releases.Load())
	})
}

func TestSwapLeavesTheOldVersionDrainingWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v1, v2 := newEdition(t, 1), newEdition(t, 2)
		g := v1.hold()
		s := newSwappable(t, swapPool(t), v1.version())
		running, queued := askEdition(t, s), askEdition(t, s)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, s.Swap(ctx, v2.version()))
		askEdition(t, s).requireValue(t, 2)

		closing := startErr(s.Close)
		assert.False(t, closing.returned())
		assert.False(t, v1.released())
		g.open()
		running.requireValue(t, 1)
		queued.requireValue(t, 1)
		closing.requireErr(t, nil)
		assert.True(t, v1.released())
	})
}

func TestSwapWaitsForADeviceThatIsOutOfService(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Devices: gpus("a")})
		s := newSwappable(t, p, newEdition(t, 1).version())
		disable(t, p, "a")
		call := askEdition(t, s)
		swap := startSwap(context.Background(), s, newEdition(t, 2).version(1))
		enable(t, p, "a")
		call.requireValue(t, 1)
		swap.requireErr(t, nil)
	})
}

func TestConcurrentSwapsTakeTurns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v2, v3, v4 := newEdition(t, 2), newEdition(t, 3), newEdition(t, 4)
		g := v2.hold()
		s := newSwappable(t, swapPool(t), newEdition(t, 1).version())
		ctx, cancel := context.WithCancel(t.Context())
		slow, quick, givesUp := startSwap(t.Context(), s, v2.version(1)), startSwap(t.Context(), s, v3.version(1)), startSwap(ctx, s, v4.version(1))
		cancel()
		givesUp.requireErr(t, context.Canceled)
		assert.True(t, v4.released())
		askEdition(t, s).requireValue(t, 1)
		g.open()
		slow.requireErr(t, nil)
		quick.requireErr(t, nil)
		askEdition(t, s).requireValue(t, 3)
	})
}

func TestClosingDuringASwapReleasesBothVersions(t *testing.T) {
	for _, poolFirst := range []bool{false, true} {
		bubble(t, fmt.Sprint("poolFirst=", poolFirst), func(t *testing.T) {
			p, v1, v2, v3 := swapPool(t), newEdition(t, 1), newEdition(t, 2), newEdition(t, 3)
			g := v2.hold()
			s := newSwappable(t, p, v1.version())
			swap := startSwap(t.Context(), s, v2.version(1, 2))
			if poolFirst {
				startErr(p.Close)
			}
			closing := startErr(s.Close)
			askEdition(t, s).requireErr(t, batching.ErrClosed)
			assert.False(t, closing.returned())
			assert.False(t, v2.released())
			g.open()
			swap.requireErr(t, batching.ErrClosed)
			closing.requireErr(t, nil)
			assert.ErrorIs(t, s.Swap(t.Context(), v3.version()), batching.ErrClosed)
			assert.True(t, v1.released() && v2.released() && v3.released())
			assert.NoError(t, s.Close())
		})
	}
}

func TestShutdownOfASwappableAbortsAllVersionsAndReleasesThemLater(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		v1, v2 := newEdition(t, 1), newEdition(t, 2)
		g1, g2 := v1.hold(), v2.hold()
		s := newSwappable(t, swapPool(t), v1.version())
		onOld := askEdition(t, s)
		startSwap(t.Context(), s, v2.version())
		onNew := askEdition(t, s)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, s.Shutdown(ctx), context.DeadlineExceeded)
		onOld.requireErr(t, batching.ErrAborted)
		onNew.requireErr(t, batching.ErrAborted)
		assert.False(t, v1.released() || v2.released())
		g1.open()
		g2.open()
		assert.True(t, v1.released() && v2.released())
	})
}

func TestAFailingReleaseIsReturnedOrLogged(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			p, log := loggedPool(t)
			v := intVersion{Func: negate, Release: func() error { c.do(); return nil }}
			s := newSwappable(t, p, v)
			require.NoError(t, s.Swap(t.Context(), v))
			c.requireReported(t, s.Close())
			require.Len(t, log.errs(), 1)
			c.requireReported(t, log.errs()[0])
		})
	}
	bubble(t, "refused version", func(t *testing.T) {
		_, err := batching.NewSwappable(t.Context(), soloPool(t), intVersion{Release: func() error { return errBoom }})
		assert.ErrorContains(t, err, "BatchFunc is nil")
		assert.ErrorIs(t, err, errBoom)
	})
}

// swapUnderLoad makes 1,000 swaps, from two goroutines, while eight keep calling.
// Each swap waits for a call to return.
func swapUnderLoad(t *testing.T, swap func(*edition) error, call func(caller int) error) []*edition {
	t.Helper()
	var callers, swappers sync.WaitGroup
	progress, stop := make(chan struct{}), make(chan struct{})
	for caller := range 8 {
		callers.Go(func() {
			for {
				assert.NoError(t, call(caller))
				select {
				case progress <- struct{}{}:
				case <-stop:
					return
				default:
				}
			}
		})
	}
	editions := make([]*edition, 1000)
	for first := range 2 {
		swappers.Go(func() {
			for i := first; i < len(editions); i += 2 {
				<-progress
				editions[i] = newEdition(t, i+1)
				assert.NoError(t, swap(editions[i]))
			}
		})
	}
	swappers.Wait()
	close(stop)
	callers.Wait()
	return editions
}

func TestNoCallFailsAcrossAThousandSwaps(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := newSwappable(t, swapPool(t), newEdition(t, 0).version())
		editions := swapUnderLoad(t, func(e *edition) error {
			e.then = func() error { time.Sleep(time.Duration(e.number % 2)); return nil }
			return s.Swap(t.Context(), e.version(1))
		}, func(caller int) error {
			defer time.Sleep(time.Nanosecond)
			if caller%2 == 0 {
				_, err := s.Do(t.Context(), 0)
				return err
			}
			out, err := s.DoMany(t.Context(), upTo(5))
			assert.Len(t, slices.Compact(out), 1, "one version answers a whole call")
			return err
		})
		require.NoError(t, s.Close())
		for _, e := range editions {
			require.EqualValues(t, 1, e.releases.Load())
		}
	})
}

func TestNoTaskIsLostAcrossAThousandSwaps(t *testing.T) {
	inEachMode(t, func(t *testing.T, mode splitMode) {
		var scheduled, processed, warmed atomic.Int64
		version := func(e *edition) batching.QueueVersion[task] {
			h := handle(func(tasks []task) {
				_, _ = e.run(t.Context(), nil)
				for _, piece := range tasks {
					processed.Add(int64(piece.id * piece.size))
				}
			})
			h.Fail = func(_ task, err error) { t.Error(err) }
			if mode != unsplit {
				h.Split, h.LazySplit = cut, mode == lazy
			}
			return batching.QueueVersion[task]{
				Options: batching.QueueOptions{MaxBatchSize: 3, MaxEnqueuedBatches: 2},
				Handler: h, Release: e.release,
				Sample: func(n int) []task { warmed.Add(1); return []task{{size: n}} },
			}
		}
		s, err := batching.NewSwappableQueue(t.Context(), swapPool(t), version(newEdition(t, 0)))
		require.NoError(t, err)
		editions := swapUnderLoad(t, func(e *edition) error { return s.Swap(t.Context(), version(e)) }, func(int) error {
			defer time.Sleep(time.Nanosecond)
			scheduled.Add(2)
			return s.ScheduleWait(t.Context(), task{id: 1, size: 2})
		})
		require.NoError(t, s.Close())
		assert.Equal(t, scheduled.Load(), processed.Load())
		assert.EqualValues(t, 1001, warmed.Load())
		for _, e := range editions {
			require.EqualValues(t, 1, e.releases.Load())
		}
	})
}

func TestSwappableQueueRefusesLikeAQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var old, next sink
		opts := batching.QueueOptions{MaxBatchSize: 3, MaxEnqueuedBatches: 1, BatchTimeout: time.Hour}
		s, err := batching.NewSwappableQueue(t.Context(), soloPool(t), batching.QueueVersion[task]{Options: opts, Handler: old.handler(unsplit)})
		require.NoError(t, err)
		require.NoError(t, s.Schedule(task{size: 2}))
		assert.ErrorIs(t, s.TrySchedule(t.Context(), task{size: 2}), batching.ErrQueueFull)
		assert.ErrorContains(t, s.Swap(t.Context(), batching.QueueVersion[task]{}), "Process is nil")
		require.NoError(t, s.Swap(t.Context(), batching.QueueVersion[task]{Options: opts, Handler: next.handler(unsplit)}))
		require.NoError(t, s.TrySchedule(t.Context(), task{size: 1}))
		assert.Equal(t, 1, s.Stats().Enqueued)
		require.NoError(t, s.Shutdown(t.Context()))
		assert.ErrorIs(t, s.Schedule(task{size: 1}), batching.ErrClosed)
		assert.Equal(t, [][]int{{2}}, old.sizes())
		assert.Equal(t, [][]int{{1}}, next.sizes())
	})
}
