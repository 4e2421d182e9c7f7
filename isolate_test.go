package batching_test

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// isolating returns the options for batches of just n, whose failures are isolated.
func isolating(n int) batching.QueueOptions {
	return batching.QueueOptions{MaxBatchSize: n, BatchTimeout: time.Hour, IsolateFailures: true}
}

// chokeOn returns a model that calls fail for a batch with any of the ids.
func chokeOn(fail func() error, ids ...int) func(context.Context, []parcel) error {
	return func(_ context.Context, batch []parcel) error {
		if slices.ContainsFunc(batch, func(p parcel) bool { return slices.Contains(ids, p.id) }) {
			return fail()
		}
		return nil
	}
}

func boom() error { return errBoom }

func TestOneBadItemIn32Leaves31ResultsIn11Calls(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		for _, bad := range upTo(32) {
			r := e.open(t, soloPool(t), isolating(32))
			r.model = chokeOn(boom, bad)
			r.offer(0, units(32)...)
			r.requireFailed(errBoom, bad)
			assert.Len(t, r.ids(), 11)
			stats := r.Stats()
			assert.Equal(t, []int64{1, 32, 10, 1}, []int64{stats.Batches.Total(), stats.Items, stats.Retries, stats.Failed})
		}
	})
}

func TestAnyTwoBadItemsFailAlone(t *testing.T) {
	p := soloPool(t)
	for _, n := range []int{2, 3, 7, 17, 32} {
		var bad [2]int
		b := newBatcher(t, p, isolating(n), func(_ context.Context, in []int) ([]int, error) {
			if slices.Contains(in, bad[0]) || slices.Contains(in, bad[1]) {
				return nil, errBoom
			}
			return negated(in), nil
		})
		for pair := range n * n {
			if bad = [2]int{pair/n + 1, pair%n + 1}; bad[0] >= bad[1] {
				continue
			}
			want, errs := negated(upTo(n)), make([]error, n)
			for _, item := range bad {
				want[item-1], errs[item-1] = 0, errBoom
			}
			out, err := b.DoMany(t.Context(), upTo(n))
			require.Equal(t, &batching.BatchError{Errs: errs}, err)
			require.Equal(t, want, out)
		}
	}
}

func TestRetriesAreBoundedWhenEverythingFails(t *testing.T) {
	for n, retries := range map[int]int{1: 0, 2: 2, 32: 20, 100: 28} {
		t.Run(fmt.Sprint(n), func(t *testing.T) {
			through(t, anyEntrance, func(t *testing.T, e entrance) {
				r := e.open(t, soloPool(t), isolating(n))
				r.model = chokeOn(boom, upTo(n)...)
				r.offer(0, units(n)...)
				r.requireFailed(errBoom, upTo(n)...)
				assert.Len(t, r.ids(), 1+retries)
				assert.EqualValues(t, n, r.Stats().Failed)
			})
		})
	}
}

func TestFailureThatPassesFailsNobody(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), isolating(4))
		r.model = func(_ context.Context, batch []parcel) error {
			if len(batch) == 4 {
				return errBoom
			}
			return nil
		}
		r.offer(0, units(4)...)
		assert.Equal(t, [][]int{{1, 2, 3, 4}, {1, 2}, {3, 4}}, r.ids())
		assert.Empty(t, r.failures())
		assert.Zero(t, r.Stats().Failed)
	})
}

func TestNothingIsRetriedWithoutTheOption(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Hour})
		r.model = chokeOn(boom, 2)
		r.offer(0, units(4)...)
		r.requireFailed(errBoom, upTo(4)...)
		assert.Len(t, r.ids(), 1)
	})
}

func TestItemThatCrashesTheModelFailsAlone(t *testing.T) {
	for _, c := range crashes {
		t.Run(c.name, func(t *testing.T) {
			through(t, anyEntrance, func(t *testing.T, e entrance) {
				r := e.open(t, soloPool(t), isolating(8))
				r.model = chokeOn(func() error { c.do(); return nil }, 3)
				r.offer(0, units(16)...)
				require.Len(t, r.failures(), 1)
				c.requireReported(t, r.failures()[3])
				assert.Equal(t, []int{8, 4, 4, 2, 2, 1, 1, 8}, r.counts())
			})
		})
	}
}

func TestCrashInFailDoesNotRepeatTheRetries(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			var told journal[int]
			p, log := loggedPool(t)
			q := newQueue(t, p, isolating(4), batching.Handler[parcel]{
				Process: func(ctx context.Context, b *batching.Batch[parcel]) error { return chokeOn(boom, 1, 4)(ctx, b.Tasks()) },
				Fail:    func(p parcel, _ error) { told.add(p.id); c.do() },
			})
			for _, id := range upTo(4) {
				require.NoError(t, q.Schedule(parcel{id: id, size: 1}))
			}
			assert.Len(t, log.errs(), 2)
			assert.Equal(t, []int{1, 4}, told.all())
			assert.Equal(t, []int64{6, 2}, []int64{q.Stats().Retries, q.Stats().Failed})
		})
	}
}

func TestIsolatedFailureIsLoggedWithoutFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, log := loggedPool(t)
		schedule(t, newQueue(t, p, isolating(4), batching.Handler[task]{Process: failAll}), 1, 1, 2)
		assert.Equal(t, []error{errBoom}, log.errs())
	})
}

