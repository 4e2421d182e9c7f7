package batchingnats_test

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
)

func TestJobsRefuseBadArguments(t *testing.T) {
	t.Parallel()
	ctx, js := jobContext(t), jobJetStream(t)
	for field, opts := range map[string]batchingnats.JobOptions{
		"Replicas": {Replicas: 6}, "MaxQueued": {MaxQueued: -1}, "KeepResults": {KeepResults: time.Millisecond},
		"Attempts": {Attempts: -1}, "AckWait": {AckWait: -time.Second},
	} {
		_, err := jobModel.OpenJobs(ctx, js, opts)
		assert.ErrorContains(t, err, "JobOptions."+field)
	}
	_, err := batchingnats.Model[int, int]{}.OpenJobs(ctx, js, batchingnats.JobOptions{})
	assert.ErrorContains(t, err, "Model.Name")
	_, err = jobModel.OpenJobs(ctx, nil, batchingnats.JobOptions{})
	assert.ErrorContains(t, err, "nil")

	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	for field, opts := range map[string]batchingnats.WorkOptions{
		"MaxJobs": {MaxJobs: -1}, "MaxBytes": {MaxBytes: -1}, "RetryDelay": {RetryDelay: -1},
	} {
		assert.ErrorContains(t, jobs.Work(ctx, jobDoubler, opts), "WorkOptions."+field)
	}
	assert.ErrorContains(t, jobs.Work(ctx, nil, batchingnats.WorkOptions{}), "nil")
	for _, id := range []string{"", strings.Repeat("x", 257)} {
		assert.ErrorContains(t, jobs.Submit(ctx, id, 1), "want 1 to 256")
		_, err = jobs.Result(ctx, id)
		assert.ErrorContains(t, err, "want 1 to 256")
		_, err = jobs.Resubmit(ctx, id)
		assert.ErrorContains(t, err, "want 1 to 256")
	}
}

func TestJobsNeedJetStream(t *testing.T) {
	t.Parallel()
	_, err := jobModel.OpenJobs(jobContext(t), jobConnect(t, natstest.Start(t, server.Options{})), batchingnats.JobOptions{})
	require.Error(t, err)
	assert.NotErrorIs(t, err, context.DeadlineExceeded)
}

func TestJobsKeepTheOptionsOfTheFirstOpener(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	first := batchingnats.JobOptions{Replicas: 1, MaxQueued: 9, KeepResults: time.Hour, Attempts: 5, AckWait: time.Minute}
	jobOpen(t, js, jobModel, first)
	for field, opts := range map[string]batchingnats.JobOptions{
		"Replicas": {Replicas: 3}, "MaxQueued": {MaxQueued: 8}, "KeepResults": {KeepResults: time.Second},
		"Attempts": {Attempts: 3}, "AckWait": {AckWait: time.Second},
	} {
		_, err := jobModel.OpenJobs(jobContext(t), js, opts)
		assert.ErrorIs(t, err, batchingnats.ErrJobsDiffer)
		assert.ErrorContains(t, err, field)
	}

	// What is missing comes back as it was, also for an opener who does not know how.
	require.NoError(t, js.DeleteStream(jobContext(t), jobStreamOf(t, js, "results").CachedInfo().Config.Name))
	require.NoError(t, jobStreamOf(t, js, "jobs").DeleteConsumer(jobContext(t), "workers"))
	jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobOpen(t, js, jobModel, first)
}

func TestJobsHaveOneWinnerAmongRacingOpeners(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	winners := make(chan batchingnats.JobOptions, 8)
	var openers sync.WaitGroup
	for i := 1; i <= cap(winners); i++ {
		openers.Go(func() {
			opts := batchingnats.JobOptions{Attempts: i, AckWait: time.Duration(i) * time.Second, KeepResults: time.Duration(i) * time.Hour}
			if _, err := jobModel.OpenJobs(ctx, js, opts); err == nil {
				winners <- opts
			} else {
				assert.ErrorIs(t, err, batchingnats.ErrJobsDiffer)
			}
		})
	}
	openers.Wait()
	require.Len(t, winners, 1)
	jobOpen(t, js, jobModel, <-winners)
}

