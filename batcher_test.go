package batching_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// A callForm is one of the four ways to call a batcher, given one item.
type callForm struct {
	name  string
	waits bool // for room
	call  func(*intBatcher, context.Context, int) (int, error)
}

var callForms = []callForm{
	{"Do", true, (*intBatcher).Do},
	{"TryDo", false, (*intBatcher).TryDo},
	{"DoMany", true, withOneItem((*intBatcher).DoMany)},
	{"TryDoMany", false, withOneItem((*intBatcher).TryDoMany)},
}

func withOneItem(many func(*intBatcher, context.Context, []int) ([]int, error)) func(*intBatcher, context.Context, int) (int, error) {
	return func(b *intBatcher, ctx context.Context, in int) (int, error) {
		out, err := many(b, ctx, []int{in})
		if len(out) == 0 {
			return 0, err
		}
		return out[0], err
	}
}

func (f callForm) start(ctx context.Context, b *intBatcher, in int) *pending[int] {
	return start(func() (int, error) { return f.call(b, ctx, in) })
}

func inEachForm(t *testing.T, f func(*testing.T, callForm)) {
	t.Helper()
	for _, form := range callForms {
		bubble(t, form.name, func(t *testing.T) { f(t, form) })
	}
}

func TestCallersShareABatchAndGetTheirOwnResults(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var model spy
		b := newBatcher(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Hour}, model.run)
		var calls []*pending[int]
		for i, form := range callForms {
			assert.Equal(t, i, b.NumEnqueued())
			assert.Equal(t, 40-i, b.Capacity())
			calls = append(calls, form.start(t.Context(), b, i))
		}
		for i, call := range calls {
			call.requireValue(t, -i)
		}
		assert.Equal(t, [][]int{{0, 1, 2, 3}}, model.seen())
	})
}

func TestOnlyTryFormsAreRefusedWhenFull(t *testing.T) {
	inEachForm(t, func(t *testing.T, form callForm) {
		p, g := busyPool(t)
		var model spy
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, model.run)
		startDo(t.Context(), b, 1)
		call := form.start(t.Context(), b, 2)
		assert.Equal(t, form.waits, !call.returned())
		g.open()
		if form.waits {
			call.requireValue(t, -2)
		} else {
			call.requireErr(t, batching.ErrQueueFull)
			assert.Equal(t, [][]int{{1}}, model.seen())
		}
	})
}

func TestWithSizeIsTheUnitOfABatch(t *testing.T) {
	inEachForm(t, func(t *testing.T, form callForm) {
		p, g := busyPool(t)
		var model spy
		var measured journal[int]
		b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 32, MaxEnqueuedBatches: 2}, model.run,
			batching.WithSize(func(n int) int { measured.add(n); return n }))
		for _, n := range []int{30, 4, 0} {
			form.start(t.Context(), b, n)
		}
		form.start(t.Context(), b, -1).requireErr(t, batching.ErrInvalidSize)
		form.start(t.Context(), b, 33).requireErr(t, batching.ErrTaskTooLarge)
		assert.Equal(t, 3, b.NumEnqueued())
		assert.Equal(t, 32-4-1, b.Capacity(), "0 counts as 1")
		g.open()
		assert.Equal(t, [][]int{{30}, {4, 0}}, model.seen())
		assert.Equal(t, []int{30, 4, 0, -1, 33}, measured.all())
	})
}

