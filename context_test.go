package batching_test

import (
	"context"
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

type callerKey struct{}

// runningBatch holds a batch on the pool until the gate opens, and returns its
// context.
func runningBatch(ctx context.Context, t *testing.T, p *batching.Pool) (context.Context, gate) {
	t.Helper()
	g := newGate(t)
	model := spy{then: g.wait}
	startDo(ctx, newBatcher(t, p, batching.QueueOptions{Name: "outer"}, model.run), 1)
	require.Len(t, model.seen(), 1)
	return model.contexts.all()[0], g
}

func TestBatchContextHasNothingOfItsCallers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		caller, cancel := context.WithTimeout(context.WithValue(t.Context(), callerKey{}, 1), time.Hour)
		defer cancel()
		ctx, _ := runningBatch(caller, t, soloPool(t))
		assert.Nil(t, ctx.Value(callerKey{}))
		_, hasDeadline := ctx.Deadline()
		assert.False(t, hasDeadline)
		assert.Contains(t, fmt.Sprint(ctx), "outer")
	})
}

func TestBatchContextEndsWithItsCallback(t *testing.T) {
	for name, watched := range map[string]bool{"watched before": true, "first asked after": false} {
		bubble(t, name, func(t *testing.T) {
			ctx, g := runningBatch(t.Context(), t, soloPool(t))
			all := []context.Context{ctx}
			if watched {
				child, cancel := context.WithTimeout(ctx, time.Hour)
				defer cancel()
				all = append(all, child)
				assert.Equal(t, all[0].Done(), ctx.Done())
				assert.NoError(t, ctx.Err())
				assert.NoError(t, context.Cause(ctx))
			}
			g.open()
			for _, c := range all {
				assert.ErrorIs(t, context.Cause(c), context.Canceled)
				startErr(func() error { <-c.Done(); return c.Err() }).requireErr(t, context.Canceled)
			}
		})
	}
}

func TestKeptContextStaysWithItsOwnBatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := newGate(t)
		model := spy{then: g.wait}
		b := newBatcher(t, soloPool(t), batching.QueueOptions{}, model.run)
		for n := 1; n <= 4; n++ {
			startDoMany(t.Context(), b, upTo(n)...)
			for i, ctx := range model.contexts.all() {
				info, _ := batching.BatchInfoFromContext(ctx)
				assert.Equal(t, i+1, info.Items)
				assert.Equal(t, i+1 < n, ctx.Err() != nil)
			}
			g.passOne()
		}
	})
}

func TestWaitingOnItsOwnPoolIsANestedCall(t *testing.T) {
	inEachForm(t, func(t *testing.T, form callForm) {
		p := soloPool(t)
		batchCtx, g := runningBatch(t.Context(), t, p)
		ctx := context.WithoutCancel(batchCtx)
		inner := newBatcher(t, p, batching.QueueOptions{}, negate)
		form.start(batchCtx, inner, 1).requireErr(t, batching.ErrNestedCall)
		form.start(ctx, inner, 1).requireErr(t, batching.ErrNestedCall)
		assert.Equal(t, batching.Refusals{Nested: 2}, inner.Stats().Refused)

		form.start(ctx, newBatcher(t, soloPool(t), batching.QueueOptions{}, negate), 2).requireValue(t, -2)
		g.open()
		form.start(ctx, inner, 3).requireValue(t, -3)
	})
}

func TestScheduleWaitIsNestedOnlyIfItWouldWait(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		p := soloPool(t)
		ctx, _ := runningBatch(t.Context(), t, p)
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, new(sink).handler(m))
		startScheduleWait(ctx, q, 1).requireErr(t, nil)
		startScheduleWait(ctx, q, 1).requireErr(t, batching.ErrNestedCall)
	})
}

func TestNestedShutdownDoesNothing(t *testing.T) {
	atEachLevel(t, func(t *testing.T, p *batching.Pool, pick func(closer) closer) {
		ctx, g := runningBatch(t.Context(), t, p)
		q, b := newQueue(t, p, pairs, new(sink).handler(unsplit)), newBatcher(t, p, pairs, negate)
		for _, c := range []closer{pick(q), pick(b)} {
			startErr(func() error { return c.Shutdown(ctx) }).requireErr(t, batching.ErrNestedCall)
		}
		g.open()
		schedule(t, q, 1)
		startDoMany(t.Context(), b, 1, 2).requireValue(t, []int{-1, -2})
	})
}

func TestOtherContextsHaveNoBatchInfo(t *testing.T) {
	info, ok := batching.BatchInfoFromContext(t.Context())
	assert.False(t, ok)
	assert.Zero(t, info)
}
