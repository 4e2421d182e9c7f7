package batchingnats

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

// jobTrustedDeliveries is how often a job is delivered before it is suspected of killing
// its workers. One redelivery is what any crash costs, and should be cheap.
const jobTrustedDeliveries = 2

// jobTrustedFailures is how many attempts in a row may fail, with no job succeeding, before
// the fault is more likely the model's than theirs.
const jobTrustedFailures = 16

// suspect reports whether a job must run alone on a delivery.
func (r jobRecord) suspect(delivery uint64) bool {
	return r.attempts > 0 || delivery > jobTrustedDeliveries+r.excused
}

// process takes the jobs of one pull to their answers. Its error ends the worker, which
// then hands back those that are left.
func (w *jobWorker[In, Out]) process(jobs []*job) error {
	jobs, err := w.skipEnded(jobs)
	if err != nil {
		return err
	}
	var trusted, suspects []*job
	for _, j := range jobs {
		if j.record.suspect(j.deliveries) {
			suspects = append(suspects, j)
		} else {
			trusted = append(trusted, j)
		}
	}
	failed, err := w.runTogether(trusted)
	if err != nil || len(failed)+len(suspects) == 0 {
		return err
	}

	w.gate.Lock()
	defer w.gate.Unlock()
	if err := w.bisect(failed); err != nil {
		return err
	}
	for _, j := range suspects {
		if err := w.attempt(j); err != nil {
			return err
		}
	}
	return nil
}

// runTogether runs jobs beside all others, and returns those that failed. What the stage
// refuses it offers again, and after AckWait leaves to a worker that is less busy.
func (w *jobWorker[In, Out]) runTogether(jobs []*job) (failed []*job, err error) {
	var backoff jobBackoff
	for progress := time.Now(); len(jobs) > 0; {
		ends := func() jobEnds {
			w.gate.RLock()
			defer w.gate.RUnlock()
			return w.call(jobs)
		}()
		if err := w.settle(ends); err != nil {
			return nil, err
		}
		failed = append(failed, ends.failed...)
		if len(ends.refused) < len(jobs) {
			progress, backoff = time.Now(), jobBackoff{}
		} else if time.Since(progress) > w.opts.AckWait {
			return failed, w.handBack(w.storing, jobNakAfter(w.retryDelay), jobs...)
		} else if err := backoff.sleep(w.running); err != nil {
			return nil, err
		}
		jobs = ends.refused
	}
	return failed, nil
}

// bisect finds which of some jobs that have failed are at fault. The gate is locked.
func (w *jobWorker[In, Out]) bisect(failed []*job) error {
	if len(failed) == 0 {
		return nil
	}
	for half := range slices.Chunk(failed, (len(failed)+1)/2) {
		if len(half) == 1 {
			if err := w.attempt(half[0]); err != nil {
				return err
			}
			continue
		}
		ends := w.call(half)
		if err := w.settle(ends); err != nil {
			return err
		}
		if err := w.handBack(w.storing, jobNakAfter(w.retryDelay), ends.refused...); err != nil {
			return err
		}
		if err := w.bisect(ends.failed); err != nil {
			return err
		}
	}
	return nil
}

// attempt runs a job alone. The gate is locked.
//
// The attempt is recorded before it is made, since a job that kills its worker cannot be
// recorded after. It is taken back if the job turns out not to have had its chance.
func (w *jobWorker[In, Out]) attempt(j *job) error {
	if err := w.slowDown(); err != nil {
		return err
	}
	before := j.record
	if before.attempts >= w.opts.Attempts {
		if len(before.failure) == 0 {
			j.record.failure = encodeFailure(ErrWorkerLost, w.sentinels)
		}
		return w.setAside(j)
	}
	if err := w.record(j, before.attempts+1, nil); err != nil {
		return err
	}

	ends := w.call([]*job{j})
	w.failedAlone.Add(int64(len(ends.failed)))
	switch {
	case len(ends.failed) > 0 && j.record.attempts >= w.opts.Attempts:
		j.record.failure = encodeFailure(j.err, w.sentinels)
		return w.setAside(j)
	case len(ends.failed) > 0:
		if err := w.record(j, j.record.attempts, encodeFailure(j.err, w.sentinels)); err != nil {
			return err
		}
		w.leases.release(jobNakAfter(w.retryDelay<<min(before.attempts, 6)), j)
		return nil
	case len(ends.done)+len(ends.hopeless) > 0:
		return w.settle(ends)
	}
	if err := cmp.Or(w.record(j, before.attempts, before.failure), ends.stop); err != nil {
		return err
	}
	return w.handBack(w.storing, jobNakAfter(w.retryDelay), j)
}

