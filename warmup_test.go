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

// A coldModel is negate with a record of the shapes that it is given, and where.
type coldModel struct {
	shapes journal[string]
	infos  journal[batching.BatchInfo]
	then   func(ctx context.Context, shape string) error // if not nil, ends each call
}

func (m *coldModel) run(ctx context.Context, in []int) ([]int, error) {
	info, _ := batching.BatchInfoFromContext(ctx)
	shape := fmt.Sprintf("%d@%s", len(in), info.Device)
	m.shapes.add(shape)
	m.infos.add(info)
	if m.then != nil {
		return negated(in), m.then(ctx, shape)
	}
	return negated(in), nil
}

// seen returns the shapes that start without time passing.
func (m *coldModel) seen() []string {
	synctest.Wait()
	return m.shapes.all()
}

// gatedModel returns a model whose calls wait at the gate, whatever their context.
func gatedModel(t *testing.T) (*coldModel, gate) {
	t.Helper()
	g := newGate(t)
	return &coldModel{then: func(context.Context, string) error { g.wait(); return nil }}, g
}

func compiledFor(sizes ...int) batching.QueueOptions {
	return batching.QueueOptions{AllowedSizes: sizes}
}

func startWarmUp(ctx context.Context, b *intBatcher) *pending[struct{}] {
	return startErr(func() error { return b.WarmUp(ctx, 1) })
}

func TestWarmUpRunsEachSizeThatABatchCanHave(t *testing.T) {
	type options = []batching.BatcherOption[int]
	sizes := []int{1, 4, 8}
	all := []string{"1@", "4@", "8@"}
	for _, c := range []struct {
		name    string
		opts    batching.QueueOptions
		options options
		sample  int
		want    []string
		err     error
	}{
		{"no allowed sizes", batching.QueueOptions{}, nil, 1, all[:1], nil},
		{"plain", batching.QueueOptions{AllowedSizes: sizes, BatchTimeout: time.Hour}, nil, 1, all, nil},
		{"under a cap", batching.QueueOptions{AllowedSizes: sizes, MaxBatchSize: 4}, nil, 1, all[:2], nil},
		{"cut down", batching.QueueOptions{AllowedSizes: sizes, Rounding: batching.CutDown}, nil, 1, all, nil},
		{"keys", compiledFor(sizes...), options{batching.WithKey(func(n int) int { return n })}, 1, all, nil},
		{"sized", compiledFor(sizes...), options{sizeIsValue}, 10, all, nil},
		{"sized, under a cap", batching.QueueOptions{AllowedSizes: sizes, MaxBatchItems: 4}, options{sizeIsValue}, 10, all[:2], nil},
		{"reached by padding", batching.QueueOptions{AllowedSizes: sizes, MaxBatchSize: 50}, options{sizeIsValue}, 10, all, nil},
		{"long sample", batching.QueueOptions{AllowedSizes: sizes, MaxBatchSize: 49}, options{sizeIsValue}, 10, all[:2], batching.ErrTaskTooLarge},
		{"to longest", batching.QueueOptions{AllowedSizes: sizes, MaxBatchSize: 80, PadToLongest: true}, options{sizeIsValue}, 10, all, nil},
		{"to longest, long sample", batching.QueueOptions{AllowedSizes: sizes, MaxBatchSize: 79, PadToLongest: true}, options{sizeIsValue}, 10, all[:2], batching.ErrTaskTooLarge},
		{"to longest, out of reach", batching.QueueOptions{AllowedSizes: sizes, MaxBatchSize: 7, PadToLongest: true}, options{sizeIsValue}, 1, all[:2], nil},
		{"invalid sample", compiledFor(sizes...), options{sizeIsValue}, -1, nil, batching.ErrInvalidSize},
	} {
		bubble(t, c.name, func(t *testing.T) {
			var m coldModel
			b := newBatcher(t, newPool(t, batching.Options{Workers: 2}), c.opts, m.run, c.options...)
			startErr(func() error { return b.WarmUp(t.Context(), c.sample) }).requireErr(t, c.err)
			assert.Equal(t, c.want, m.seen())
			assert.Zero(t, b.Stats())
		})
	}
}

func TestWarmUpDescribesItsBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m coldModel
		opts := batching.QueueOptions{Name: "model", AllowedSizes: []int{2, 4}, MaxBatchSize: 30}
		require.NoError(t, newBatcher(t, soloPool(t), opts, m.run, sizeIsValue).WarmUp(t.Context(), 10))
		assert.Equal(t, []batching.BatchInfo{
			{Queue: "model", Items: 2, Size: 20},
			{Queue: "model", Items: 3, Size: 30, Padding: 10, PaddingItems: 1},
		}, m.infos.all())
	})
}

func TestWarmUpVisitsEachDeviceThatTheQueueMayUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Policy: batching.FairTime(), Devices: []batching.Device{
			{Name: "h", Parts: append(gpus("a", "b", "out"), batching.Device{Name: "small", Limits: amounts{"GiB": 1}})},
			{Name: "other"},
		}})
		disable(t, p, "h/out")
		var m coldModel
		opts := batching.QueueOptions{AllowedSizes: []int{1, 2}, Devices: []string{"h"}, Needs: amounts{"GiB": 2}}
		require.NoError(t, newBatcher(t, p, opts, m.run).WarmUp(t.Context(), 1))
		assert.ElementsMatch(t, []string{"1@h/a", "2@h/a", "1@h/b", "2@h/b"}, m.seen())
	})
}

func TestWarmUpKeepsWithinTheLimits(t *testing.T) {
	for _, c := range []struct {
		name                         string
		workers, maxInFlight, atOnce int
		host                         amounts
	}{
		{"none", 8, 0, 4, nil},
		{"workers", 1, 0, 1, nil},
		{"MaxInFlight", 8, 2, 2, nil},
		{"the host's slots", 8, 0, 2, slotLimit(2)},
	} {
		bubble(t, c.name, func(t *testing.T) {
			devices := []batching.Device{{Name: "h", Limits: c.host, Parts: gpus("a", "b", "c", "d")}}
			p := newPool(t, batching.Options{Workers: c.workers, Devices: devices})
			m, g := gatedModel(t)
			opts := batching.QueueOptions{AllowedSizes: []int{1, 2}, MaxInFlight: c.maxInFlight}
			warm := startWarmUp(t.Context(), newBatcher(t, p, opts, m.run))
			assert.Len(t, m.seen(), c.atOnce)
			g.open()
			warm.requireErr(t, nil)
			assert.Len(t, m.seen(), 8)
		})
	}
}

func TestWarmUpLeavesOutADeviceThatIsDisabledMeanwhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Devices: gpus("a", "b")})
		m, g := gatedModel(t)
		warm := startWarmUp(t.Context(), newBatcher(t, p, compiledFor(1, 2), m.run))
		disable(t, p, "b")
		g.open()
		warm.requireErr(t, nil)
		assert.ElementsMatch(t, []string{"1@a", "2@a", "1@b"}, m.seen())
	})
}

func TestWarmUpStopsAtTheFirstFailureAndNamesIt(t *testing.T) {
	run := func(t *testing.T, fail func() error) error {
		m := coldModel{then: func(_ context.Context, shape string) error {
			if shape == "2@b" {
				return fail()
			}
			return nil
		}}
		p := newPool(t, batching.Options{Devices: gpus("a", "b", "c")})
		b := newBatcher(t, p, batching.QueueOptions{AllowedSizes: []int{1, 2, 4}, MaxInFlight: 1, IsolateFailures: true}, m.run)
		err := b.WarmUp(t.Context(), 1)
		require.ErrorContains(t, err, `size 2 on device "b"`)
		assert.Equal(t, []string{"1@a", "2@a", "4@a", "1@b", "2@b"}, m.seen())
		assert.Zero(t, b.Stats())
		startDo(t.Context(), b, 3).requireValue(t, -3)
		return err
	}
	for name, err := range map[string]error{"error": errBoom, "one item": &batching.BatchError{Errs: []error{nil, errBoom}}} {
		bubble(t, name, func(t *testing.T) { assert.ErrorIs(t, run(t, func() error { return err }), errBoom) })
	}
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) { c.requireReported(t, run(t, func() error { c.do(); return nil })) })
	}
}

