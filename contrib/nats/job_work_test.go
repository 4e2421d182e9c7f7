package batchingnats_test

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
	"github.com/batching/batching/pipeline"
)

// jobHeldUp doubles once its gate is closed, and counts the items that have come to it.
func jobHeldUp(gate <-chan struct{}, items *atomic.Int64) func(context.Context, []int) ([]int, error) {
	return func(ctx context.Context, in []int) ([]int, error) {
		items.Add(int64(len(in)))
		select {
		case <-gate:
			return jobDouble(ctx, in)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

func TestJobsRunThroughEveryKindOfStage(t *testing.T) {
	t.Parallel()
	pool, err := batching.NewPool(batching.Options{Workers: 2})
	require.NoError(t, err)
	defer pool.Close()
	version := batching.Version[int, int]{Options: batching.QueueOptions{MaxBatchSize: 8}, Func: jobDouble}
	swappable, err := batching.NewSwappable(t.Context(), pool, version)
	require.NoError(t, err)
	in := pipeline.Input[int]()
	graph, err := pipeline.Build(in, pipeline.Via(in, swappable), pipeline.Options{})
	require.NoError(t, err)
	paced := soloBatcher(t, batching.QueueOptions{LatencyTarget: 50 * time.Millisecond}, jobDouble)

	js := jobJetStream(t)
	for name, stage := range map[string]pipeline.Stage[int, int]{"swappable": swappable, "graph": graph, "paced": paced} {
		jobs := jobOpen(t, js, batchingnats.Model[int, int]{Name: name}, batchingnats.JobOptions{})
		worker := jobWork(t, jobs, stage, batchingnats.WorkOptions{})
		jobSubmit(t, jobs, 300)
		require.NoError(t, swappable.Swap(t.Context(), version))
		assert.Empty(t, jobFinish(t, jobs, 300), name)
		assert.NoError(t, worker.stop())
	}
}

func TestJobsArePulledOnlyAsTheQueueHasRoom(t *testing.T) {
	t.Parallel()
	const n, batch, batches = 300, 4, 3
	for _, size := range []int{1, 1000} {
		jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{})
		jobSubmit(t, jobs, n)
		gate, items := make(chan struct{}), new(atomic.Int64)
		b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: batch * size, MaxEnqueuedBatches: batches}, func(ctx context.Context, in []int) ([]int, error) {
			if in[0] < 0 {
				return in, nil
			}
			return jobHeldUp(gate, items)(ctx, in)
		}, batching.WithSize(func(int) int { return size }))
		_, err := b.Do(t.Context(), -1) // from which it learns the size
		require.NoError(t, err)
		jobWork(t, jobs, b, batchingnats.WorkOptions{})
		eventually(t, func() bool { return items.Load() > 0 && b.NumEnqueued() > batch*(batches-1) })

		// The rest is there for another worker.
		jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
		eventually(t, func() bool {
			p := jobProgress(t, jobs)
			return p.Waiting == 0 && p.Running <= batch*(batches+1)
		})
		assert.Zero(t, b.Stats().Waiting)
		close(gate)
		assert.Empty(t, jobFinish(t, jobs, n))
	}
}

func TestJobsHeldAreLimitedByEachWorkerAlone(t *testing.T) {
	t.Parallel()
	const n, limit = 1500, 600 // two workers hold more than JetStream lets a consumer by default
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, n)
	gate, items := make(chan struct{}), new(atomic.Int64)
	for range 2 {
		jobWork(t, jobs, stageFunc[int, int](jobHeldUp(gate, items)), batchingnats.WorkOptions{MaxJobs: limit})
	}
	eventually(t, func() bool { return items.Load() >= 2*limit })
	assert.Equal(t, batchingnats.JobProgress{Waiting: n - 2*limit, Running: 2 * limit}, jobProgress(t, jobs))
	close(gate)
	assert.Empty(t, jobFinish(t, jobs, n))
}

func TestJobsHeldAreLimitedInBytes(t *testing.T) {
	t.Parallel()
	const n, size, limit = 40, 100 << 10, 2 << 20
	ctx, jobs := jobContext(t), jobOpen(t, jobJetStream(t), jobBytesModel, batchingnats.JobOptions{})
	for i := range n {
		require.NoError(t, jobs.Submit(ctx, strconv.Itoa(i), make([]byte, size)))
	}
	var items atomic.Int64
	jobWork(t, jobs, stageFunc[[]byte, []byte](func(ctx context.Context, in [][]byte) ([][]byte, error) {
		items.Add(int64(len(in)))
		<-ctx.Done()
		return nil, ctx.Err()
	}), batchingnats.WorkOptions{MaxBytes: limit})
	eventually(t, func() bool { return items.Load() > 0 })
	jobWork(t, jobs, jobEcho, batchingnats.WorkOptions{MaxBytes: 1})
	eventually(t, func() bool { return jobProgress(t, jobs).Done+items.Load() == n })
	assert.LessOrEqual(t, items.Load(), int64(limit/size))
}

