package batchingnats_test

import (
	"context"
	"errors"
	"fmt"
	"os"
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

// A receipt says which process has answered an input.
type receipt struct{ In, Process int }

var fleet = batchingnats.Model[int, receipt]{Name: "fleet"}

// The role takes the URL of NATS, and how long each batch waits, as if for a GPU.
func init() {
	roles["serve"] = func(args []string) (func() error, error) {
		wait, err := time.ParseDuration(args[1])
		if err != nil {
			return nil, err
		}
		pool, err := batching.NewPool(batching.Options{Workers: 1})
		if err != nil {
			return nil, err
		}
		b, err := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 32}, func(_ context.Context, in []int) ([]receipt, error) {
			time.Sleep(wait)
			out, process := make([]receipt, len(in)), os.Getpid()
			for i, n := range in {
				out[i] = receipt{n, process}
			}
			return out, nil
		})
		if err != nil {
			return nil, err
		}
		nc, err := nats.Connect(args[0])
		if err != nil {
			return nil, err
		}
		s, err := fleet.Serve(nc, b, batchingnats.ServerOptions{})
		return func() error { return errors.Join(s.Close(), pool.Close()) }, err
	}
}

func spawnWorker(tb testing.TB, ns *server.Server, wait time.Duration) *natstest.Process {
	tb.Helper()
	return natstest.Spawn(tb, "serve", ns.ClientURL(), wait.String())
}

// traffic is callers who each make one call after the other: Do, TryDo and DoMany.
type traffic struct {
	stop func()

	mu       sync.Mutex
	answered map[int]int // calls, by process
	errs     []error
	streak   int // calls answered since the last error
}

func startTraffic(t *testing.T, c *batchingnats.Client[int, receipt], within time.Duration) *traffic {
	t.Helper()
	tr := &traffic{answered: map[int]int{}}
	var stopped atomic.Bool
	var callers sync.WaitGroup
	tr.stop = func() {
		stopped.Store(true)
		callers.Wait()
	}
	t.Cleanup(tr.stop)
	doMany := func(ctx context.Context, in int) (receipt, error) {
		out, err := c.DoMany(ctx, []int{0, 1, in})
		if err != nil {
			return receipt{}, err
		}
		return out[2], nil
	}
	for caller := range 12 {
		call := []func(context.Context, int) (receipt, error){c.Do, c.TryDo, doMany}[caller%3]
		callers.Go(func() {
			for in := caller << 24; !stopped.Load(); in++ {
				ctx, cancel := context.WithTimeout(context.Background(), within)
				got, err := call(ctx, in)
				if cancel(); err == nil {
					assert.Equal(t, in, got.In)
				}
				tr.note(got.Process, err)
			}
		})
	}
	return tr
}

func (tr *traffic) note(process int, err error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	if err != nil {
		tr.errs, tr.streak = append(tr.errs, err), 0
	} else {
		tr.answered[process]++
		tr.streak++
	}
}

// await waits for a condition on the fields.
func (tr *traffic) await(t *testing.T, condition func() bool) {
	t.Helper()
	eventually(t, func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		return condition()
	})
}

// awaitMore waits until each process has answered n more calls.
func (tr *traffic) awaitMore(t *testing.T, n int, processes ...*natstest.Process) {
	t.Helper()
	for _, p := range processes {
		enough := 0
		tr.await(t, func() bool {
			if enough == 0 {
				enough = tr.answered[p.Pid] + n
			}
			return tr.answered[p.Pid] >= enough
		})
	}
}

func TestRollingRestartFailsNoCall(t *testing.T) {
	for _, nodes := range []int{1, 3} {
		t.Run(fmt.Sprint(nodes, " NATS servers"), func(t *testing.T) {
			cluster := natstest.StartCluster(t, nodes)
			var workers []*natstest.Process
			for i := range 3 {
				workers = append(workers, spawnWorker(t, cluster[i%nodes], 0))
			}
			tr := startTraffic(t, connect(t, cluster[0], fleet, batchingnats.ClientOptions{}), time.Minute)
			tr.awaitMore(t, 50, workers...)
			for turn := range 6 {
				i := turn % 3
				require.NoError(t, workers[i].Stop())
				workers[i] = spawnWorker(t, cluster[i%nodes], 0)
				tr.awaitMore(t, 50, workers[i])
			}
			tr.stop()
			assert.Empty(t, tr.errs)
		})
	}
}

func TestCrashFailsNoIdempotentCall(t *testing.T) {
	ns := startNATS(t)
	doomed, other := spawnWorker(t, ns, 5*time.Millisecond), spawnWorker(t, ns, 0)
	tr := startTraffic(t, connect(t, ns, fleet, batchingnats.ClientOptions{Idempotent: true}), time.Minute)
	tr.awaitMore(t, 50, doomed)
	doomed.Crash()
	tr.awaitMore(t, 500, other)
	tr.stop()
	assert.Empty(t, tr.errs)
}

// Without Idempotent, the calls that the stuck model has taken are lost. Were it to keep
// its third of the load, 300 calls in a row would never be answered.
func TestOthersCarryTheLoadOfAStuckModel(t *testing.T) {
	ns := startNATS(t)
	spawnWorker(t, ns, 0)
	spawnWorker(t, ns, 0)
	spawnWorker(t, ns, time.Hour)
	tr := startTraffic(t, connect(t, ns, fleet, batchingnats.ClientOptions{}), time.Second)
	tr.await(t, func() bool { return len(tr.errs) > 0 && tr.streak >= 300 })
	tr.stop()
	for _, err := range tr.errs {
		assert.Equal(t, context.DeadlineExceeded, err)
	}
}
