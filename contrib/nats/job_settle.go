package batchingnats

import (
	"context"
	"slices"

	"github.com/nats-io/nats.go"
)

// skipEnded acknowledges the jobs that have ended already, and returns the others with what
// is known against them. A job has ended if its id was submitted twice, or if an
// acknowledgement was lost.
//
// A replica that is behind may miss an end. The job then runs once more, to no effect.
func (w *jobWorker[In, Out]) skipEnded(jobs []*job) ([]*job, error) {
	byToken := make(map[string]*job, len(jobs))
	tokens, redelivered := make([]string, 0, len(jobs)), []string(nil)
	for _, j := range jobs {
		if byToken[j.token] != nil { // was removed from the queue, and submitted again
			continue
		}
		byToken[j.token], tokens = j, append(tokens, j.token)
		if j.deliveries > 1 {
			redelivered = append(redelivered, j.token)
		}
	}
	find := func(stream *jobStream, tokens []string, found func(*job, jobEntry)) error {
		return w.find(w.running, stream, tokens, func(entry jobEntry) {
			if j := byToken[entry.token]; j != nil {
				found(j, entry)
			}
		})
	}

	ended := map[*job]bool{}
	if err := find(&w.attempts, redelivered, func(j *job, entry jobEntry) {
		if record := parseJobRecord(entry.header); record.stamp == j.stamp.String() {
			j.record, j.recorded = record, true
		}
	}); err != nil {
		return nil, err
	}
	if err := find(&w.aside, tokens, func(j *job, entry jobEntry) {
		if parseJobRecord(entry.header).stamp == j.stamp.String() {
			ended[j] = true
		} else {
			j.wasAside = entry.sequence
		}
	}); err != nil {
		return nil, err
	}
	if err := find(&w.results, tokens, func(j *job, _ jobEntry) { ended[j] = true }); err != nil {
		return nil, err
	}

	var skipped []*job
	jobs = slices.DeleteFunc(jobs, func(j *job) bool {
		if j.known = true; ended[j] {
			skipped = append(skipped, j)
		}
		return ended[j]
	})
	return jobs, w.acknowledge(skipped...)
}

// settle ends the jobs of a call that need not run again, and returns why the worker must
// stop, if it must.
func (w *jobWorker[In, Out]) settle(ends jobEnds) error {
	w.leases.computed(ends.done)
	msgs := make([]*nats.Msg, len(ends.done))
	for i, j := range ends.done {
		msgs[i] = &nats.Msg{Subject: w.results.prefix + j.token, Header: jobIfAbsent, Data: j.result}
		j.result = nil
	}
	if err := w.store(w.storing, &w.results, msgs...); err != nil {
		return err
	}
	if err := w.acknowledge(ends.done...); err != nil {
		return err
	}
	for _, j := range ends.hopeless {
		j.record.failure = encodeFailure(j.err, w.sentinels)
		if err := w.setAside(j); err != nil {
			return err
		}
	}
	return ends.stop
}

// record stores what is now known against a job.
func (w *jobWorker[In, Out]) record(j *job, attempts int, failure []byte) error {
	j.record.attempts, j.record.failure = attempts, failure
	return w.store(w.storing, &w.attempts, w.recordMessage(j))
}

func (w *jobWorker[In, Out]) recordMessage(j *job) *nats.Msg {
	j.record.stamp, j.recorded = j.stamp.String(), true
	return j.record.message(w.attempts.prefix+j.token, nil, int(w.nc.MaxPayload()))
}

// handBack answers jobs that have not had their chance. JetStream counts their deliveries
// like any other, so it excuses those that would bring a job under suspicion. Otherwise
// a rolling deployment would leave every job that it met twice to run alone.
func (w *jobWorker[In, Out]) handBack(ctx context.Context, answer []byte, jobs ...*job) error {
	defer w.leases.release(answer, jobs...)
	var excuses []*nats.Msg
	for _, j := range jobs {
		if j.known && j.record.attempts == 0 && j.record.suspect(j.deliveries+1) {
			j.record.excused++
			excuses = append(excuses, w.recordMessage(j))
		}
	}
	return w.store(ctx, &w.attempts, excuses...)
}

// setAside ends a job with the failure in its record.
func (w *jobWorker[In, Out]) setAside(j *job) error {
	j.record.stamp, j.record.excused = j.stamp.String(), 0
	msg := j.record.message(w.aside.prefix+j.token, j.input, int(w.nc.MaxPayload()))
	if err := w.store(w.storing, &w.aside, msg); err != nil {
		return err
	}
	j.wasAside = 0 // is replaced
	w.logger.Warn("batchingnats: job set aside", "model", w.model, "id", jobID(j.token),
		"attempts", j.record.attempts, "error", w.lastFailure(j.record))
	return w.acknowledge(j)
}

// acknowledge lets jobs whose end is stored leave the queue. It tidies up first, since
// nothing would bring a job back for that.
func (w *jobWorker[In, Out]) acknowledge(jobs ...*job) error {
	for _, j := range jobs {
		if j.recorded {
			if err := w.remove(w.storing, &w.attempts, j.token, 0); err != nil {
				return err
			}
		}
		if j.wasAside != 0 {
			if err := w.remove(w.storing, &w.aside, j.token, j.wasAside); err != nil {
				return err
			}
		}
	}
	w.leases.release(jobAck, jobs...)
	return nil
}
