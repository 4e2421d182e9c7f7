package batchingnats_test

import (
	"bytes"
	"context"
	"math"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	batchingnats "github.com/batching/batching/contrib/nats"
)

// jobCounter doubles, and counts its items.
func jobCounter(items *atomic.Int64) stageFunc[int, int] {
	return func(ctx context.Context, in []int) ([]int, error) {
		items.Add(int64(len(in)))
		return jobDouble(ctx, in)
	}
}

func TestJobsRunARepeatedIDOnce(t *testing.T) {
	t.Parallel()
	const n = 600
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, n)
	jobSubmit(t, jobs, n)
	require.NoError(t, jobs.Submit(jobContext(t), "7", -1))
	assert.Equal(t, batchingnats.JobProgress{Waiting: n}, jobProgress(t, jobs))

	var items atomic.Int64
	jobWork(t, jobs, jobCounter(&items), batchingnats.WorkOptions{})
	assert.Empty(t, jobFinish(t, jobs, n))
	require.NoError(t, jobs.Submit(jobContext(t), "7", -1))
	jobSubmit(t, jobs, n+5)
	assert.Empty(t, jobFinish(t, jobs, n+5))
	assert.EqualValues(t, n+5, items.Load())
}

func TestJobsRunAnIDAgainAfterItsResultHasExpired(t *testing.T) {
	t.Parallel()
	jobs := jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{KeepResults: 100 * time.Millisecond})
	var items atomic.Int64
	jobWork(t, jobs, jobCounter(&items), batchingnats.WorkOptions{})
	for range 2 {
		jobSubmit(t, jobs, 1)
		eventually(t, func() bool { return jobProgress(t, jobs) == batchingnats.JobProgress{} })
	}
	assert.EqualValues(t, 2, items.Load())
	for result, err := range jobs.Results(jobContext(t)) {
		t.Errorf("an expired result was read: %v, %v", result, err)
	}
}

func TestJobsSubmitAllStopsAtABadInput(t *testing.T) {
	t.Parallel()
	jobs := jobOpen(t, jobJetStream(t), batchingnats.Model[float64, int]{Name: "m"}, batchingnats.JobOptions{})
	n, err := jobs.SubmitAll(jobContext(t), func(yield func(string, float64) bool) {
		assert.False(t, yield("a", 1) && yield("b", 2) && yield("c", math.NaN()))
	})
	assert.Equal(t, 2, n)
	assert.ErrorIs(t, err, batchingnats.ErrCodec)
	assert.ErrorContains(t, err, `job "c"`)
	assert.EqualValues(t, 2, jobProgress(t, jobs).Waiting)
}

func TestJobsSubmitAllSendsEachJobAsItComes(t *testing.T) {
	t.Parallel()
	ctx, jobs := jobContext(t), jobOpen(t, jobJetStream(t), jobModel, batchingnats.JobOptions{})
	jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
	_, err := jobs.SubmitAll(ctx, func(yield func(string, int) bool) {
		for id, in := range jobNumbers(3) {
			require.True(t, yield(id, in))
			_, err := jobs.Result(ctx, id)
			require.NoError(t, err)
		}
	})
	require.NoError(t, err)
}

func TestJobsSubmittersWaitForRoom(t *testing.T) {
	t.Parallel()
	const n, room = 100, 10
	jobs := jobOpen(t, jobJetStream(t), jobBytesModel, batchingnats.JobOptions{MaxQueued: room})
	var taken atomic.Int64
	submitted := make(chan error, 1)
	go func() {
		_, err := jobs.SubmitAll(jobContext(t), func(yield func(string, []byte) bool) {
			buffer := []byte{0} // used again, as by a bufio.Scanner
			for ; buffer[0] < n && yield(strconv.Itoa(int(buffer[0])), buffer); buffer[0]++ {
				taken.Add(1)
			}
		})
		submitted <- err
	}()
	eventually(t, func() bool { return jobProgress(t, jobs).Waiting == room })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	assert.ErrorIs(t, jobs.Submit(ctx, "late", nil), context.DeadlineExceeded)
	assert.NoError(t, jobs.Submit(jobContext(t), "0", nil), "a repeated id needs no room")
	assert.LessOrEqual(t, taken.Load(), int64(2*room))

	jobWork(t, jobs, jobEcho, batchingnats.WorkOptions{})
	require.NoError(t, <-submitted)
	for i := range n {
		out, err := jobs.Result(jobContext(t), strconv.Itoa(i))
		require.NoError(t, err)
		assert.Equal(t, []byte{byte(i)}, out)
	}
}

func TestJobsSubmitReportsFullStorage(t *testing.T) {
	t.Parallel()
	js := jobConnect(t, jobServer(t, server.Options{JetStreamMaxMemory: 1 << 20, JetStreamMaxStore: 1 << 20}))
	jobs := jobOpen(t, js, jobBytesModel, batchingnats.JobOptions{})
	n, err := jobs.SubmitAll(jobContext(t), func(yield func(string, []byte) bool) {
		for id := range jobNumbers(100) {
			if !yield(id, make([]byte, 100<<10)) {
				return
			}
		}
	})
	var refusal *jetstream.APIError
	assert.ErrorAs(t, err, &refusal)
	assert.EqualValues(t, n, jobProgress(t, jobs).Waiting)
}

func TestJobsCarryEmptyAndLargestBodies(t *testing.T) {
	t.Parallel()
	const n = 10 // more than one pull or read can hold
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobBytesModel, batchingnats.JobOptions{})
	largest := bytes.Repeat([]byte{7}, int(js.Conn().MaxPayload())-512)
	assert.ErrorIs(t, jobs.Submit(ctx, "over", append(slices.Clip(largest), 7)), batchingnats.ErrRequestTooLarge)

	var items atomic.Int64
	for range 2 {
		require.NoError(t, jobs.Submit(ctx, "empty", nil))
		for i := range n {
			require.NoError(t, jobs.Submit(ctx, strconv.Itoa(i), largest))
		}
		worker := jobWork(t, jobs, stageFunc[[]byte, []byte](func(_ context.Context, in [][]byte) ([][]byte, error) {
			items.Add(int64(len(in)))
			return in, nil
		}), batchingnats.WorkOptions{})
		require.NoError(t, jobs.Wait(ctx))
		require.NoError(t, worker.stop())
		largest = largest[:1] // so that one pull finds all the results
	}
	assert.EqualValues(t, n+1, items.Load())
	size := 0
	for result, err := range jobs.Results(ctx) {
		require.NoError(t, err)
		size += len(result.Value)
	}
	assert.Equal(t, n*(int(js.Conn().MaxPayload())-512), size)
	out, err := jobs.Result(ctx, "empty")
	require.NoError(t, err)
	assert.Empty(t, out)
}