func TestWarmUpTeachesCheapestNothing(t *testing.T) {
	// Times like these would make it cut three items down to two.
	slowAtFour := func(_ context.Context, shape string) error {
		if shape == "4@" {
			time.Sleep(time.Hour)
		}
		return nil
	}
	synctest.Test(t, func(t *testing.T) {
		m := coldModel{then: slowAtFour}
		b := newBatcher(t, soloPool(t), batching.QueueOptions{AllowedSizes: []int{2, 4}, Rounding: batching.Cheapest}, m.run)
		require.NoError(t, b.WarmUp(t.Context(), 1))
		_, err := b.DoMany(t.Context(), upTo(3))
		require.NoError(t, err)
		assert.Equal(t, []string{"2@", "4@", "4@"}, m.seen())
	})
}

func TestWarmUpRunsAloneAmidTraffic(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m, g := gatedModel(t)
		b := newBatcher(t, newPool(t, batching.Options{Workers: 4}), compiledFor(1, 2), m.run)
		early := startDo(t.Context(), b, 5)
		first, second := startWarmUp(t.Context(), b), startWarmUp(t.Context(), b)
		assert.Equal(t, []string{"1@"}, m.seen(), "it waits for the running batch")
		g.passOne()
		early.requireValue(t, -5)
		g.passOne()
		assert.Equal(t, []string{"1@", "1@", "2@"}, m.seen(), "and the second waits for the first")
		g.passOne()
		first.requireErr(t, nil)

		late := startDo(t.Context(), b, 6)
		assert.Equal(t, 1, b.NumEnqueued())
		g.open()
		second.requireErr(t, nil)
		late.requireValue(t, -6)
		assert.Equal(t, []string{"1@", "1@", "2@", "1@", "2@", "1@"}, m.seen())
	})
}

func TestWarmUpReturnsWhenItsContextEnds(t *testing.T) {
	bubble(t, "beforehand", func(t *testing.T) {
		var m coldModel
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		startWarmUp(ctx, newBatcher(t, soloPool(t), compiledFor(1), m.run)).requireErr(t, context.Canceled)
		assert.Empty(t, m.seen())
	})
	bubble(t, "waiting for a worker", func(t *testing.T) {
		var m coldModel
		p, _ := busyPool(t)
		b := newBatcher(t, p, compiledFor(1), m.run)
		ctx, cancel := context.WithCancel(t.Context())
		warm := startWarmUp(ctx, b)
		cancel()
		warm.requireErr(t, context.Canceled)
		startErr(b.Close).requireErr(t, nil)
		assert.Empty(t, m.seen())
	})
	bubble(t, "waiting for traffic", func(t *testing.T) {
		m, _ := gatedModel(t)
		b := newBatcher(t, newPool(t, batching.Options{Workers: 2}), compiledFor(1), m.run)
		startDo(t.Context(), b, 1)
		ctx, cancel := context.WithCancel(t.Context())
		warm := startWarmUp(ctx, b)
		cancel()
		warm.requireErr(t, context.Canceled)
		startDo(t.Context(), b, 2)
		assert.Len(t, m.seen(), 2, "the queue has resumed")
	})
	bubble(t, "running", func(t *testing.T) {
		g := newGate(t)
		s := spy{then: g.wait}
		b := newBatcher(t, newPool(t, batching.Options{Workers: 2}), compiledFor(1, 2), s.run)
		ctx, cancel := context.WithCancel(t.Context())
		warm := startWarmUp(ctx, b)
		cancel()
		warm.requireErr(t, context.Canceled)
		assert.Error(t, s.contexts.all()[0].Err())
		call := startDo(t.Context(), b, 7)
		assert.Len(t, s.seen(), 1, "traffic waits for the cancelled batch")
		g.open()
		call.requireValue(t, -7)
		assert.Equal(t, [][]int{{1}, {7}}, s.seen())
	})
}

