package batchingnats_test

import (
	"context"
	"fmt"
	"net"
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

func TestNoServerIsSaidWithTheSubject(t *testing.T) {
	c := connect(t, startNATS(t), negator, batchingnats.ClientOptions{MaxSilence: time.Hour})
	_, err := c.Do(t.Context(), 1)
	require.ErrorIs(t, err, batchingnats.ErrNoServer)
	assert.ErrorContains(t, err, "batching.v1.call.negator")
	out, err := c.DoMany(t.Context(), make([]int, 100_000))
	assert.Nil(t, out)
	assert.ErrorIs(t, err, batchingnats.ErrNoServer)
}

func TestRequestThatMayHaveRunIsSentAgainOnlyIfIdempotent(t *testing.T) {
	ns := startNATS(t)
	var requests atomic.Int64
	impersonate(t, ns, func(msg *nats.Msg) {
		if requests.Add(1) == 3 {
			_ = msg.Respond([]byte("-1"))
		}
	})
	_, err := connect(t, ns, negator, batchingnats.ClientOptions{MaxSilence: 200 * time.Millisecond}).Do(t.Context(), 1)
	require.ErrorIs(t, err, batchingnats.ErrNoReply)
	eventually(t, func() bool { return requests.Load() == 1 })

	c := connect(t, ns, negator, batchingnats.ClientOptions{MaxSilence: 2 * time.Second, Idempotent: true})
	assert.Equal(t, answer{-1, nil}, <-startDo(t.Context(), c, 1))
}

func TestDoManyKeepsTheResultsOfChunksBeforeALostOne(t *testing.T) {
	ns := startNATS(t)
	var requests atomic.Int64
	impersonate(t, ns, func(msg *nats.Msg) {
		if requests.Add(1) == 1 {
			_ = msg.Respond(msg.Data)
		} else { // as if its first part had been dropped
			_ = msg.RespondMsg(&nats.Msg{Header: nats.Header{"Batching-First": {"1"}}})
		}
	})
	in, _ := upTo(6)
	out, err := connect(t, ns, negator, batchingnats.ClientOptions{ChunkSize: 2, ChunksInFlight: 1}).DoMany(t.Context(), in)
	var perItem *batching.BatchError
	require.ErrorAs(t, err, &perItem)
	assert.Equal(t, []int{1, 2, 0, 0, 0, 0}, out)
	assert.Len(t, perItem.Unwrap(), 4)
	assert.ErrorIs(t, perItem.Errs[2], batchingnats.ErrNoReply)
	assert.ErrorContains(t, perItem.Errs[5], "not sent")
	assert.EqualValues(t, 2, requests.Load())
}

func TestServerCloseAnswersWhatItHasTaken(t *testing.T) {
	ns, model := startNATS(t), newBrake(t)
	s := serve(t, ns, negator, soloBatcher(t, batching.QueueOptions{}, model.negate), batchingnats.ServerOptions{})
	c := connect(t, ns, negator, batchingnats.ClientOptions{})
	taken, subscriptions := startDo(t.Context(), c, 1), ns.NumSubscriptions
	<-model.entered
	before, closed := subscriptions(), make(chan error)
	go func() { closed <- s.Close() }()
	eventually(t, func() bool { return subscriptions() < before })
	_, err := c.Do(t.Context(), 2)
	require.ErrorIs(t, err, batchingnats.ErrNoServer)
	model.release()
	assert.Equal(t, answer{-1, nil}, <-taken)
	assert.NoError(t, <-closed)
}

func TestAbortedRequestMovesOnOnlyIfIdempotent(t *testing.T) {
	for _, idempotent := range []bool{false, true} {
		t.Run(fmt.Sprint(idempotent), func(t *testing.T) {
			ns, model := startNATS(t), newBrake(t)
			s := serve(t, ns, negator, soloBatcher(t, batching.QueueOptions{}, model.negate), batchingnats.ServerOptions{})
			c := connect(t, ns, negator, batchingnats.ClientOptions{Idempotent: idempotent, MaxSilence: time.Hour})
			taken := startDo(t.Context(), c, 1)
			<-model.entered
			for range 9 {
				serve(t, ns, negator, stageFunc[int, int](negate), batchingnats.ServerOptions{})
			}
			ended, cancel := context.WithCancel(t.Context())
			cancel()
			require.ErrorIs(t, s.Shutdown(ended), context.Canceled)
			assert.Equal(t, map[bool]answer{false: {0, batching.ErrAborted}, true: {-1, nil}}[idempotent], <-taken)
		})
	}
}

func TestClientEndsItsCallsWithItselfOrItsConnection(t *testing.T) {
	ns, model := startNATS(t), newBrake(t)
	serve(t, ns, negator, stageFunc[int, int](model.negate), batchingnats.ServerOptions{})

	c := connect(t, ns, negator, batchingnats.ClientOptions{})
	call := startDo(t.Context(), c, 1)
	<-model.entered
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.ErrorIs(t, c.Shutdown(ended), context.Canceled)
	assert.Equal(t, answer{0, batching.ErrAborted}, <-call)
	assert.Equal(t, answer{0, batching.ErrClosed}, <-startDo(t.Context(), c, 1))

	nc := natstest.Connect(t, ns)
	c, err := negator.NewClient(nc, batchingnats.ClientOptions{MaxSilence: time.Hour})
	require.NoError(t, err)
	call = startDo(t.Context(), c, 1)
	<-model.entered
	nc.Close()
	err = (<-call).err
	assert.ErrorIs(t, err, batchingnats.ErrNoReply)
	assert.ErrorIs(t, err, nats.ErrConnectionClosed)
	assert.ErrorIs(t, (<-startDo(t.Context(), c, 1)).err, nats.ErrConnectionClosed)
	assert.NoError(t, c.Close())
}

// A valve is a connection whose writes can be made to block, as when NATS stops reading.
type valve struct {
	net.Conn
	shut sync.RWMutex
}

func (v *valve) Dial(network, address string) (_ net.Conn, err error) {
	v.Conn, err = net.Dial(network, address)
	return v, err
}

func (v *valve) Write(p []byte) (int, error) {
	v.shut.RLock()
	defer v.shut.RUnlock()
	return v.Conn.Write(p)
}

func TestNoCallerIsHeldByAConnectionThatBlocks(t *testing.T) {
	v := new(valve)
	c, err := texts.NewClient(natstest.Connect(t, startNATS(t), nats.SetCustomDialer(v), nats.NoReconnect()), batchingnats.ClientOptions{})
	require.NoError(t, err)
	v.shut.Lock()
	large := strings.Repeat("x", 100_000)
	for range 2 {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, one := c.Do(ctx, large)
		cancel()
		ctx, cancel = context.WithTimeout(t.Context(), 20*time.Millisecond)
		_, many := c.DoMany(ctx, []string{large, large})
		assert.Equal(t, []error{context.DeadlineExceeded, context.DeadlineExceeded}, []error{one, many})
		cancel()
	}
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, c.Shutdown(ctx), context.DeadlineExceeded)
	v.shut.Unlock()
	assert.NoError(t, c.Close())
}

