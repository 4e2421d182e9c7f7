package batchingnats_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
)

// refuseWith answers as a server does that has not admitted the request.
func refuseWith(code string, count *atomic.Int64) nats.MsgHandler {
	return func(msg *nats.Msg) {
		count.Add(1)
		_ = msg.RespondMsg(&nats.Msg{
			Header: nats.Header{"Batching-Status": {"refused"}}, Data: []byte(`{"message":"no","codes":["` + code + `"]}`),
		})
	}
}

func TestFullServerRefusesTryDoAndKeepsDoWaiting(t *testing.T) {
	model := newBrake(t)
	b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, model.negate)
	c := remote(t, negator, b)
	calls := []<-chan answer{startDo(t.Context(), c, 0)}
	<-model.entered
	calls = append(calls, startDo(t.Context(), c, 1))
	eventually(t, func() bool { return b.NumEnqueued() == 1 })

	_, err := c.TryDo(t.Context(), 9)
	require.ErrorIs(t, err, batching.ErrQueueFull)
	calls = append(calls, startDo(t.Context(), c, 2))
	eventually(t, func() bool { return b.Stats().Waiting == 1 })
	model.release()
	for i, call := range calls {
		assert.Equal(t, answer{-i, nil}, <-call)
	}
	assert.EqualValues(t, 3, b.Stats().Items)
}

func TestRefusedRequestGoesToAnotherServer(t *testing.T) {
	for _, code := range []string{"queue_full", "closed", "too_late"} {
		t.Run(code, func(t *testing.T) {
			ns := startNATS(t)
			var refusals atomic.Int64
			impersonate(t, ns, refuseWith(code, &refusals))
			b := soloBatcher(t, batching.QueueOptions{}, negate)
			for range 9 {
				serve(t, ns, negator, b, batchingnats.ServerOptions{})
			}
			c := connect(t, ns, negator, batchingnats.ClientOptions{})
			for i := range 300 {
				out, err := c.TryDo(t.Context(), i)
				require.Equal(t, answer{-i, nil}, answer{out, err})
			}
			assert.Positive(t, refusals.Load())
			assert.EqualValues(t, 300, b.Stats().Items, "each ran once")
		})
	}
}

func TestRetriesAreBoundedWhenEveryServerRefuses(t *testing.T) {
	for code, want := range map[string]error{"queue_full": batching.ErrQueueFull, "closed": batching.ErrClosed, "too_late": batching.ErrTooLate} {
		t.Run(code, func(t *testing.T) {
			ns := startNATS(t)
			var requests atomic.Int64
			impersonate(t, ns, refuseWith(code, &requests))
			c := connect(t, ns, negator, batchingnats.ClientOptions{})
			_, err := c.TryDo(t.Context(), 1)
			require.ErrorIs(t, err, want)
			assert.EqualValues(t, 8, requests.Load())
			if code == "closed" {
				return
			}
			var callers sync.WaitGroup
			for range 20 {
				callers.Go(func() {
					for range 100 {
						_, err := c.TryDo(t.Context(), 1)
						assert.ErrorIs(t, err, want)
					}
				})
			}
			callers.Wait()
			assert.EqualValues(t, 2001+1000, requests.Load(), "overload is not multiplied for long")
		})
	}
}

func TestServerHoldsNoMoreThanItsLimits(t *testing.T) {
	for name, opts := range map[string]batchingnats.ServerOptions{"items": {MaxItems: 10}, "bytes": {MaxBytes: 105_000}} {
		t.Run(name, func(t *testing.T) {
			ns, release := startNATS(t), newBrake(t)
			var held, refused atomic.Int64
			serve(t, ns, texts, stageFunc[string, string](func(_ context.Context, in []string) ([]string, error) {
				held.Add(int64(len(in)))
				<-release.released
				return in, nil
			}), opts)
			c := connect(t, ns, texts, batchingnats.ClientOptions{})
			var callers sync.WaitGroup
			for range 100 {
				callers.Go(func() {
					if _, err := c.TryDo(t.Context(), strings.Repeat("x", 10_000)); err != nil {
						assert.ErrorIs(t, err, batching.ErrQueueFull)
						refused.Add(1)
					}
				})
			}
			eventually(t, func() bool { return held.Load()+refused.Load() == 100 })
			assert.EqualValues(t, 10, held.Load())
			release.release()
			callers.Wait()

			out, err := c.DoMany(t.Context(), make([]string, 1000))
			require.NoError(t, err, "a chunk above the limits runs alone")
			assert.Len(t, out, 1000)
		})
	}
}

