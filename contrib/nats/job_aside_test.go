package batchingnats_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/pipeline"
)

var errJobPoisoned = errors.New("poisoned")

// jobPoisoned fails whole calls that hold one of the given inputs.
func jobPoisoned(poison ...int) stageFunc[int, int] {
	return func(ctx context.Context, in []int) ([]int, error) {
		if slices.ContainsFunc(in, func(n int) bool { return slices.Contains(poison, n) }) {
			return nil, errJobPoisoned
		}
		return jobDouble(ctx, in)
	}
}

func TestJobsSetAsideOnlyThePoisoned(t *testing.T) {
	t.Parallel()
	const n = 500
	poison := []int{0, 1, 77, 78, 300, 499}
	for _, attempts := range []int{1, 3} {
		m := jobModel
		m.Errors = []error{errJobPoisoned}
		jobs := jobOpen(t, jobJetStream(t), m, batchingnats.JobOptions{Attempts: attempts})
		jobSubmit(t, jobs, n)
		var alone atomic.Int64
		for range 2 {
			// The timeout lets the calls of a worker meet in batches wherever they can.
			opts := batching.QueueOptions{MaxBatchSize: 32, BatchTimeout: time.Millisecond}
			jobWork(t, jobs, soloBatcher(t, opts, func(ctx context.Context, in []int) ([]int, error) {
				if slices.Equal(in, []int{300}) {
					alone.Add(1)
				}
				return jobPoisoned(poison...)(ctx, in)
			}), jobHasty)
		}
		aside := jobFinish(t, jobs, n)
		require.Equal(t, poison, slices.Sorted(maps.Keys(aside)))
		assert.Equal(t, batchingnats.FailedJob[int]{ID: "300", Input: 300, Attempts: attempts, Err: errJobPoisoned}, aside[300])
		assert.GreaterOrEqual(t, alone.Load(), int64(attempts))

		_, err := jobs.Result(jobContext(t), "77")
		assert.ErrorIs(t, err, batchingnats.ErrSetAside)
		assert.ErrorIs(t, err, errJobPoisoned)
	}
}

func TestJobsSucceedOnTheirLastAttempt(t *testing.T) {
	t.Parallel()
	const delay = 20 * time.Millisecond
	js := jobJetStream(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, 1)
	var calls []time.Time
	worker := jobWork(t, jobs, stageFunc[int, int](func(ctx context.Context, in []int) ([]int, error) {
		if calls = append(calls, time.Now()); len(calls) < 4 { // the first is no attempt
			return nil, errJobPoisoned
		}
		return jobDouble(ctx, in)
	}), batchingnats.WorkOptions{RetryDelay: delay})
	assert.Empty(t, jobFinish(t, jobs, 1))
	require.NoError(t, worker.stop())
	require.Len(t, calls, 4)
	assert.Greater(t, calls[3].Sub(calls[1]), 2*delay)
	assert.Zero(t, jobStreamOf(t, js, "attempts").CachedInfo().State.Msgs)
}

func TestJobsKeepTheStacksOfPanicsInTheLog(t *testing.T) {
	t.Parallel()
	js, log := jobJetStream(t), new(logbook)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{Attempts: 1, Logger: slog.New(slog.NewTextHandler(log, nil))})
	jobSubmit(t, jobs, 8)
	jobWork(t, jobs, stageFunc[int, int](func(ctx context.Context, in []int) ([]int, error) {
		if slices.Contains(in, 5) {
			panic("five\r\nis bad")
		}
		return jobDouble(ctx, in)
	}), jobHasty)
	aside := jobFinish(t, jobs, 8)
	require.Len(t, aside, 1)
	var p *batching.PanicError
	require.ErrorAs(t, aside[5].Err, &p)
	assert.Equal(t, &batching.PanicError{Value: "five\r\nis bad"}, p)
	assert.Contains(t, log.String(), "job_aside_test.go")
	assert.Contains(t, log.String(), `job set aside" model=doubler id=5`)

	stored, err := jobStreamOf(t, js, "aside").GetLastMsgForSubject(jobContext(t), "batching.v1.aside.doubler.5")
	require.NoError(t, err)
	assert.NotContains(t, fmt.Sprint(stored.Header), ".go")
}