// slowDown comes before an attempt. A model that is down fails at once, and would use up
// the attempts of the whole queue in seconds. The gate is locked, but not meanwhile, so that
// other jobs can show that the model works.
func (w *jobWorker[In, Out]) slowDown() error {
	if w.failedAlone.Load() < jobTrustedFailures {
		return w.running.Err()
	}
	w.gate.Unlock()
	w.pausing.Lock()
	defer w.pausing.Unlock()
	defer w.gate.Lock()
	if w.failedAlone.Load() >= jobTrustedFailures {
		select {
		case <-time.After(w.retryDelay):
		case <-w.running.Done():
		}
	}
	return w.running.Err()
}

// jobEnds sorts the jobs of one call by what became of them.
type jobEnds struct {
	done     []*job // have a result
	hopeless []*job // would fail in the same way again, and by their own fault
	failed   []*job // perhaps by another's fault
	refused  []*job // have not run
	stop     error  // why the others cannot run here
}

// call runs jobs through the stage once. It decodes them each time, so that a codec which
// kills the worker is found out as a model is.
func (w *jobWorker[In, Out]) call(jobs []*job) (ends jobEnds) {
	if ends.stop = w.running.Err(); ends.stop != nil {
		return ends
	}
	decoded, inputs := make([]*job, 0, len(jobs)), make([]In, 0, len(jobs))
	for _, j := range jobs {
		var in In
		if in, j.err = w.inputs.decode("input", j.input); j.err != nil {
			w.panics.note(j.err)
			ends.hopeless = append(ends.hopeless, j)
		} else {
			decoded, inputs = append(decoded, j), append(inputs, in)
		}
	}
	if len(inputs) == 0 {
		return ends
	}

	outcomes, err := w.stage.outcomes(w.running, inputs)
	stopped := w.running.Err()
	for i, j := range decoded {
		ofStage := err
		if j.err = err; err == nil {
			j.err, ofStage = outcomes[i].err, jobStageError(outcomes[i].err)
		}
		if j.err != nil && w.remote != nil {
			ofStage = jobClientError(w.remote, ofStage)
		}
		switch {
		case j.err == nil:
			if j.result, j.err = w.encodeResult(outcomes[i].value); j.err == nil {
				ends.done = append(ends.done, j)
			} else {
				ends.hopeless = append(ends.hopeless, j)
			}
		case stopped != nil:
			ends.stop = stopped
		case jobStageIsDown(ofStage):
			ends.stop = j.err
		case jobWasRefused(ofStage):
			ends.refused = append(ends.refused, j)
		default:
			ends.failed = append(ends.failed, j)
		}
		if j.err != nil {
			w.panics.note(j.err)
		}
	}
	if len(ends.done) > 0 || ends.stop != nil { // a worker that must stop is not to pause first
		w.failedAlone.Store(0)
	}
	return ends
}

func (w *jobWorker[In, Out]) encodeResult(out Out) ([]byte, error) {
	body, err := w.outputs.encode("result", out)
	if err == nil {
		err = w.checkSize(body, ErrReplyTooLarge)
	}
	if err != nil {
		return nil, err
	}
	return body, nil
}

// These say that a stage will run no job, and that it could not take one just now.
var (
	jobDownErrors = []error{batching.ErrClosed, batching.ErrAborted, batching.ErrNestedCall, pipeline.ErrNotPrepared}
	jobRefusals   = []error{batching.ErrEvicted, batching.ErrTooLate, batching.ErrQueueFull, ErrNoServer}
)

func jobStageIsDown(err error) bool { return jobIsAny(err, jobDownErrors...) }
func jobWasRefused(err error) bool  { return jobIsAny(err, jobRefusals...) }

// jobStageError returns what the error of one item says of the stage, or nil if it is the
// model's own. Were that taken for the stage's, one job could stop every worker, or never end.
// A stage gives an item these errors as they are, but for ErrNoServer.
func jobStageError(err error) error {
	switch e := err.(type) { //nolint:errorlint // only the wrappers of this library are taken off
	case *pipeline.NodeError:
		if e != nil {
			return jobStageError(e.Err)
		}
	case unsentError:
		return jobStageError(e.halt)
	}
	if slices.Contains(jobDownErrors, err) || slices.Contains(jobRefusals, err) || jobIsAny(err, ErrNoServer) {
		return err
	}
	return nil
}

// jobClientError returns what an error says of a stage that is a Client. That outlives any
// of its servers, and not its connection.
func jobClientError(l *link, err error) error {
	switch {
	case l.life.ctx.Err() != nil:
		return batching.ErrClosed
	case jobIsAny(err, batching.ErrClosed, batching.ErrAborted) && !l.isClosed():
		return ErrNoServer
	}
	return err
}

func jobIsAny(err error, targets ...error) (is bool) {
	defer func() { _ = recover() }() // as from a nil pointer in a model's error
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}