func TestJobsFillBatches(t *testing.T) {
	t.Parallel()
	const n, batch = 1600, 32
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, n)
	b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: batch, BatchTimeout: time.Hour}, jobDouble)
	jobWork(t, jobs, b, batchingnats.WorkOptions{})
	assert.Empty(t, jobFinish(t, jobs, n))
	assert.EqualValues(t, n/batch, b.Stats().Batches.Total())
}

func TestJobsThatAreSlowStayWithTheirWorker(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{AckWait: time.Second})
	answers, err := js.Conn().SubscribeSync("$JS.ACK.>")
	require.NoError(t, err)
	jobSubmit(t, jobs, 1)
	gate, items := make(chan struct{}), new(atomic.Int64)
	jobWork(t, jobs, stageFunc[int, int](jobHeldUp(gate, items)), batchingnats.WorkOptions{})
	for range 5 { // which takes longer than AckWait
		answer, err := answers.NextMsgWithContext(jobContext(t))
		require.NoError(t, err)
		require.Equal(t, "+WPI", string(answer.Data))
	}
	close(gate)
	assert.Empty(t, jobFinish(t, jobs, 1))
	assert.EqualValues(t, 1, items.Load())
}

func TestJobsThatRunTwiceKeepTheFirstResult(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, 1)
	jobWork(t, jobs, stageFunc[int, int](func(context.Context, []int) ([]int, error) {
		_, err := js.Publish(ctx, "batching.v1.results.doubler.0", []byte("0")) // as another worker would
		return []int{-1}, err
	}), batchingnats.WorkOptions{})
	assert.Empty(t, jobFinish(t, jobs, 1))
}

func TestJobsAreAcknowledgedOnlyOnceTheirResultIsStored(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, 10)
	results := jobStreamOf(t, js, "results").CachedInfo().Config.Name
	remove := sync.OnceValue(func() error { return js.DeleteStream(ctx, results) })
	err := jobs.Work(ctx, stageFunc[int, int](func(_ context.Context, in []int) ([]int, error) { return in, remove() }), batchingnats.WorkOptions{})
	assert.ErrorIs(t, err, jetstream.ErrStreamNotFound)

	jobWork(t, jobOpen(t, js, jobModel, batchingnats.JobOptions{}), jobDoubler, batchingnats.WorkOptions{})
	assert.Empty(t, jobFinish(t, jobs, 10))
}

func TestJobsYieldToLiveRequests(t *testing.T) {
	t.Parallel()
	const n, batch = 50, 4
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{Attempts: 1})
	jobSubmit(t, jobs, n)
	gate, items := make(chan struct{}), new(atomic.Int64)
	b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: batch, MaxEnqueuedBatches: 1}, jobHeldUp(gate, items))
	jobWork(t, jobs, b, batchingnats.WorkOptions{})
	eventually(t, func() bool { return items.Load() > 0 && b.NumEnqueued() == batch })

	live := make(chan error, 1)
	go func() {
		_, err := b.TryDoMany(t.Context(), make([]int, batch))
		live <- err
	}()
	eventually(t, func() bool { return b.Stats().Evicted >= batch })
	close(gate)
	assert.NoError(t, <-live)
	assert.Empty(t, jobFinish(t, jobs, n))
}

func TestJobsHaveOnePriorityLess(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	for of, want := range map[batching.Priority]batching.Priority{0: -1, 1: 0, -128: -128} {
		jobs := jobOpen(t, js, batchingnats.Model[int, int]{Name: fmt.Sprint(of)}, batchingnats.JobOptions{})
		jobSubmit(t, jobs, 1)
		ctx, cancel := context.WithCancel(batching.WithPriority(jobContext(t), of))
		require.NoError(t, jobs.Work(ctx, stageFunc[int, int](func(ctx context.Context, in []int) ([]int, error) {
			assert.Equal(t, want, batching.PriorityFromContext(ctx))
			cancel()
			return jobDouble(ctx, in)
		}), batchingnats.WorkOptions{}))
		cancel()
	}
}

