package batchingnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A jobStore is the four streams of a model. Each has at most one message for an id.
//
// A job leaves the queue only by its acknowledgement, which follows its message in
// results or aside. So whatever dies, and whenever, the job is in one of the three.
type jobStore struct {
	*jobLink
	queue    jobStream // the inputs of unfinished jobs
	results  jobStream
	attempts jobStream // a jobRecord for each unfinished job that has run alone
	aside    jobStream // the inputs of jobs that kept failing, each with its jobRecord

	opts    JobOptions // as stored
	maxPull int        // jobs in one pull, which a server can limit for all its consumers
}

type jobStream struct {
	name   string
	prefix string           // of its subjects, with the last dot
	handle jetstream.Stream // shared, so its Info, which writes to it, is not called
}

func (s *jobStream) token(subject string) string { return strings.TrimPrefix(subject, s.prefix) }

// streams yields each stream with its kind. The queue is last, so that a deletion which
// is cut short leaves the stored options.
func (s *jobStore) streams() iter.Seq2[string, *jobStream] {
	return func(yield func(string, *jobStream) bool) {
		_ = yield(jobKindResults, &s.results) && yield(jobKindAttempts, &s.attempts) &&
			yield(jobKindAside, &s.aside) && yield(jobKindQueue, &s.queue)
	}
}

// open makes the queue first, with all the options in its configuration, and the rest
// from those. So of two openers who race with different options, one wins throughout.
func (s *jobStore) open(ctx context.Context, asked JobOptions) error {
	queue, err := s.bind(ctx, &s.queue, jetstream.StreamConfig{
		Retention:            jetstream.WorkQueuePolicy,
		DiscardNewPerSubject: true,
		MaxMsgs:              int64(asked.MaxQueued),
		Replicas:             asked.Replicas,
		Metadata: map[string]string{
			jobAttemptsKey:    strconv.Itoa(cmp.Or(asked.Attempts, jobDefaultAttempts)),
			jobAckWaitKey:     strconv.FormatInt(int64(cmp.Or(asked.AckWait, jobDefaultAckWait)), 10),
			jobKeepResultsKey: strconv.FormatInt(int64(asked.KeepResults), 10),
		},
	})
	if err != nil {
		return err
	}
	if s.opts, err = storedJobOptions(queue); err != nil {
		return err
	}

	config := jetstream.StreamConfig{Replicas: queue.Replicas, AllowDirect: true}
	for _, stream := range []*jobStream{&s.attempts, &s.aside} {
		if _, err := s.bind(ctx, stream, config); err != nil {
			return err
		}
	}
	config.DiscardNewPerSubject, config.MaxAge = true, s.opts.KeepResults
	results, err := s.bind(ctx, &s.results, config)
	if err != nil {
		return err
	}
	consumer, err := s.bindConsumer(ctx)
	if err != nil {
		return err
	}
	s.opts.KeepResults, s.opts.AckWait = results.MaxAge, consumer.AckWait // an operator may have changed them
	s.maxPull = min(cmp.Or(consumer.MaxRequestBatch, jobMaxPull), jobMaxPull)
	return asked.agrees(s.opts)
}

func storedJobOptions(queue jetstream.StreamConfig) (JobOptions, error) {
	if queue.Metadata["_nats.level"] == "" { // came with the reads of many messages at once
		return JobOptions{}, errors.New("the NATS server is older than 2.11")
	}
	attempts, err1 := strconv.Atoi(queue.Metadata[jobAttemptsKey])
	ackWait, err2 := strconv.ParseInt(queue.Metadata[jobAckWaitKey], 10, 64)
	keep, err3 := strconv.ParseInt(queue.Metadata[jobKeepResultsKey], 10, 64)
	if cmp.Or(err1, err2, err3) != nil || attempts < 1 {
		return JobOptions{}, fmt.Errorf("%w: stream %s has no valid options in its metadata", ErrJobsDiffer, queue.Name)
	}
	return JobOptions{
		Replicas: queue.Replicas, MaxQueued: int(max(queue.MaxMsgs, 0)),
		Attempts: attempts, AckWait: time.Duration(ackWait), KeepResults: time.Duration(keep),
	}, nil
}