func TestEachCallerGetsItsShareOfTheOutcome(t *testing.T) {
	results := []int{10, 20, 30, 40}
	perItem := &batching.BatchError{Errs: []error{nil, errBoom, nil, context.Canceled}}
	all := func(text string) []string { return slices.Repeat([]string{text}, 4) }
	for _, c := range []struct {
		name string
		out  []int
		err  error
		want []string // in each caller's error; "" for success
	}{
		{"an error", nil, errBoom, all("boom")},
		{"an error with results", results, errBoom, all("boom")},
		{"a BatchError", results, perItem, []string{"", "boom", "", "canceled"}},
		{"a wrapped BatchError", results, fmt.Errorf("model: %w", perItem), []string{"", "boom", "", "canceled"}},
		{"a BatchError of nils", results, &batching.BatchError{Errs: make([]error, 4)}, all("")},
		{"a nil BatchError", results, (*batching.BatchError)(nil), all("")},
		{"too few entries", results, &batching.BatchError{Errs: make([]error, 3)}, all("3 entries for 4")},
		{"too many entries", results, &batching.BatchError{Errs: make([]error, 5)}, all("5 entries for 4")},
		{"no results", nil, nil, all("0 results for 4")},
		{"too few results", results[:3], nil, all("3 results for 4")},
		{"too many results", upTo(5), nil, all("5 results for 4")},
		{"a BatchError with too few results", results[:3], perItem, all("3 results for 4")},
	} {
		bubble(t, c.name, func(t *testing.T) {
			b := newBatcher(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Hour},
				func(context.Context, []int) ([]int, error) { return c.out, c.err })
			for i, call := range startEach(t.Context(), b, 1, 2, 3, 4) {
				require.True(t, call.returned())
				if c.want[i] == "" {
					call.requireValue(t, results[i])
					continue
				}
				assert.ErrorContains(t, call.err, c.want[i])
				assert.NotErrorAs(t, call.err, new(*batching.BatchError), "no caller sees another's entry")
				assert.Zero(t, call.val)
			}
		})
	}
}

func TestWrongResultCountKeepsTheErrorsText(t *testing.T) {
	b := newBatcher(t, soloPool(t), batching.QueueOptions{}, func(context.Context, []int) ([]int, error) {
		return nil, fmt.Errorf("inner: %w", &batching.BatchError{Errs: []error{errBoom}})
	})
	_, err := b.Do(t.Context(), 1)
	assert.ErrorContains(t, err, "boom")
}

func TestFailureDoesNotReachALaterCall(t *testing.T) {
	inEachForm(t, func(t *testing.T, form callForm) {
		b := newBatcher(t, soloPool(t), batching.QueueOptions{}, func(_ context.Context, in []int) ([]int, error) {
			if in[0]%2 == 0 {
				return nil, errBoom
			}
			return in, nil
		})
		for n := 0; n < 10; n += 2 {
			out, err := form.call(b, t.Context(), n)
			assert.ErrorIs(t, err, errBoom)
			assert.Zero(t, out)
			out, err = form.call(b, t.Context(), n+1)
			assert.NoError(t, err)
			assert.Equal(t, n+1, out)
		}
	})
}

func TestBatchFuncMayReuseItsResultsWithOneInFlight(t *testing.T) {
	out, errs := make([]int, 4), make([]error, 4)
	b := newBatcher(t, newPool(t, batching.Options{Workers: 4}), batching.QueueOptions{MaxBatchSize: 4, MaxInFlight: 1},
		func(_ context.Context, in []int) ([]int, error) {
			for i, n := range in {
				out[i], errs[i] = -n, []error{nil, errBoom}[n%2]
			}
			return out[:len(in)], &batching.BatchError{Errs: errs[:len(in)]}
		})
	var callers sync.WaitGroup
	for caller := range 16 {
		callers.Go(func() {
			for n := 50 * caller; n < 50*(caller+1); n++ {
				if got, err := b.Do(t.Context(), n); n%2 == 1 {
					assert.ErrorIs(t, err, errBoom)
				} else if assert.NoError(t, err) {
					assert.Equal(t, -n, got)
				}
			}
		})
	}
	callers.Wait()
}

func TestDoManyTakesAnyLength(t *testing.T) {
	for name, options := range map[string][]batching.BatcherOption[int]{
		"counted":  nil,
		"measured": {batching.WithSize(func(n int) int { return n % 4 })},
	} {
		for _, n := range []int{0, 1, 4, 5, 8, 9, 200} {
			bubble(t, fmt.Sprint(name, "/", n), func(t *testing.T) {
				var model spy
				b := newBatcher(t, newPool(t, batching.Options{Workers: 3}),
					batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2}, model.run, options...)
				startDoMany(t.Context(), b, upTo(n)...).requireValue(t, negated(upTo(n)))
				for _, batch := range model.seen() {
					assert.NotEmpty(t, batch)
					assert.LessOrEqual(t, len(batch), 4)
				}
				assert.ElementsMatch(t, upTo(n), slices.Concat(model.seen()...))
			})
		}
	}
}