func TestSlowModelIsNeitherSilentNorStalledForItsOnlyClient(t *testing.T) {
	ns, model := startNATS(t), newBrake(t)
	b := soloBatcher(t, batching.QueueOptions{}, model.negate)
	serve(t, ns, negator, b, batchingnats.ServerOptions{})
	const silence = time.Second
	c := connect(t, ns, negator, batchingnats.ClientOptions{MaxSilence: silence})
	first := startDo(t.Context(), c, 1)
	select {
	case got := <-first:
		require.FailNow(t, "the call ended early", "%v", got)
	case <-time.After(silence * 3 / 2):
	}
	second := startDo(t.Context(), c, 2)
	eventually(t, func() bool { return b.Stats().Accepted == 2 })
	model.release()
	assert.Equal(t, answer{-1, nil}, <-first)
	assert.Equal(t, answer{-2, nil}, <-second)
}

func TestLargeResultsAreAskedForNoFasterThanTheyArrive(t *testing.T) {
	const size, window = 8 << 10, 256 << 10
	ns := natstest.Start(t, server.Options{MaxPayload: 2 * size, MaxPending: 2 * window})
	model, large := batchingnats.Model[int, string]{Name: "large", Outputs: raw}, strings.Repeat("x", size)
	for range 4 {
		serve(t, ns, model, stageFunc[int, string](func(_ context.Context, in []int) ([]string, error) {
			return slices.Repeat([]string{large}, len(in)), nil
		}), batchingnats.ServerOptions{})
	}
	c := connect(t, ns, model, batchingnats.ClientOptions{BytesInFlight: window})
	var callers sync.WaitGroup
	for range 3 {
		callers.Go(func() {
			_, err := c.DoMany(t.Context(), make([]int, 1000))
			assert.NoError(t, err)
		})
	}
	callers.Wait()
	assert.Zero(t, ns.NumSlowConsumers())
}

func TestLargeChunkIsNotKeptOutByAFewSmallRequests(t *testing.T) {
	ns, held := startNATS(t), newBrake(t)
	serve(t, ns, negator, stageFunc[int, int](func(ctx context.Context, in []int) ([]int, error) {
		if in[0] == 0 {
			return held.negate(ctx, in)
		}
		return negate(ctx, in)
	}), batchingnats.ServerOptions{MaxItems: 4})
	c := connect(t, ns, negator, batchingnats.ClientOptions{})
	small := startDo(t.Context(), c, 0) // as if one followed another
	<-held.entered
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	in, want := upTo(100)
	out, err := c.DoMany(ctx, in)
	require.NoError(t, err)
	assert.Equal(t, want, out)
	held.release()
	assert.NoError(t, (<-small).err)
}

func TestStalledServerKeepsNoRoomForResultsFromOtherCalls(t *testing.T) {
	ns, stuck := startNATS(t), newBrake(t)
	serve(t, ns, negator, stageFunc[int, int](stuck.negate), batchingnats.ServerOptions{})
	c := connect(t, ns, negator, batchingnats.ClientOptions{BytesInFlight: 1000}) // which its first chunk fills
	taken := make(chan error, 1)
	go func() {
		_, err := c.DoMany(t.Context(), []int{1})
		taken <- err
	}()
	<-stuck.entered
	for range 9 {
		serve(t, ns, negator, stageFunc[int, int](negate), batchingnats.ServerOptions{})
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
	defer cancel()
	out, err := c.DoMany(ctx, []int{2})
	require.NoError(t, err)
	assert.Equal(t, []int{-2}, out)
	stuck.release()
	assert.NoError(t, <-taken)
}
