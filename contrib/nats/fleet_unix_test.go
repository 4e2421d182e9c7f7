//go:build unix

package batchingnats_test

import (
	"context"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
)

func TestFrozenProcessFailsNoIdempotentCall(t *testing.T) {
	ns := startNATS(t)
	frozen, others := spawnWorker(t, ns, 0), []*natstest.Process{spawnWorker(t, ns, 0), spawnWorker(t, ns, 0)}
	tr := startTraffic(t, connect(t, ns, fleet, batchingnats.ClientOptions{Idempotent: true}), time.Minute)
	tr.awaitMore(t, 50, frozen)
	require.NoError(t, frozen.Signal(syscall.SIGSTOP))
	tr.awaitMore(t, 200, others...)
	require.NoError(t, frozen.Signal(syscall.SIGCONT))
	tr.awaitMore(t, 50, frozen)
	tr.stop()
	assert.Empty(t, tr.errs)
}

// Without Idempotent, a frozen process loses its share until NATS's pings find it out.
func TestOthersCarryTheLoadOnceNATSDropsAFrozenProcess(t *testing.T) {
	ns := natstest.Start(t, server.Options{PingInterval: 500 * time.Millisecond, MaxPingsOut: 2})
	spawnWorker(t, ns, 0)
	spawnWorker(t, ns, 0)
	require.NoError(t, spawnWorker(t, ns, 0).Signal(syscall.SIGSTOP))
	tr := startTraffic(t, connect(t, ns, fleet, batchingnats.ClientOptions{}), 500*time.Millisecond)
	tr.await(t, func() bool { return len(tr.errs) > 0 && tr.streak >= 300 })
	tr.stop()
	for _, err := range tr.errs {
		assert.Equal(t, context.DeadlineExceeded, err)
	}
}
