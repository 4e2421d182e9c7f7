package batchingnats

import (
	"context"
	"errors"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// A FailedJob is a job that was set aside.
type FailedJob[In any] struct {
	ID       string
	Input    In    // the zero value if it does not decode
	Attempts int   // its runs alone; a job that could never work is set aside without any
	Err      error // its last failure
}

// SetAside yields the jobs that are set aside when the iteration begins, oldest first.
// An error ends the iteration.
func (j *Jobs[In, Out]) SetAside(ctx context.Context) iter.Seq2[FailedJob[In], error] {
	return func(yield func(FailedJob[In], error) bool) {
		for entry, err := range j.scan(ctx, &j.aside) {
			if err != nil {
				yield(FailedJob[In]{}, j.failed("reading", err))
				return
			}
			record := parseJobRecord(entry.header)
			job := FailedJob[In]{ID: jobID(entry.token), Attempts: record.attempts, Err: j.lastFailure(record)}
			if in, err := j.inputs.decode("input", entry.body); err == nil {
				job.Input = in
			}
			if !yield(job, nil) {
				return
			}
		}
	}
}

func (j *Jobs[In, Out]) lastFailure(r jobRecord) error {
	if len(r.failure) == 0 {
		return errors.New("batchingnats: there was no room to store the failure beside the input")
	}
	return decodeFailure(r.failure, j.sentinels)
}

// Resubmit queues a job that was set aside again, with the same input and all its
// attempts. It reports whether the id was set aside, and may be called while ranging
// over [Jobs.SetAside]. To change the input, use [Jobs.Submit].
func (j *Jobs[In, Out]) Resubmit(ctx context.Context, id string) (ok bool, err error) {
	token, err := jobToken(id)
	if err != nil {
		return false, err
	}
	ok, err = j.requeue(ctx, token)
	return ok, j.failed("adding to", err)
}

func (s *jobStore) requeue(ctx context.Context, token string) (ok bool, err error) {
	entry, err := s.current(ctx, &s.aside, token)
	if entry == nil || err != nil {
		return false, err
	}
	if err := s.dequeue(ctx, token, parseJobRecord(entry.header).stamp); err != nil {
		return false, err
	}
	msg := &nats.Msg{Subject: s.queue.prefix + token, Header: jobIfAbsent, Data: entry.body}
	if err := s.store(ctx, &s.queue, msg); err != nil {
		return false, err
	}
	err = s.remove(ctx, &s.aside, token, entry.sequence) // and not a later one, if it has failed again already
	return err == nil, err
}

// dequeue removes a submission that was set aside, if it is not yet acknowledged. It
// would pass for the new one, and then leave the queue without running.
func (s *jobStore) dequeue(ctx context.Context, token, stamp string) error {
	for backoff := (jobBackoff{}); ; {
		queued, err := s.current(ctx, &s.queue, token)
		if queued == nil || err != nil || newJobStamp(queued.sequence, queued.time).String() != stamp {
			return err
		}
		err = s.try(ctx, func(ctx context.Context) error { return s.queue.handle.DeleteMsg(ctx, queued.sequence) })
		if errors.Is(err, jetstream.ErrMsgDeleteUnsuccessful) { // as when the acknowledgement came first
			err = fmt.Errorf("%w: %w", errJobBusy, err)
		}
		if err == nil {
			return nil
		}
		if err := s.overcome(ctx, &backoff, err, s.queue.name, ""); err != nil {
			return err
		}
	}
}
