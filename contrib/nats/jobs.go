package batchingnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// What can go wrong with bulk work. Match these with [errors.Is]. A stream or consumer
// that has been deleted gives [jetstream.ErrStreamNotFound] or
// [jetstream.ErrConsumerNotFound], and a closed connection nats.ErrConnectionClosed.
var (
	// ErrSetAside means that a job has no result because it kept failing. The error
	// also wraps its last failure.
	ErrSetAside = errors.New("batchingnats: job was set aside")

	// ErrWorkerLost is the failure of an attempt whose worker died, or lost touch with
	// NATS for longer than JobOptions.AckWait.
	ErrWorkerLost = errors.New("batchingnats: the worker was lost while it ran the job")

	// ErrJobsDiffer means that the model's streams exist, and are not what
	// [Model.OpenJobs] was asked for or can rely on. It has left them as they are.
	ErrJobsDiffer = errors.New("batchingnats: the jobs exist with another configuration")
)

// JobOptions configures the [Jobs] of a model. The zero value is useful.
//
// All but Logger are stored in NATS by whoever opens the jobs first. For later
// openers 0 means the stored value, and any other must equal it.
type JobOptions struct {
	// Replicas is the number of NATS servers that keep each stream, at most 5. 0 means 1.
	Replicas int

	// MaxQueued is the number of unfinished jobs at which submitters wait for room.
	// 0 means no limit but the server's storage.
	MaxQueued int

	// KeepResults is how long a result is kept, at least 100 ms. 0 means for ever.
	// Jobs that are queued or set aside never expire.
	KeepResults time.Duration

	// Attempts is how often a job may fail, or lose its worker, while it runs alone.
	// It is then set aside. 0 means 3.
	Attempts int

	// AckWait is how long after a worker was last heard of its jobs go to others, at
	// least 100 ms. It does not limit how long a job may take. 0 means 30 s.
	AckWait time.Duration

	// Logger gets the stacks of panics, the jobs that are set aside, and long waits for
	// NATS. Nil means [slog.Default].
	Logger *slog.Logger
}

const (
	jobDefaultAttempts = 3
	jobDefaultAckWait  = 30 * time.Second
	jobMinDuration     = 100 * time.Millisecond // JetStream's least MaxAge
	jobMaxReplicas     = 5
)

func (o JobOptions) check() error {
	switch {
	case o.Replicas < 0 || o.Replicas > jobMaxReplicas:
		return fmt.Errorf("batchingnats: JobOptions.Replicas is %d, want 0 to %d", o.Replicas, jobMaxReplicas)
	case o.MaxQueued < 0:
		return fmt.Errorf("batchingnats: JobOptions.MaxQueued is %d, want 0 or more", o.MaxQueued)
	case o.KeepResults != 0 && o.KeepResults < jobMinDuration:
		return fmt.Errorf("batchingnats: JobOptions.KeepResults is %v, want 0 or at least %v", o.KeepResults, jobMinDuration)
	case o.Attempts < 0:
		return fmt.Errorf("batchingnats: JobOptions.Attempts is %d, want 0 or more", o.Attempts)
	case o.AckWait != 0 && o.AckWait < jobMinDuration:
		return fmt.Errorf("batchingnats: JobOptions.AckWait is %v, want 0 or at least %v", o.AckWait, jobMinDuration)
	}
	return nil
}

// agrees returns an error if o asks for anything else than what is stored.
func (o JobOptions) agrees(stored JobOptions) error {
	return errors.Join(
		jobOptionAgrees("Replicas", o.Replicas, stored.Replicas),
		jobOptionAgrees("MaxQueued", o.MaxQueued, stored.MaxQueued),
		jobOptionAgrees("KeepResults", o.KeepResults, stored.KeepResults),
		jobOptionAgrees("Attempts", o.Attempts, stored.Attempts),
		jobOptionAgrees("AckWait", o.AckWait, stored.AckWait),
	)
}

func jobOptionAgrees[T int | time.Duration](field string, asked, stored T) error {
	if asked == 0 || asked == stored {
		return nil
	}
	return fmt.Errorf("%w: JobOptions.%s is %v, and %v is stored", ErrJobsDiffer, field, asked, stored)
}

// Jobs is the bulk work of one model, kept in JetStream. Any number of processes
// submit jobs, work on them and read their results.
//
// A submitted job runs at least once, and ends with a result or is set aside. The
// result of an id is stored once: if the job runs twice, the first result stays.
//
// Its methods are safe for concurrent use. They wait out a lost connection or a
// restart of NATS for as long as their context lets them. Nothing runs between calls,
// so there is nothing to close.
type Jobs[In, Out any] struct {
	*jobStore
	inputs    Codec[In]
	outputs   Codec[Out]
	sentinels []error // that a stored failure can be
}

// OpenJobs returns the model's jobs, and creates their streams and consumer where they
// are missing. It changes none that exist: see [ErrJobsDiffer]. It needs NATS 2.11 or
// later.
func (m Model[In, Out]) OpenJobs(ctx context.Context, js jetstream.JetStream, opts JobOptions) (*Jobs[In, Out], error) {
	if js == nil {
		return nil, errors.New("batchingnats: the JetStream is nil")
	}
	if err := opts.check(); err != nil {
		return nil, err
	}
	s := &jobStore{jobLink: newJobLink(js, cmp.Or(opts.Logger, slog.Default()), m.Name)}
	for kind, stream := range s.streams() {
		subject, err := m.subject(kind)
		if err != nil {
			return nil, err
		}
		stream.name, stream.prefix = jobStreamName(kind, m.Name, subject), subject+"."
	}
	if err := s.open(ctx, opts); err != nil {
		return nil, s.failed("opening", err)
	}
	return &Jobs[In, Out]{s, m.Inputs, m.Outputs, slices.Concat(m.Errors, []error{ErrWorkerLost})}, nil
}

// Delete removes the streams, with all the jobs and results in them. Calls that use
// them, in any process, end with an error.
func (j *Jobs[In, Out]) Delete(ctx context.Context) error {
	for _, stream := range j.streams() {
		err := j.retry(ctx, func(ctx context.Context) error {
			if err := j.js.DeleteStream(ctx, stream.name); !errors.Is(err, jetstream.ErrStreamNotFound) {
				return err
			}
			return nil
		})
		if err != nil {
			return j.failed("deleting", err)
		}
	}
	return nil
}