func TestJobsFailAloneInTheCodecs(t *testing.T) {
	t.Parallel()
	js, ctx := jobConnect(t, jobServer(t, server.Options{MaxPayload: 2048})), jobContext(t)
	m := jobModel
	m.Outputs.Decode = func(b []byte) (n int, err error) { _, err = fmt.Sscan(string(b), &n); return n, err }
	m.Outputs.Encode = func(n int) ([]byte, error) {
		switch n / 2 {
		case 2:
			return nil, errors.New("no")
		case 3:
			panic("no")
		case 4:
			return make([]byte, 2000), nil
		}
		return fmt.Append(nil, n), nil
	}
	jobs := jobOpen(t, js, m, batchingnats.JobOptions{})
	for token, body := range map[string][]byte{"0": []byte("zero"), "1": make([]byte, 2048)} { // as another client may
		_, err := js.Publish(ctx, "batching.v1.jobs.doubler."+token, body)
		require.NoError(t, err)
	}
	jobSubmit(t, jobs, 300)
	var items atomic.Int64
	jobWork(t, jobs, jobCounter(&items), batchingnats.WorkOptions{})
	aside := jobFinish(t, jobs, 300)
	assert.Len(t, aside, 5)
	assert.ErrorContains(t, aside[0].Err, "decoding the input")
	assert.ErrorContains(t, aside[1].Err, "no room")
	assert.ErrorIs(t, aside[2].Err, batchingnats.ErrCodec)
	assert.ErrorIs(t, aside[3].Err, batchingnats.ErrCodec)
	assert.ErrorIs(t, aside[4].Err, batchingnats.ErrReplyTooLarge)
	assert.EqualValues(t, 298, items.Load())
}

func TestJobsShortenAFailureToFitBesideTheInput(t *testing.T) {
	t.Parallel()
	js, ctx := jobConnect(t, jobServer(t, server.Options{MaxPayload: 2048})), jobContext(t)
	m := jobBytesModel
	m.Errors = []error{errJobPoisoned}
	jobs := jobOpen(t, js, m, batchingnats.JobOptions{Attempts: 2})
	require.NoError(t, jobs.Submit(ctx, "a", make([]byte, 2048-512)))
	jobWork(t, jobs, stageFunc[[]byte, []byte](func(context.Context, [][]byte) ([][]byte, error) {
		return nil, fmt.Errorf("%w: %s", errJobPoisoned, strings.Repeat("<é", 5000))
	}), jobHasty)
	_, err := jobs.Result(ctx, "a")
	assert.ErrorIs(t, err, errJobPoisoned)
	assert.ErrorContains(t, err, "poisoned: <é<é")
}

func TestJobsThatWereSetAsideRunAgain(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{Attempts: 2})
	jobSubmit(t, jobs, 6)
	require.NoError(t, jobs.Submit(ctx, "6", -1))
	broken := jobWork(t, jobs, jobPoisoned(-1, 2, 3), jobHasty)
	require.Len(t, jobFinish(t, jobs, 7), 3)

	for job, err := range jobs.SetAside(ctx) { // ends, although they fail again meanwhile
		require.NoError(t, err)
		ok, err := jobs.Resubmit(ctx, job.ID)
		require.NoError(t, err)
		assert.True(t, ok)
		require.NoError(t, jobs.Wait(ctx))
	}
	assert.Equal(t, 2, jobFinish(t, jobs, 7)[3].Attempts)
	require.NoError(t, broken.stop())

	for id, want := range map[string]bool{"2": true, "3": true, "4": false, "unknown": false} {
		ok, err := jobs.Resubmit(ctx, id)
		require.NoError(t, err)
		assert.Equal(t, want, ok, id)
	}
	require.NoError(t, jobs.Submit(ctx, "6", 6))
	waiting, cancel := context.WithTimeout(ctx, 30*time.Millisecond)
	defer cancel()
	_, err := jobs.Result(waiting, "6")
	assert.ErrorIs(t, err, context.DeadlineExceeded, "the old failure is not the new job's")
	jobWork(t, jobs, jobDoubler, jobHasty)
	assert.Empty(t, jobFinish(t, jobs, 7))
}

