package batchingnats

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"iter"

	"github.com/nats-io/nats.go"
)

// Submit queues a job, and returns when JetStream has stored it. While MaxQueued jobs
// are unfinished it waits. After an error of ctx or of NATS the job may be stored or
// not, and it is safe to submit it again.
//
// The id is any text of 1 to 256 bytes, and names the job. Submitting it again, with
// whatever input, runs nothing more while the job is unfinished or its result is kept.
// If it was set aside, or its result has expired, it is a new job.
//
// An input that does not encode gets [ErrCodec], and one within 512 bytes of the
// server's payload limit, or over it, [ErrRequestTooLarge].
func (j *Jobs[In, Out]) Submit(ctx context.Context, id string, in In) error {
	msg, err := j.submission(id, in)
	if err != nil {
		return err
	}
	return j.failed("adding to", j.store(ctx, &j.queue, msg))
}

// SubmitAll is [Jobs.Submit] for any number of ids and inputs. It sends each as it comes,
// with at most 1,024 or about 4 MiB on their way, and returns when all are stored.
//
// It stops at the first error. The first n jobs are then stored, and later ones may be.
// If an id or input is at fault, it is the one after those n.
func (j *Jobs[In, Out]) SubmitAll(ctx context.Context, jobs iter.Seq2[string, In]) (n int, err error) {
	w, err := j.newWriter(&j.queue, cmp.Or(j.opts.MaxQueued, jobMaxWrites))
	if err != nil {
		return 0, j.failed("adding to", err)
	}
	defer w.close()
	var invalid error
	for id, in := range jobs {
		var msg *nats.Msg
		if msg, invalid = j.submission(id, in); invalid != nil {
			break
		}
		if j.inputs.Encode != nil { // which may return its input, and the source use that again
			msg.Data = bytes.Clone(msg.Data)
		}
		if err := w.write(ctx, msg); err != nil {
			return w.oldest, j.failed("adding to", err)
		}
	}
	err = w.flush(ctx)
	return w.oldest, cmp.Or(j.failed("adding to", err), invalid)
}

func (j *Jobs[In, Out]) submission(id string, in In) (*nats.Msg, error) {
	token, err := jobToken(id)
	if err != nil {
		return nil, err
	}
	body, err := j.inputs.encode("input", in)
	if err == nil {
		err = j.checkSize(body, ErrRequestTooLarge)
	}
	if err != nil {
		return nil, fmt.Errorf("job %q: %w", id, err)
	}
	return &nats.Msg{Subject: j.queue.prefix + token, Header: jobIfAbsent, Data: body}, nil
}