func TestDoManyKeepsOrderWhenBatchesFinishOutOfOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(t, newPool(t, batching.Options{Workers: 3}), batching.QueueOptions{MaxBatchSize: 2},
			func(ctx context.Context, in []int) ([]int, error) {
				time.Sleep(time.Second / time.Duration(in[0]))
				return negate(ctx, in)
			})
		call := startDoMany(t.Context(), b, upTo(6)...)
		synctest.Sleep(time.Second)
		call.requireValue(t, negated(upTo(6)))
	})
}

func TestDoManyNeitherChangesNorHandsOnItsInput(t *testing.T) {
	b := newBatcher(t, soloPool(t), batching.QueueOptions{}, func(_ context.Context, in []int) ([]int, error) {
		copy(in, negated(in))
		return in, nil
	})
	in := upTo(5)
	out, err := b.DoMany(t.Context(), in)
	require.NoError(t, err)
	assert.Equal(t, negated(upTo(5)), out)
	assert.Equal(t, upTo(5), in)
}

func TestDoManyReportsFailuresByIndex(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 2},
			func(_ context.Context, in []int) ([]int, error) {
				switch in[0] {
				case 3:
					return nil, errBoom
				case 5:
					return negated(in), &batching.BatchError{Errs: []error{nil, errBoom}}
				}
				return negated(in), nil
			},
			batching.WithSize(func(n int) int {
				if n < 0 || n > 10 {
					return n
				}
				return 1
			}))
		out, err := b.DoMany(t.Context(), []int{-1, 1, 99, 2, 3, 4, 5, 6, -1})
		assert.Equal(t, []int{0, -1, 0, -2, 0, 0, -5, 0, 0}, out)
		var perItem *batching.BatchError
		require.ErrorAs(t, err, &perItem)
		require.Len(t, perItem.Errs, len(out))
		invalid := batching.ErrInvalidSize
		for i, want := range []error{invalid, nil, batching.ErrTaskTooLarge, nil, errBoom, errBoom, nil, errBoom, invalid} {
			assert.ErrorIs(t, perItem.Errs[i], want, "item %d", i)
		}
	})
}

func TestTryDoManyAdmitsAllOrNone(t *testing.T) {
	ones := func(n int) []int { return slices.Repeat([]int{1}, n) }
	sized := []batching.BatcherOption[int]{sizeIsValue}
	for _, c := range []struct {
		name    string
		options []batching.BatcherOption[int]
		in      []int
		want    error
	}{
		{"none", nil, []int{}, nil},
		{"just fits", nil, ones(7), nil},
		{"fits later", nil, ones(8), batching.ErrQueueFull},
		{"never fits", nil, ones(9), batching.ErrTaskTooLarge},
		{"sizes just fit", sized, []int{3, 2, 2}, nil},
		{"sizes pack later", sized, []int{4, 1}, batching.ErrQueueFull},
		{"sizes never pack", sized, []int{2, 3, 2}, batching.ErrTaskTooLarge},
		{"invalid item", sized, []int{1, -1, 5}, batching.ErrInvalidSize},
		{"oversized item", sized, []int{1, 5, -1}, batching.ErrTaskTooLarge},
	} {
		bubble(t, c.name, func(t *testing.T) {
			p, g := busyPool(t)
			var model spy
			b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 2}, model.run, c.options...)
			startDo(t.Context(), b, 1)
			call := start(func() ([]int, error) { return b.TryDoMany(t.Context(), c.in) })
			g.open()
			if c.want == nil {
				call.requireValue(t, negated(c.in))
				return
			}
			call.requireErr(t, c.want)
			assert.Nil(t, call.val)
			assert.Equal(t, [][]int{{1}}, model.seen())
			assert.EqualValues(t, len(c.in), b.Stats().Refused.Total())
		})
	}
}
