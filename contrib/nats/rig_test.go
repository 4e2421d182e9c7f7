package batchingnats_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
	"github.com/batching/batching/pipeline"
)

var (
	negator = batchingnats.Model[int, int]{Name: "negator"}
	texts   = batchingnats.Model[string, string]{Name: "texts"}
)

func negate(_ context.Context, in []int) ([]int, error) {
	out := make([]int, len(in))
	for i, n := range in {
		out[i] = -n
	}
	return out, nil
}

// upTo returns 1 to n, and their results.
func upTo(n int) (in, want []int) {
	for i := 1; i <= n; i++ {
		in, want = append(in, i), append(want, -i)
	}
	return in, want
}

// A stageFunc is a stage without a queue.
type stageFunc[In, Out any] func(context.Context, []In) ([]Out, error)

func (f stageFunc[In, Out]) DoMany(ctx context.Context, in []In) ([]Out, error) { return f(ctx, in) }

func startNATS(tb testing.TB) *server.Server {
	tb.Helper()
	return natstest.Start(tb, server.Options{})
}

// soloBatcher returns a batcher that has a worker to itself.
func soloBatcher[In, Out any](tb testing.TB, opts batching.QueueOptions, fn batching.BatchFunc[In, Out], options ...batching.BatcherOption[In]) *batching.Batcher[In, Out] {
	tb.Helper()
	pool, err := batching.NewPool(batching.Options{Workers: 1})
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, pool.Close()) })
	b, err := batching.NewBatcher(pool, opts, fn, options...)
	require.NoError(tb, err)
	return b
}

// serve and connect each use a connection of their own.
func serve[In, Out any](tb testing.TB, ns *server.Server, m batchingnats.Model[In, Out], stage pipeline.Stage[In, Out], opts batchingnats.ServerOptions) *batchingnats.Server {
	tb.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	s, err := m.Serve(natstest.Connect(tb, ns), stage, opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, s.Close()) })
	return s
}

func connect[In, Out any](tb testing.TB, ns *server.Server, m batchingnats.Model[In, Out], opts batchingnats.ClientOptions) *batchingnats.Client[In, Out] {
	tb.Helper()
	c, err := m.NewClient(natstest.Connect(tb, ns), opts)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, c.Close()) })
	return c
}

// remote serves a stage on a new NATS server, and returns its client.
func remote[In, Out any](tb testing.TB, m batchingnats.Model[In, Out], stage pipeline.Stage[In, Out]) *batchingnats.Client[In, Out] {
	tb.Helper()
	ns := startNATS(tb)
	serve(tb, ns, m, stage, batchingnats.ServerOptions{})
	return connect(tb, ns, m, batchingnats.ClientOptions{})
}

// impersonate joins the model's queue group, and answers with f.
func impersonate(t *testing.T, ns *server.Server, f nats.MsgHandler) {
	t.Helper()
	nc := natstest.Connect(t, ns)
	_, err := nc.QueueSubscribe("batching.v1.call.negator", "batching", f)
	require.NoError(t, err)
	require.NoError(t, nc.Flush())
}

// eventually gives up only so that a test which hangs says where.
func eventually(tb testing.TB, condition func() bool) {
	tb.Helper()
	for begun := time.Now(); !condition(); time.Sleep(time.Millisecond) {
		require.Less(tb, time.Since(begun), 3*time.Minute)
	}
}

// A brake is a model that answers only once it is released, or the test has ended.
type brake struct {
	entered  chan []int
	released chan struct{}
	release  func()
}

func newBrake(t *testing.T) *brake {
	t.Helper()
	b := &brake{entered: make(chan []int, 1000), released: make(chan struct{})}
	b.release = sync.OnceFunc(func() { close(b.released) })
	context.AfterFunc(t.Context(), b.release)
	return b
}

func (b *brake) negate(ctx context.Context, in []int) ([]int, error) {
	select {
	case b.entered <- in:
	default:
	}
	<-b.released
	return negate(ctx, in)
}

type answer struct {
	out int
	err error
}

// startDo makes a call on its own goroutine.
func startDo(ctx context.Context, c *batchingnats.Client[int, int], in int) <-chan answer {
	done := make(chan answer, 1)
	go func() {
		out, err := c.Do(ctx, in)
		done <- answer{out, err}
	}()
	return done
}

// A logbook is the output of a logger.
type logbook struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}