func TestIdempotentRequestIsNotCopiedForBeingSlow(t *testing.T) {
	ns := startNATS(t)
	var requests atomic.Int64
	impersonate(t, ns, func(msg *nats.Msg) {
		if requests.Add(1) > 1 {
			return
		}
		assert.Equal(t, "25000", msg.Header.Get("Batching-Receipt"))
		_ = msg.RespondMsg(&nats.Msg{Header: nats.Header{"Batching-Status": {"working"}}})
		time.AfterFunc(time.Second, func() { _ = msg.Respond([]byte("-1")) }) // well after the first word was due
	})
	c := connect(t, ns, negator, batchingnats.ClientOptions{Idempotent: true, MaxSilence: time.Hour})
	assert.Equal(t, answer{-1, nil}, <-startDo(t.Context(), c, 1))
	assert.LessOrEqual(t, requests.Load(), int64(2), "one copy, if this machine held up the heartbeat")
}

func TestIdempotentRequestLeavesAStuckModel(t *testing.T) {
	ns, stuck := startNATS(t), newBrake(t)
	b := soloBatcher(t, batching.QueueOptions{}, stuck.negate)
	serve(t, ns, negator, b, batchingnats.ServerOptions{})
	c := connect(t, ns, negator, batchingnats.ClientOptions{Idempotent: true, MaxSilence: 3 * time.Second})
	var calls []<-chan answer
	for i := range 20 {
		calls = append(calls, startDo(t.Context(), c, i))
	}
	eventually(t, func() bool { return b.Stats().Accepted >= 20 })
	serve(t, ns, negator, stageFunc[int, int](negate), batchingnats.ServerOptions{})
	for i, call := range calls {
		assert.Equal(t, answer{-i, nil}, <-call)
	}
}

