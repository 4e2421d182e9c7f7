package batchingnats

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/nats-io/nats.go"
)

// A JobResult is the result of one job.
type JobResult[Out any] struct {
	ID    string
	Value Out
}

// Result waits until the job of an id has a result, and returns it. The job need not
// have been submitted yet. If it is set aside, the error is [ErrSetAside] and the
// job's last failure.
func (j *Jobs[In, Out]) Result(ctx context.Context, id string) (out Out, err error) {
	token, err := jobToken(id)
	if err != nil {
		return out, err
	}
	entry, aside, err := j.await(ctx, token)
	switch {
	case err != nil:
		return out, j.failed("reading", err)
	case aside:
		return out, fmt.Errorf("%w: %q: %w", ErrSetAside, id, j.lastFailure(parseJobRecord(entry.header)))
	}
	return j.decodeResult(id, entry.body)
}

// Results yields the results that are stored when the iteration begins, each once, in the
// order in which they were stored. To get all, call [Jobs.Wait] first.
//
// A result that does not decode comes with its ID and [ErrCodec], and the rest follow.
// Any other error ends the iteration.
func (j *Jobs[In, Out]) Results(ctx context.Context) iter.Seq2[JobResult[Out], error] {
	return func(yield func(JobResult[Out], error) bool) {
		for entry, err := range j.scan(ctx, &j.results) {
			result := JobResult[Out]{ID: jobID(entry.token)}
			if err = j.failed("reading", err); err == nil {
				result.Value, err = j.decodeResult(result.ID, entry.body)
			}
			if !yield(result, err) {
				return
			}
		}
	}
}

func (j *Jobs[In, Out]) decodeResult(id string, body []byte) (Out, error) {
	out, err := j.outputs.decode("result", body)
	if err != nil {
		err = fmt.Errorf("job %q: %w", id, err)
	}
	return out, err
}

// await returns how the job of a token has ended, once it has.
//
// It overhears workers as they store the end, but only as a reason to look again: what it
// hears may not be stored yet, or ever, and it hears nothing while it is disconnected.
func (s *jobStore) await(ctx context.Context, token string) (end *jobEntry, aside bool, err error) {
	if end, aside, err = s.end(ctx, token); end != nil || err != nil {
		return end, aside, err
	}
	overheard := make(chan *nats.Msg, 8)
	for _, stream := range []*jobStream{&s.results, &s.aside} {
		sub, err := s.nc.ChanSubscribe(stream.prefix+token, overheard)
		if err != nil {
			return nil, false, err
		}
		defer func() { _ = sub.Unsubscribe() }()
	}
	for backoff := (jobBackoff{}); ; {
		select {
		case <-ctx.Done():
			return nil, false, ctx.Err()
		case <-overheard:
			backoff = jobBackoff{}
		case <-time.After(backoff.next()):
		}
		if end, aside, err = s.end(ctx, token); end != nil || err != nil {
			return end, aside, err
		}
	}
}

// end returns the message with which a job has ended, or nil.
func (s *jobStore) end(ctx context.Context, token string) (end *jobEntry, aside bool, err error) {
	found := func(entry jobEntry) { end = &entry }
	if err := s.find(ctx, &s.results, []string{token}, found); end != nil || err != nil {
		return end, false, err
	}
	if err := s.find(ctx, &s.aside, []string{token}, found); end == nil || err != nil {
		return nil, false, err
	}
	// It may have been submitted again since it was set aside, and even have finished.
	if queued, err := s.current(ctx, &s.queue, token); queued != nil || err != nil {
		return nil, false, err
	}
	if end, err = s.current(ctx, &s.results, token); end != nil || err != nil {
		return end, false, err
	}
	end, err = s.current(ctx, &s.aside, token)
	return end, true, err
}