func TestJobsRefuseStreamsThatCouldLoseThem(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	queue := jobStreamOf(t, js, "jobs")
	refused := func(why string) {
		_, err := jobModel.OpenJobs(ctx, js, batchingnats.JobOptions{})
		assert.ErrorIs(t, err, batchingnats.ErrJobsDiffer)
		assert.ErrorContains(t, err, why)
	}
	for why, change := range map[string]func(*jetstream.StreamConfig){
		"maximum age":    func(c *jetstream.StreamConfig) { c.MaxAge = time.Hour },
		"discard policy": func(c *jetstream.StreamConfig) { c.Discard, c.DiscardNewPerSubject = jetstream.DiscardOld, false },
		"subjects":       func(c *jetstream.StreamConfig) { c.Subjects = []string{"other"} },
		"metadata":       func(c *jetstream.StreamConfig) { c.Metadata = nil },
	} {
		config := queue.CachedInfo().Config
		change(&config)
		_, err := js.UpdateStream(ctx, config)
		require.NoError(t, err)
		refused(why)
	}
	_, err := js.UpdateStream(ctx, queue.CachedInfo().Config)
	require.NoError(t, err)
	_, err = queue.UpdateConsumer(ctx, jetstream.ConsumerConfig{Durable: "workers", MaxDeliver: 3, MaxWaiting: 1 << 16})
	require.NoError(t, err)
	refused("deliveries")
}

func TestJobsKeepNamesAndIDsAsText(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	long := strings.Repeat("*", 255)
	ids := []string{"a", "A", "*", ">", "a.b", "a_2Eb", "a b", "%41", "+", "\r\nNats-Rollup: all", "\xff\x00", "é", long + ">"}
	models := []batchingnats.Model[int, int]{
		{Name: "m"}, {Name: "M"}, {Name: "*"}, {Name: "../>"}, {Name: long + "a"},
		{Name: long + "b", Prefix: strings.Repeat("p", 256)}, {Name: "m", Prefix: "a.b"}, {Name: "m", Prefix: "a_b"},
	}
	for i, m := range models {
		jobs := jobOpen(t, js, m, batchingnats.JobOptions{})
		jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
		want, got := map[string]int{}, map[string]int{}
		for k, id := range ids {
			require.NoError(t, jobs.Submit(ctx, id, 100*i+k))
			want[id] = 2 * (100*i + k)
		}
		for id, value := range want {
			out, err := jobs.Result(ctx, id)
			require.NoError(t, err)
			assert.Equal(t, value, out)
		}
		for result, err := range jobs.Results(ctx) {
			require.NoError(t, err)
			got[result.ID] = result.Value
		}
		assert.Equal(t, want, got)
	}
	folded := map[string]bool{}
	for name := range js.StreamNames(ctx).Name() {
		folded[strings.ToLower(name)] = true
	}
	assert.Len(t, folded, 4*len(models))
}

// This test knows only what docs/jobs.md says.
func TestJobsAreStoredAsDocumented(t *testing.T) {
	t.Parallel()
	js, ctx := jobJetStream(t), jobContext(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{Attempts: 2})
	streams := map[string]jetstream.Stream{}
	for _, kind := range []string{"jobs", "results", "attempts", "aside"} {
		sum := sha256.Sum256([]byte("batching.v1." + kind + ".doubler"))
		stream, err := js.Stream(ctx, fmt.Sprintf("batching_v1_%s_doubler_%x", kind, sum[:16]))
		require.NoError(t, err)
		streams[kind] = stream
	}
	metadata := maps.Clone(streams["jobs"].CachedInfo().Config.Metadata)
	maps.DeleteFunc(metadata, func(key, _ string) bool { return strings.HasPrefix(key, "_nats") })
	assert.Equal(t, map[string]string{"batching.attempts": "2", "batching.ack_wait": "30000000000", "batching.keep_results": "0"}, metadata)

	for token, body := range map[string]string{"a_2F1": "21", "bad": "-1"} {
		_, err := js.Publish(ctx, "batching.v1.jobs.doubler."+token, []byte(body), jetstream.WithExpectLastSequencePerSubject(0))
		require.NoError(t, err)
	}
	queued, err := streams["jobs"].GetLastMsgForSubject(ctx, "batching.v1.jobs.doubler.bad")
	require.NoError(t, err)
	jobWork(t, jobs, jobPoisoned(-1), jobHasty)
	require.NoError(t, jobs.Wait(ctx))

	result, err := streams["results"].GetLastMsgForSubject(ctx, "batching.v1.results.doubler.a_2F1")
	require.NoError(t, err)
	assert.Equal(t, "42", string(result.Data))
	aside, err := streams["aside"].GetLastMsgForSubject(ctx, "batching.v1.aside.doubler.bad")
	require.NoError(t, err)
	assert.Equal(t, "-1", string(aside.Data))
	assert.Equal(t, "2", aside.Header.Get("Batching-Attempts"))
	assert.Equal(t, fmt.Sprintf("%d.%d", queued.Sequence, queued.Time.UnixNano()), aside.Header.Get("Batching-Job"))
	assert.JSONEq(t, `{"message": "poisoned"}`, aside.Header.Get("Batching-Error"))
	assert.Zero(t, jobStreamOf(t, js, "attempts").CachedInfo().State.Msgs)
}