func TestRetriesGetTheItemsAsTheyWere(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), isolating(4))
		r.model = func(ctx context.Context, batch []parcel) error {
			err := chokeOn(boom, 4)(ctx, batch)
			if err != nil {
				clear(batch)
			}
			return err
		}
		r.offer(0, units(4)...)
		r.requireFailed(errBoom, 4)
	})
}

func TestResultsSurviveAFunctionThatReusesItsSlice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var buffer [8]int
		b := newBatcher(t, soloPool(t), isolating(8), func(_ context.Context, in []int) ([]int, error) {
			if slices.Contains(in, 1) {
				return nil, nil // a wrong number of results is a failure too
			}
			return append(buffer[:0], negated(in)...), nil
		})
		out, err := b.DoMany(t.Context(), upTo(8))
		assert.ErrorContains(t, err, "1 of 8 items failed; item 0: batching: BatchFunc returned 0 results for 1 inputs")
		assert.Equal(t, []int{0, -2, -3, -4, -5, -6, -7, -8}, out)
	})
}

func TestErrorsOfSingleItemsAreNotRetried(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(t, soloPool(t), isolating(4), func(_ context.Context, in []int) ([]int, error) {
			if slices.Contains(in, 0) {
				return nil, errBoom
			}
			errs := make([]error, len(in))
			errs[len(in)-1] = assert.AnError
			return negated(in), &batching.BatchError{Errs: errs}
		})
		_, err := b.DoMany(t.Context(), upTo(4))
		assert.Equal(t, &batching.BatchError{Errs: []error{nil, nil, nil, assert.AnError}}, err)
		assert.Zero(t, b.Stats().Retries)

		out, err := b.DoMany(t.Context(), []int{0, 1, 2, 3})
		assert.Equal(t, &batching.BatchError{Errs: []error{errBoom, assert.AnError, nil, assert.AnError}}, err)
		assert.Equal(t, []int{0, 0, -2, 0}, out)
	})
}

func TestEachRetryIsPaddedAndDescribedByItself(t *testing.T) {
	through(t, wholeEntrances, func(t *testing.T, e entrance) {
		r, g := e.held(t, batching.QueueOptions{AllowedSizes: []int{2, 4}, PadToLongest: true, IsolateFailures: true})
		r.model = chokeOn(boom, 1)
		r.offer(0, 5, 3, 2)
		g.open()
		var got [][4]int
		for _, info := range r.infos.all() {
			got = append(got, [4]int{info.Items, info.PaddingItems, info.Size, info.Padding})
		}
		assert.Equal(t, [][4]int{{3, 1, 10, 10}, {1, 1, 5, 5}, {2, 0, 5, 1}}, got)
		r.requireFailed(errBoom, 1)
	})
}

func TestOnlyThePoisonedPieceOfATaskFails(t *testing.T) {
	through(t, splitEntrances, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), isolating(4))
		r.model = chokeOn(boom, 2)
		r.offer(0, 3, 2, 3)
		r.requireFailed(errBoom, 2)
		assert.Equal(t, [][]int{{3, 1}, {3}, {1}, {1, 3}, {1}, {3}}, r.sizes())
	})
}

func TestRetriesKeepTheirDevice(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, newPool(t, batching.Options{Devices: gpus("a", "b")}), isolating(2))
		r.model = chokeOn(boom, 1)
		r.offer(0, 1, 1)
		infos := r.infos.all()
		require.Len(t, infos, 3)
		assert.NotEmpty(t, infos[0].Device)
		assert.Equal(t, []string{infos[0].Device, infos[0].Device}, []string{infos[1].Device, infos[2].Device})
	})
}

// failWhenCancelled is a model that fails once its batch is cancelled.
func failWhenCancelled(ctx context.Context, _ []parcel) error {
	<-ctx.Done()
	return ctx.Err()
}

func TestNothingIsRetriedOnceShutdownHasGivenUp(t *testing.T) {
	through(t, anyEntrance, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), isolating(4))
		r.model = failWhenCancelled
		r.offer(0, units(4)...)
		startShutdown(t, r, time.Second)
		synctest.Sleep(time.Second)
		assert.Len(t, r.failures(), 4)
		assert.Len(t, r.ids(), 1)
	})
}

func TestNothingIsRetriedOnceAllCallersHaveLeft(t *testing.T) {
	through(t, batchingEntrances, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), isolating(2))
		r.model = failWhenCancelled
		ctx, cancel := context.WithCancel(t.Context())
		r.submit(ctx, r.wait, parcel{size: 1})
		r.submit(ctx, r.wait, parcel{size: 1})
		cancel()
		r.requireFailed(context.Canceled, 1, 2)
		assert.Len(t, r.ids(), 1)
	})
}

func TestCallFromARetryIsNested(t *testing.T) {
	through(t, batchingEntrances, func(t *testing.T, e entrance) {
		r := e.open(t, soloPool(t), isolating(2))
		r.model = func(ctx context.Context, in []parcel) error { return r.wait(ctx, in[0]) }
		r.offer(0, 1, 1)
		r.requireFailed(batching.ErrNestedCall, 1, 2)
	})
}