// bind creates a stream if it is missing, and returns the configuration that it has.
func (s *jobStore) bind(ctx context.Context, stream *jobStream, want jetstream.StreamConfig) (jetstream.StreamConfig, error) {
	want.Name, want.Subjects = stream.name, []string{stream.prefix + "*"}
	want.Storage, want.Discard, want.MaxMsgsPerSubject = jetstream.FileStorage, jetstream.DiscardNew, 1

	var err error
	if stream.handle, err = s.js.Stream(ctx, stream.name); errors.Is(err, jetstream.ErrStreamNotFound) {
		if stream.handle, err = s.js.CreateStream(ctx, want); errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			stream.handle, err = s.js.Stream(ctx, stream.name)
		}
	}
	if err != nil {
		return want, fmt.Errorf("stream %s: %w", stream.name, err)
	}

	got := stream.handle.CachedInfo().Config
	var unsafe string
	switch {
	case !slices.Equal(got.Subjects, want.Subjects) || got.SubjectTransform != nil:
		unsafe = "other subjects"
	case got.Retention != want.Retention:
		unsafe = "another retention policy"
	case got.Discard != want.Discard || got.DiscardNewPerSubject != want.DiscardNewPerSubject:
		unsafe = "another discard policy"
	case got.MaxMsgsPerSubject != 1:
		unsafe = "another limit of messages a subject"
	case got.MaxAge != 0 && stream != &s.results:
		unsafe = "a maximum age"
	case want.AllowDirect && !got.AllowDirect:
		unsafe = "no direct reads"
	case got.NoAck:
		unsafe = "no acknowledgements"
	default:
		return got, nil
	}
	return got, fmt.Errorf("%w: stream %s has %s", ErrJobsDiffer, stream.name, unsafe)
}

// bindConsumer is bind for the consumer that all workers share.
//
// It has no MaxDeliver, which would strand a job whose last delivery is lost: workers
// count attempts themselves. It has no MaxAckPending, which all workers would have to
// share: each limits what it holds.
func (s *jobStore) bindConsumer(ctx context.Context) (jetstream.ConsumerConfig, error) {
	const unlimited, maxWorkers = -1, 1 << 16
	want := jetstream.ConsumerConfig{
		Durable: jobConsumer, AckPolicy: jetstream.AckExplicitPolicy, AckWait: s.opts.AckWait,
		MaxDeliver: unlimited, MaxAckPending: unlimited, MaxWaiting: maxWorkers,
	}
	consumer, err := s.js.Consumer(ctx, s.queue.name, jobConsumer)
	if errors.Is(err, jetstream.ErrConsumerNotFound) {
		if consumer, err = s.js.CreateConsumer(ctx, s.queue.name, want); errors.Is(err, jetstream.ErrConsumerExists) {
			consumer, err = s.js.Consumer(ctx, s.queue.name, jobConsumer)
		}
	}
	if err != nil {
		return want, fmt.Errorf("consumer %s: %w", jobConsumer, err)
	}

	got := consumer.CachedInfo().Config
	var unsafe string
	switch {
	case got.AckPolicy != want.AckPolicy:
		unsafe = "another acknowledgement policy"
	case got.MaxDeliver > 0 || len(got.BackOff) > 0:
		unsafe = "a limit or a backoff for deliveries"
	case got.FilterSubject != "" || len(got.FilterSubjects) > 0 || got.HeadersOnly:
		unsafe = "a filter"
	default:
		return got, nil
	}
	return got, fmt.Errorf("%w: consumer %s has %s", ErrJobsDiffer, jobConsumer, unsafe)
}

// state returns the state of a stream, as its leader has it now.
func (s *jobStore) state(ctx context.Context, stream *jobStream) (state jetstream.StreamState, err error) {
	err = s.retry(ctx, func(ctx context.Context) error {
		handle, err := s.js.Stream(ctx, stream.name)
		if err == nil {
			state = handle.CachedInfo().State
		}
		return err
	})
	return state, err
}

// remove deletes the message of an id if its sequence is at most upTo, or if upTo is 0.
func (s *jobStore) remove(ctx context.Context, stream *jobStream, token string, upTo uint64) error {
	opts := []jetstream.StreamPurgeOpt{jetstream.WithPurgeSubject(stream.prefix + token)}
	if upTo > 0 {
		opts = append(opts, jetstream.WithPurgeSequence(upTo+1))
	}
	return s.retry(ctx, func(ctx context.Context) error { return stream.handle.Purge(ctx, opts...) })
}