func TestJobsLoseNoAttemptToARefusal(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	for _, refusal := range []error{batching.ErrEvicted, batching.ErrTooLate, batching.ErrQueueFull, batchingnats.ErrNoServer} {
		jobs := jobOpen(t, js, batchingnats.Model[int, int]{Name: refusal.Error()}, batchingnats.JobOptions{Attempts: 1})
		jobSubmit(t, jobs, 1)
		var calls atomic.Int64
		jobWork(t, jobs, stageFunc[int, int](func(ctx context.Context, in []int) ([]int, error) {
			switch n := calls.Add(1); {
			case n == 4: // so that the later refusals meet its only attempt
				return nil, errJobPoisoned
			case n < 8:
				return in, &batching.BatchError{Errs: []error{&pipeline.NodeError{Node: "n", Err: refusal}}}
			}
			return jobDouble(ctx, in)
		}), jobHasty)
		assert.Empty(t, jobFinish(t, jobs, 1), refusal)
	}
}

func TestJobsLeaveAWorkerThatKeepsRefusingThem(t *testing.T) {
	t.Parallel()
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{AckWait: 100 * time.Millisecond, Attempts: 100})
	jobSubmit(t, jobs, 5)
	var calls atomic.Int64
	jobWork(t, jobs, stageFunc[int, int](func(context.Context, []int) ([]int, error) {
		calls.Add(1)
		return nil, batching.ErrTooLate
	}), jobHasty)
	eventually(t, func() bool { return calls.Load() > 0 })
	jobWork(t, jobs, jobDoubler, jobHasty)
	assert.Empty(t, jobFinish(t, jobs, 5))
}

func TestJobsLoseNoAttemptToAWorkerThatStops(t *testing.T) {
	t.Parallel()
	// With this AckWait, they come again only if they are handed back.
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{Attempts: 1, AckWait: time.Hour})
	jobSubmit(t, jobs, 1)
	one := batchingnats.WorkOptions{MaxJobs: 1}
	var calls atomic.Int64
	first := jobWork(t, jobs, stageFunc[int, int](func(ctx context.Context, _ []int) ([]int, error) {
		if calls.Add(1) == 2 { // its only attempt
			<-ctx.Done()
		}
		return nil, errJobPoisoned
	}), one)
	eventually(t, func() bool { return calls.Load() == 2 })
	require.NoError(t, first.stop())

	for range 3 {
		var items atomic.Int64
		worker := jobWork(t, jobs, stageFunc[int, int](jobHeldUp(nil, &items)), one)
		eventually(t, func() bool { return items.Load() > 0 })
		require.NoError(t, worker.stop())

		closed := soloBatcher(t, batching.QueueOptions{}, jobDouble)
		require.NoError(t, closed.Close())
		assert.ErrorIs(t, jobWork(t, jobs, closed, one).wait(), batching.ErrClosed)

		items.Store(0)
		aborted := soloBatcher(t, batching.QueueOptions{}, jobHeldUp(nil, &items))
		worker = jobWork(t, jobs, aborted, one)
		eventually(t, func() bool { return items.Load() > 0 })
		ended, cancel := context.WithCancel(t.Context())
		cancel()
		require.Error(t, aborted.Shutdown(ended))
		assert.ErrorIs(t, worker.wait(), batching.ErrAborted)
	}
	jobWork(t, jobs, jobDoubler, one)
	assert.Empty(t, jobFinish(t, jobs, 1))
}

func TestJobsStillShareBatchesAfterARollingDeployment(t *testing.T) {
	t.Parallel()
	const n = 8
	js := jobJetStream(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{AckWait: time.Hour})
	jobSubmit(t, jobs, n)
	for range 4 {
		var items atomic.Int64
		worker := jobWork(t, jobs, soloBatcher(t, batching.QueueOptions{MaxBatchSize: n, BatchTimeout: time.Hour}, jobHeldUp(nil, &items)), jobHasty)
		eventually(t, func() bool { return items.Load() == n })
		require.NoError(t, worker.stop())
	}
	jobWork(t, jobs, jobDoubler, jobHasty)
	assert.Empty(t, jobFinish(t, jobs, n))
	assert.Zero(t, jobStreamOf(t, js, "attempts").CachedInfo().State.Msgs)
}

func TestJobsEndTheirWorkerOnGoexit(t *testing.T) {
	t.Parallel()
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{AckWait: time.Hour})
	jobSubmit(t, jobs, 1)
	assert.ErrorContains(t, jobs.Work(jobContext(t), stageFunc[int, int](func(context.Context, []int) ([]int, error) {
		runtime.Goexit()
		return nil, nil
	}), batchingnats.WorkOptions{MaxJobs: 1}), "Goexit")
	jobWork(t, jobs, jobDoubler, jobHasty)
	assert.Empty(t, jobFinish(t, jobs, 1))
}