func TestJobsWorkInADomainAndUnderServerLimits(t *testing.T) {
	t.Parallel()
	s := jobServer(t, server.Options{JetStreamDomain: "hub", JetStreamLimits: server.JSLimitOpts{MaxRequestBatch: 7, MaxAckPending: 50}})
	nc := natstest.Connect(t, s, nats.CustomInboxPrefix("mine.inbox"))
	js, err := jetstream.NewWithDomain(nc, "hub")
	require.NoError(t, err)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	jobSubmit(t, jobs, 100)
	jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
	assert.Empty(t, jobFinish(t, jobs, 100))

	js, err = jetstream.NewWithAPIPrefix(nc, "$JS.hub.API")
	require.NoError(t, err)
	assert.Empty(t, jobFinish(t, jobOpen(t, js, jobModel, batchingnats.JobOptions{}), 100))
}

// jobCalls returns the errors of all the calls that need NATS, made at once.
func jobCalls(ctx context.Context, jobs *batchingnats.Jobs[int, int]) map[string]error {
	var mu sync.Mutex
	var calls sync.WaitGroup
	errs := map[string]error{}
	for name, call := range map[string]func() error{
		"Submit":    func() error { return jobs.Submit(ctx, "1", 1) },
		"SubmitAll": func() error { _, err := jobs.SubmitAll(ctx, jobNumbers(5000)); return err },
		"Work":      func() error { return jobs.Work(ctx, jobDoubler, batchingnats.WorkOptions{}) },
		"Result":    func() error { _, err := jobs.Result(ctx, "1"); return err },
		"Resubmit":  func() error { _, err := jobs.Resubmit(ctx, "1"); return err },
		"Progress":  func() error { _, err := jobs.Progress(ctx); return err },
		"Wait":      func() error { return jobs.Wait(ctx) },
		"Results": func() (err error) {
			for _, err = range jobs.Results(ctx) { //nolint:revive // for the last error
			}
			return err
		},
		"SetAside": func() (err error) {
			for _, err = range jobs.SetAside(ctx) { //nolint:revive // for the last error
			}
			return err
		},
	} {
		calls.Go(func() {
			err := call()
			mu.Lock()
			defer mu.Unlock()
			errs[name] = err
		})
	}
	calls.Wait()
	return errs
}

// jobAwaitPull returns once a worker waits for jobs.
func jobAwaitPull(t *testing.T, js jetstream.JetStream) {
	t.Helper()
	queue := jobStreamOf(t, js, "jobs")
	eventually(t, func() bool {
		consumer, err := queue.Consumer(jobContext(t), "workers")
		require.NoError(t, err)
		return consumer.CachedInfo().NumWaiting > 0
	})
}

func TestJobsReportDeletedStreams(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	worker := jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
	jobAwaitPull(t, js)
	require.NoError(t, jobs.Delete(jobContext(t)))
	require.NoError(t, jobs.Delete(jobContext(t)))
	assert.ErrorIs(t, worker.wait(), jetstream.ErrStreamNotFound)
	for name, err := range jobCalls(jobContext(t), jobs) {
		assert.ErrorIs(t, err, jetstream.ErrStreamNotFound, name)
	}
}

func TestJobsOutliveADeletedConsumer(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	worker := jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
	jobAwaitPull(t, js)
	require.NoError(t, jobStreamOf(t, js, "jobs").DeleteConsumer(jobContext(t), "workers"))
	assert.ErrorIs(t, worker.wait(), jetstream.ErrConsumerNotFound)

	jobSubmit(t, jobs, 10)
	jobWork(t, jobOpen(t, js, jobModel, batchingnats.JobOptions{}), jobDoubler, batchingnats.WorkOptions{})
	assert.Empty(t, jobFinish(t, jobs, 10))
}

func TestJobsReportAClosedConnection(t *testing.T) {
	t.Parallel()
	js := jobJetStream(t)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{})
	worker := jobWork(t, jobs, jobDoubler, batchingnats.WorkOptions{})
	jobAwaitPull(t, js)
	js.Conn().Close()
	assert.ErrorIs(t, worker.wait(), nats.ErrConnectionClosed)
	for name, err := range jobCalls(jobContext(t), jobs) {
		assert.ErrorIs(t, err, nats.ErrConnectionClosed, name)
	}
}

func TestJobsEndWithTheirContextWhileNATSIsAway(t *testing.T) {
	t.Parallel()
	s := jobServer(t, server.Options{})
	jobs := jobOpen(t, jobConnect(t, s), jobModel, batchingnats.JobOptions{})
	s.Shutdown()
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	for name, err := range jobCalls(ctx, jobs) {
		if name == "Work" {
			assert.NoError(t, err)
		} else {
			assert.ErrorIs(t, err, context.DeadlineExceeded, name)
		}
	}
}