func TestIdempotentRequestGoesOnWaitingForRoomAfterALostAttempt(t *testing.T) {
	ns := startNATS(t)
	var requests, refusals atomic.Int64
	impersonate(t, ns, func(msg *nats.Msg) {
		switch {
		case requests.Add(1) == 1: // a frozen server
		case msg.Header.Get("Batching-Despite") != "full":
			refuseWith("queue_full", &refusals)(msg)
		default:
			_ = msg.Respond([]byte("-1"))
		}
	})
	c := connect(t, ns, negator, batchingnats.ClientOptions{Idempotent: true, MaxSilence: time.Hour})
	assert.Equal(t, answer{-1, nil}, <-startDo(t.Context(), c, 1))
}

func TestServeSaysThatItMayNotSubscribe(t *testing.T) {
	ns := natstest.Start(t, server.Options{Users: []*server.User{{
		Username: "user", Password: "test",
		Permissions: &server.Permissions{Subscribe: &server.SubjectPermission{Deny: []string{"batching.v1.call.negator"}}},
	}}})
	nc := natstest.Connect(t, ns, nats.UserInfo("user", "test"), nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {}))
	for range 2 {
		_, err := negator.Serve(nc, stageFunc[int, int](negate), batchingnats.ServerOptions{})
		require.ErrorIs(t, err, nats.ErrPermissionViolation)
	}
	s, err := texts.Serve(nc, stageFunc[string, string](fussy), batchingnats.ServerOptions{})
	require.NoError(t, err)
	assert.NoError(t, s.Close())
}

// Copies would wait in the connection's buffer, and all run when NATS is back.
func TestIdempotentRequestIsNotCopiedWhileNATSIsAway(t *testing.T) {
	ns := startNATS(t)
	nc := natstest.Connect(t, ns, nats.ReconnectWait(time.Hour))
	c, err := negator.NewClient(nc, batchingnats.ClientOptions{Idempotent: true, MaxSilence: 500 * time.Millisecond})
	require.NoError(t, err)
	require.NoError(t, nc.Flush())
	ns.Shutdown()
	eventually(t, nc.IsReconnecting)
	_, err = c.Do(t.Context(), 1)
	require.ErrorIs(t, err, batchingnats.ErrNoReply)
	require.NoError(t, c.Close())
	assert.EqualValues(t, 1, nc.Stats().OutMsgs)
}

func TestDoManyDoesNotSayThatNothingRanAfterALostChunk(t *testing.T) {
	for status, message := range map[string]string{"refused": "no", "failed": batching.ErrClosed.Error()} {
		ns := startNATS(t)
		impersonate(t, ns, func(msg *nats.Msg) {
			if strings.HasSuffix(string(msg.Data), "2") { // the other chunk is taken, and lost
				_ = msg.RespondMsg(&nats.Msg{
					Header: nats.Header{"Batching-Status": {status}}, Data: []byte(`{"message":"` + message + `","codes":["closed"]}`),
				})
			}
		})
		c := connect(t, ns, negator, batchingnats.ClientOptions{ChunkSize: 1, MaxSilence: 500 * time.Millisecond})
		_, err := c.DoMany(t.Context(), []int{1, 2})
		assert.ErrorIs(t, err, batchingnats.ErrNoReply, status)
	}
}