func TestJobsWorkerWithoutRoomNoticesAClosedConnection(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, 1)
	var items atomic.Int64
	worker := jobWork(t, jobs, stageFunc[int, int](jobHeldUp(nil, &items)), batchingnats.WorkOptions{MaxJobs: 1})
	eventually(t, func() bool { return items.Load() > 0 })
	js.Conn().Close()
	assert.ErrorIs(t, worker.wait(), nats.ErrConnectionClosed)
}

// Such a queue has a large capacity, and refuses nearly all of it as too late.
func TestJobsArePulledAFewBatchesAheadOfALatencyTarget(t *testing.T) {
	t.Parallel()
	const n, onePull = 3000, 256
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, n)
	gate, items := make(chan struct{}), new(atomic.Int64)
	b := soloBatcher(t, batching.QueueOptions{LatencyTarget: time.Minute}, jobHeldUp(gate, items))
	jobWork(t, jobs, b, batchingnats.WorkOptions{})
	eventually(t, func() bool { return items.Load() > 0 })
	time.Sleep(100 * time.Millisecond) // in which it could pull more
	assert.LessOrEqual(t, jobProgress(t, jobs).Running, int64(2*onePull))
	close(gate)
	assert.Empty(t, jobFinish(t, jobs, n))
}

func TestJobsThroughAClientEndWithItAndNotWithItsServers(t *testing.T) {
	t.Parallel()
	ns := jobServer(t, server.Options{})
	jobs := jobOpen(t, jobConnect(t, ns), jobModel, batchingnats.JobOptions{Attempts: 1})
	jobSubmit(t, jobs, 5)
	var items atomic.Int64
	doomed := serve(t, ns, jobModel, stageFunc[int, int](jobHeldUp(nil, &items)), batchingnats.ServerOptions{})
	client := connect(t, ns, jobModel, batchingnats.ClientOptions{})
	worker := jobWork(t, jobs, client, jobHasty)
	eventually(t, func() bool { return items.Load() > 0 })
	serve(t, ns, jobModel, jobDoubler, batchingnats.ServerOptions{})
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	require.Error(t, doomed.Shutdown(ended))
	worker.awaitJobs(t, jobs)
	assert.Empty(t, jobFinish(t, jobs, 5))

	require.NoError(t, client.Close())
	jobSubmit(t, jobs, 6)
	assert.ErrorIs(t, worker.wait(), batching.ErrClosed)

	nc := natstest.Connect(t, ns)
	client, err := jobModel.NewClient(nc, batchingnats.ClientOptions{})
	require.NoError(t, err)
	nc.Close()
	jobSubmit(t, jobs, 7)
	assert.ErrorIs(t, jobWork(t, jobs, client, jobHasty).wait(), nats.ErrConnectionClosed)
	assert.NoError(t, client.Close())
}

// A lastMoment is a connection that calls a function, once it is given one, before it
// passes on the end of a subscription.
type lastMoment struct {
	valve
	call atomic.Pointer[func()]
}

func (c *lastMoment) Dial(network, address string) (net.Conn, error) {
	_, err := c.valve.Dial(network, address)
	return c, err
}

func (c *lastMoment) Write(p []byte) (int, error) {
	if bytes.Contains(p, []byte("UNSUB")) {
		if f := c.call.Swap(nil); f != nil {
			(*f)()
		}
	}
	return c.valve.Write(p)
}

func TestJobsOnTheirWayToAWorkerThatStopsAreHandedBack(t *testing.T) {
	t.Parallel()
	handedBack := func() bool {
		ns, conn := jobServer(t, server.Options{}), new(lastMoment)
		js := jobConnect(t, ns)
		jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
		answers, err := js.Conn().SubscribeSync("$JS.ACK.>")
		require.NoError(t, err)
		theirs, err := jetstream.New(natstest.Connect(t, ns, nats.SetCustomDialer(conn), nats.NoReconnect()))
		require.NoError(t, err)
		worker := jobWork(t, jobOpen(t, theirs, jobModel, batchingnats.JobOptions{}), jobDoubler, batchingnats.WorkOptions{})
		eventually(t, func() bool {
			consumer, err := jobStreamOf(t, js, "jobs").Consumer(t.Context(), "workers")
			return err == nil && consumer.CachedInfo().NumWaiting > 0
		})
		conn.call.Store(new(func() {
			_ = jobs.Submit(t.Context(), "0", 0)
			time.Sleep(10 * time.Millisecond) // in which it is delivered
		}))
		require.NoError(t, worker.stop())
		answer, err := answers.NextMsg(time.Second)
		return err == nil && string(answer.Data) == "-NAK"
	}
	for range 10 { // on a busy machine, the job can miss that moment
		if handedBack() {
			return
		}
	}
	t.Error("the job stays with the worker until AckWait")
}
