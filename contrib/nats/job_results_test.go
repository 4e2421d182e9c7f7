package batchingnats_test

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	batchingnats "github.com/batching/batching/contrib/nats"
)

func TestJobsResultWaitsForAJobNotYetSubmitted(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	before, got := js.Conn().Stats().OutMsgs, make(chan int)
	go func() {
		out, err := jobs.Result(ctx, "a")
		assert.NoError(t, err)
		got <- out
	}()
	eventually(t, func() bool { return js.Conn().Stats().OutMsgs > before+2 }) // it has looked in vain
	jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
	require.NoError(t, jobs.Submit(ctx, "a", 21))
	assert.Equal(t, 42, <-got)
}

func TestJobsResultsAreThoseAtTheStart(t *testing.T) {
	t.Parallel()
	const n = 3200 // so that a read ahead meets a gap
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, n)
	jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
	require.NoError(t, jobs.Wait(ctx))
	for _, sequence := range []uint64{1, 1500, n} {
		require.NoError(t, jobStreamOf(t, js, "results").DeleteMsg(ctx, sequence))
	}
	for _, more := range []bool{false, true} {
		count := 0
		for _, err := range jobs.Results(ctx) {
			require.NoError(t, err)
			if count++; count == 1 && more {
				require.NoError(t, jobs.Submit(ctx, "later", 1))
				require.NoError(t, jobs.Wait(ctx))
			}
		}
		assert.Equal(t, n-3, count)
	}

	for _, err := range jobs.Results(ctx) {
		require.NoError(t, err)
		break
	}
	cancelled, cancel := context.WithCancel(ctx)
	defer cancel()
	var errs []error
	for _, err := range jobs.Results(cancelled) {
		errs = append(errs, err)
		cancel()
	}
	require.Len(t, errs, 2)
	assert.ErrorIs(t, errs[1], context.Canceled)
}

func TestJobsResultsGoOnAfterOneThatDoesNotDecode(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	for i, body := range []string{"0", "two", "4"} {
		_, err := js.Publish(ctx, "batching.v1.results.doubler."+strconv.Itoa(i), []byte(body))
		require.NoError(t, err)
	}
	errs := map[string]error{}
	for result, err := range jobs.Results(ctx) {
		errs[result.ID] = err
	}
	assert.Len(t, errs, 3)
	assert.ErrorIs(t, errs["1"], batchingnats.ErrCodec)
	assert.NoError(t, errs["2"])
	_, err := jobs.Result(ctx, "1")
	assert.ErrorIs(t, err, batchingnats.ErrCodec)
}