func TestWarmUpRefusesNestedCalls(t *testing.T) {
	bubble(t, "of it", func(t *testing.T) {
		p := soloPool(t)
		inner := newBatcher(t, p, compiledFor(1), negate)
		m := coldModel{then: func(ctx context.Context, _ string) error { return inner.WarmUp(ctx, 1) }}
		startDo(t.Context(), newBatcher(t, p, compiledFor(1), m.run), 1).requireErr(t, batching.ErrNestedCall)
	})
	bubble(t, "from it", func(t *testing.T) {
		p := soloPool(t)
		inner := newBatcher(t, p, compiledFor(1), negate)
		startWarmUp(t.Context(), newBatcher(t, p, compiledFor(1), inner.DoMany)).requireErr(t, batching.ErrNestedCall)
	})
}

func TestCloseStopsAWarmUpAndWaitsForItsBatch(t *testing.T) {
	for _, whole := range []bool{false, true} {
		bubble(t, fmt.Sprint("pool=", whole), func(t *testing.T) {
			m, g := gatedModel(t)
			p := soloPool(t)
			b := newBatcher(t, p, compiledFor(1, 2), m.run)
			warm, call := startWarmUp(t.Context(), b), startDo(t.Context(), b, 3)
			closeIt := b.Close
			if whole {
				closeIt = p.Close
			}
			closing := startErr(closeIt)
			assert.False(t, closing.returned())
			g.open()
			warm.requireErr(t, batching.ErrClosed)
			call.requireValue(t, -3)
			closing.requireErr(t, nil)
			assert.Equal(t, []string{"1@", "1@"}, m.seen())
			assert.ErrorIs(t, b.WarmUp(t.Context(), 1), batching.ErrClosed)
		})
	}
}

func TestShutdownAbortsAWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := coldModel{then: func(ctx context.Context, _ string) error { <-ctx.Done(); return ctx.Err() }}
		b := newBatcher(t, soloPool(t), compiledFor(1, 2), m.run)
		warm := startWarmUp(t.Context(), b)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		assert.ErrorIs(t, b.Shutdown(ctx), context.DeadlineExceeded)
		warm.requireErr(t, batching.ErrAborted)
	})
}

func TestQueueWarmUpGivesProcessTheSampleAsItIs(t *testing.T) {
	whole := func(n int) []task { return []task{{size: n}} }
	rows := func(size int) func(int) []task {
		return func(n int) []task { return slices.Repeat([]task{{size: size}}, n) }
	}
	toLongest := batching.QueueOptions{AllowedSizes: []int{1, 2}, MaxBatchSize: 10, PadToLongest: true}
	for _, c := range []struct {
		name   string
		opts   batching.QueueOptions
		mode   splitMode
		sample func(int) []task
		want   [][]int
		err    error
	}{
		{"one task", compiledFor(1, 3), lazy, whole, [][]int{{1}, {3}}, nil},
		{"many tasks", compiledFor(1, 3), eager, rows(1), [][]int{{1}, {1, 1, 1}}, nil},
		{"no allowed sizes", batching.QueueOptions{}, unsplit, rows(9), [][]int{{9}}, nil},
		{"to longest", toLongest, unsplit, rows(5), [][]int{{5}, {5, 5}}, nil},
		{"too long", toLongest, unsplit, rows(6), [][]int{{6}}, batching.ErrTaskTooLarge},
		{"too many", batching.QueueOptions{AllowedSizes: []int{2}, MaxBatchItems: 1}, unsplit, rows(1), nil, batching.ErrTaskTooLarge},
		{"another size", compiledFor(1, 3), unsplit, rows(2), nil, batching.ErrInvalidSize},
		{"size 0", compiledFor(1), unsplit, rows(0), nil, batching.ErrInvalidSize},
		{"no tasks", compiledFor(1), unsplit, func(int) []task { return nil }, nil, batching.ErrInvalidSize},
		{"panic", compiledFor(1), unsplit, func(int) []task { panic(errBoom) }, nil, errBoom},
	} {
		bubble(t, c.name, func(t *testing.T) {
			var s sink
			q := newQueue(t, soloPool(t), c.opts, s.handler(c.mode))
			require.ErrorIs(t, q.WarmUp(t.Context(), c.sample), c.err)
			assert.Equal(t, c.want, s.sizes())
			assert.Empty(t, s.failures.all())
			assert.Zero(t, q.Stats())
			assert.ErrorContains(t, q.WarmUp(t.Context(), nil), "nil")
		})
	}
}
