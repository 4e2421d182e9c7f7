package batchingnats_test

import (
	"context"
	"iter"
	"log/slog"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
	"github.com/batching/batching/pipeline"
)

// jobModel doubles numbers.
var jobModel = batchingnats.Model[int, int]{Name: "doubler"}

func jobDouble(_ context.Context, in []int) ([]int, error) {
	out := make([]int, len(in))
	for i, n := range in {
		out[i] = 2 * n
	}
	return out, nil
}

var (
	jobDoubler = stageFunc[int, int](jobDouble)
	jobHasty   = batchingnats.WorkOptions{RetryDelay: time.Millisecond}
)

// jobContext ends only so that a test which hangs says where.
func jobContext(tb testing.TB) context.Context {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), 5*time.Minute)
	tb.Cleanup(cancel)
	return ctx
}

func jobServer(tb testing.TB, opts server.Options) *server.Server {
	tb.Helper()
	if opts.JetStream = true; opts.StoreDir == "" {
		opts.StoreDir = tb.TempDir()
	}
	return natstest.Start(tb, opts)
}

var jobReconnect = []nats.Option{nats.MaxReconnects(-1), nats.ReconnectWait(20 * time.Millisecond), nats.ReconnectJitter(0, 0)}

func jobConnect(tb testing.TB, s *server.Server) jetstream.JetStream {
	tb.Helper()
	js, err := jetstream.New(natstest.Connect(tb, s, jobReconnect...))
	require.NoError(tb, err)
	return js
}

func jobJetStream(tb testing.TB) jetstream.JetStream {
	tb.Helper()
	return jobConnect(tb, jobServer(tb, server.Options{}))
}

func jobOpen[In, Out any](tb testing.TB, js jetstream.JetStream, m batchingnats.Model[In, Out], opts batchingnats.JobOptions) *batchingnats.Jobs[In, Out] {
	tb.Helper()
	if opts.Logger == nil {
		opts.Logger = slog.New(slog.DiscardHandler)
	}
	jobs, err := m.OpenJobs(jobContext(tb), js, opts)
	require.NoError(tb, err)
	return jobs
}

// jobStreamOf finds a stream of jobModel as a client in another language may.
func jobStreamOf(tb testing.TB, js jetstream.JetStream, kind string) jetstream.Stream {
	tb.Helper()
	name, err := js.StreamNameBySubject(jobContext(tb), "batching.v1."+kind+".doubler.*")
	require.NoError(tb, err)
	stream, err := js.Stream(jobContext(tb), name)
	require.NoError(tb, err)
	return stream
}

// A jobRunner is a call of Work, which the end of the test stops.
type jobRunner struct {
	cancel context.CancelFunc
	wait   func() error
}

func (r jobRunner) stop() error {
	r.cancel()
	return r.wait()
}

// awaitJobs is Jobs.Wait, but fails if the worker ends first.
func (r jobRunner) awaitJobs(tb testing.TB, jobs *batchingnats.Jobs[int, int]) {
	tb.Helper()
	ctx, cancel := context.WithCancelCause(jobContext(tb))
	defer cancel(nil)
	go func() { cancel(r.wait()) }()
	if jobs.Wait(ctx) != nil {
		tb.Fatalf("jobs are unfinished: %v", context.Cause(ctx))
	}
}

func jobWork[In, Out any](tb testing.TB, jobs *batchingnats.Jobs[In, Out], stage pipeline.Stage[In, Out], opts batchingnats.WorkOptions) jobRunner {
	tb.Helper()
	ctx, cancel := context.WithCancel(jobContext(tb))
	done := make(chan error, 1)
	go func() { done <- jobs.Work(ctx, stage, opts) }()
	r := jobRunner{cancel, sync.OnceValue(func() error { return <-done })}
	tb.Cleanup(func() { _ = r.stop() })
	return r
}

// jobNumbers yields the numbers below n, each under its decimal id.
func jobNumbers(n int) iter.Seq2[string, int] {
	return func(yield func(string, int) bool) {
		for i := range n {
			if !yield(strconv.Itoa(i), i) {
				return
			}
		}
	}
}

func jobSubmit(tb testing.TB, jobs *batchingnats.Jobs[int, int], n int) {
	tb.Helper()
	stored, err := jobs.SubmitAll(jobContext(tb), jobNumbers(n))
	require.NoError(tb, err)
	require.Equal(tb, n, stored)
}

func jobProgress[In, Out any](tb testing.TB, jobs *batchingnats.Jobs[In, Out]) batchingnats.JobProgress {
	tb.Helper()
	p, err := jobs.Progress(jobContext(tb))
	require.NoError(tb, err)
	return p
}

// jobFinish waits for the jobs of jobNumbers(n), and checks that each has ended in one way:
// with its double, stored once, or among those set aside, which it returns.
func jobFinish(tb testing.TB, jobs *batchingnats.Jobs[int, int], n int) map[int]batchingnats.FailedJob[int] {
	tb.Helper()
	ctx := jobContext(tb)
	require.NoError(tb, jobs.Wait(ctx))
	ended, aside := make([]bool, n), map[int]batchingnats.FailedJob[int]{}
	end := func(id string, err error) int {
		i, bad := strconv.Atoi(id)
		if err != nil || bad != nil || i >= n || ended[i] {
			tb.Fatalf("job %q is unknown, has ended twice or cannot be read: %v", id, err)
		}
		ended[i] = true
		return i
	}
	for result, err := range jobs.Results(ctx) {
		if i := end(result.ID, err); result.Value != 2*i {
			tb.Fatalf("job %d has the result %d", i, result.Value)
		}
	}
	for job, err := range jobs.SetAside(ctx) {
		aside[end(job.ID, err)] = job
	}
	require.Equal(tb, batchingnats.JobProgress{Done: int64(n - len(aside)), SetAside: int64(len(aside))}, jobProgress(tb, jobs))
	return aside
}

var (
	jobBytesModel = batchingnats.Model[[]byte, []byte]{Name: "doubler", Inputs: asBytes, Outputs: asBytes}
	jobEcho       = stageFunc[[]byte, []byte](func(_ context.Context, in [][]byte) ([][]byte, error) { return in, nil })
)