// The queue and the stream of jobs set aside both have the job if its worker died between
// the two.
func TestJobsSetAsideButNotAcknowledged(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, 2)
	for _, id := range []string{"0", "1"} {
		queued, err := jobStreamOf(t, js, "jobs").GetLastMsgForSubject(ctx, "batching.v1.jobs.doubler."+id)
		require.NoError(t, err)
		_, err = js.PublishMsg(ctx, &nats.Msg{Subject: "batching.v1.aside.doubler." + id, Data: queued.Data, Header: nats.Header{
			"Batching-Job": {fmt.Sprintf("%d.%d", queued.Sequence, queued.Time.UnixNano())},
		}})
		require.NoError(t, err)
	}
	ok, err := jobs.Resubmit(ctx, "1")
	require.NoError(t, err)
	require.True(t, ok)
	assert.EqualValues(t, 3, jobStreamOf(t, js, "jobs").CachedInfo().State.LastSeq, "it is a new submission")
	jobWork(t, jobs, jobDoubler, jobHasty)
	assert.Equal(t, []int{0}, slices.Collect(maps.Keys(jobFinish(t, jobs, 2))))
}

func TestJobsWhoseOwnErrorWrapsARefusalAreSetAside(t *testing.T) {
	t.Parallel()
	wrapped := map[int]error{1: batching.ErrClosed, 2: batching.ErrAborted, 3: batching.ErrQueueFull, 4: batching.ErrTooLate}
	b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: 8}, func(ctx context.Context, in []int) ([]int, error) {
		for _, n := range in {
			if wrapped[n] != nil {
				return nil, fmt.Errorf("looking up %d: %w", n, wrapped[n])
			}
		}
		return jobDouble(ctx, in)
	})
	in := pipeline.Input[int]()
	graph, err := pipeline.Build(in, pipeline.Via(in, b), pipeline.Options{})
	require.NoError(t, err)

	js := jobJetStream(t)
	for name, stage := range map[string]pipeline.Stage[int, int]{"batcher": b, "graph": graph, "client": remote(t, jobModel, b)} {
		jobs := jobOpen(t, js, batchingnats.Model[int, int]{Name: name}, batchingnats.JobOptions{})
		jobSubmit(t, jobs, 20)
		worker := jobWork(t, jobs, stage, jobHasty)
		worker.awaitJobs(t, jobs)
		aside := jobFinish(t, jobs, 20)
		assert.Len(t, aside, len(wrapped), name)
		for n, want := range wrapped {
			assert.ErrorIs(t, aside[n].Err, want, name)
		}
		assert.NoError(t, worker.stop())
	}
}

func TestJobsAreNotUsedUpByAModelThatIsDown(t *testing.T) {
	const n = 1000
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{Attempts: 1})
	jobSubmit(t, jobs, n)
	down := stageFunc[int, int](func(context.Context, []int) ([]int, error) { return nil, errors.New("the GPU is gone") })
	worker := jobWork(t, jobs, down, batchingnats.WorkOptions{RetryDelay: time.Hour})
	eventually(t, func() bool { return jobProgress(t, jobs).SetAside >= 16 })
	time.Sleep(200 * time.Millisecond) // in which it must set no more aside
	require.NoError(t, worker.stop())

	jobWork(t, jobs, jobDoubler, jobHasty)
	assert.Len(t, jobFinish(t, jobs, n), 16)
}
