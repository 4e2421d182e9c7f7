package batchingnats

import "context"

// JobProgress counts a model's jobs. The counts are taken one after the other, so a job
// that ends meanwhile may be in two of them. None is missed.
type JobProgress struct {
	Waiting  int64 // not yet given to a worker
	Running  int64 // with a worker, or due to go to one again
	Done     int64 // results that are kept
	SetAside int64
}

// Progress counts the jobs.
func (j *Jobs[In, Out]) Progress(ctx context.Context) (JobProgress, error) {
	var p JobProgress
	err := j.retry(ctx, func(ctx context.Context) error {
		consumer, err := j.js.Consumer(ctx, j.queue.name, jobConsumer)
		if err == nil {
			p.Running = int64(consumer.CachedInfo().NumAckPending)
		}
		return err
	})
	count := func(stream *jobStream) int64 {
		if err != nil {
			return 0
		}
		state, failure := j.state(ctx, stream)
		err = failure
		return int64(state.Msgs)
	}
	unfinished := count(&j.queue) // first, since jobs go from here to the others
	p.Done, p.SetAside = count(&j.results), count(&j.aside)
	if err != nil {
		return JobProgress{}, j.failed("counting", err)
	}
	p.Running = min(p.Running, unfinished)
	p.Waiting = unfinished - p.Running
	return p, nil
}

// Wait returns when no job is unfinished: each that was submitted before the call has a
// result or is set aside. It looks at least twice a second.
func (j *Jobs[In, Out]) Wait(ctx context.Context) error {
	for backoff := (jobBackoff{}); ; {
		state, err := j.state(ctx, &j.queue)
		if err == nil && state.Msgs > 0 {
			if err = backoff.sleep(ctx); err == nil {
				continue
			}
		}
		return j.failed("waiting for", err)
	}
}
