package batchingnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

// WorkOptions configures one call of [Jobs.Work]. The zero value is useful.
type WorkOptions struct {
	// MaxJobs is the number of jobs that the worker holds at most. 0 means 4,096 for a
	// [batching.Batcher], whose queue limits them too, and 256 for any other stage. Set it
	// to a few batches for each of the pool's workers.
	MaxJobs int

	// MaxBytes is the size of the encoded inputs that the worker holds at most, or the
	// payload limit of the NATS server if that is more. 0 means 64 MiB.
	MaxBytes int

	// RetryDelay is how long a job waits after its first failed attempt. It doubles with
	// each of the next six. After 16 failed attempts with no success between them, it is
	// also the pause before each further one. 0 means 1 s.
	RetryDelay time.Duration
}

// jobGrace is how long a worker that is stopped goes on storing what it has computed.
const jobGrace = time.Second

func (o WorkOptions) withDefaults(knowsRoom bool) (WorkOptions, error) {
	switch {
	case o.MaxJobs < 0:
		return o, fmt.Errorf("batchingnats: WorkOptions.MaxJobs is %d, want 0 or more", o.MaxJobs)
	case o.MaxBytes < 0:
		return o, fmt.Errorf("batchingnats: WorkOptions.MaxBytes is %d, want 0 or more", o.MaxBytes)
	case o.RetryDelay < 0:
		return o, fmt.Errorf("batchingnats: WorkOptions.RetryDelay is %v, want 0 or more", o.RetryDelay)
	}
	maxJobs := 256
	if knowsRoom {
		maxJobs = 4096
	}
	return WorkOptions{cmp.Or(o.MaxJobs, maxJobs), cmp.Or(o.MaxBytes, 64<<20), cmp.Or(o.RetryDelay, time.Second)}, nil
}

// Work runs jobs through a stage, such as a [batching.Batcher], a [batching.Swappable]
// or a [pipeline.Graph], until ctx ends. It pulls what the stage has room for, keeps each
// job from other workers for as long as it takes, and acknowledges it once its result is
// stored. Jobs have a [batching.Priority] one below that of ctx, so they yield to live
// requests.
//
// Jobs that fail together are run again in halves. Only a failure of a job that runs
// alone, with no other of this call in the stage, uses up one of its attempts. A stage
// that refuses or evicts a job uses up none.
//
// When ctx ends, Work cancels its calls of the stage, takes up to a second to store the
// results that it has, hands the other jobs back, and returns nil. To let the running
// batches finish, close the batcher first. Work returns an error if the stage turns out to
// be closed, the connection is closed, a stream is deleted or JetStream refuses to store.
// No job is lost in any of these cases.
func (j *Jobs[In, Out]) Work(ctx context.Context, stage pipeline.Stage[In, Out], opts WorkOptions) error {
	if stage == nil {
		return errors.New("batchingnats: the stage is nil")
	}
	queue, knowsRoom := stage.(jobQueue)
	opts, err := opts.withDefaults(knowsRoom)
	if err != nil {
		return err
	}
	w := &jobWorker[In, Out]{
		Jobs: j, stage: stage.DoMany, retryDelay: opts.RetryDelay,
		leases: newJobLeases(j.nc), panics: panicLog{logger: j.logger, model: j.model},
	}
	if client, ok := stage.(*Client[In, Out]); ok {
		w.remote = client.link
	}
	ctx = batching.WithPriority(ctx, max(batching.PriorityFromContext(ctx), math.MinInt8+1)-1)
	return j.failed("working on", w.work(ctx, &jobPuller{j.jobStore, w.leases, opts, queue}))
}

// A jobWorker is one call of Work. It has a goroutine for each pull that it holds jobs of.
type jobWorker[In, Out any] struct {
	*Jobs[In, Out]
	stage      doMany[In, Out]
	remote     *link // of the stage, if that is a Client
	retryDelay time.Duration
	leases     *jobLeases
	panics     panicLog

	// gate is held around calls of the stage: for reading by jobs in good standing, and for
	// writing by those under suspicion, so that they can neither harm others nor be harmed.
	gate sync.RWMutex

	failedAlone atomic.Int64 // attempts since a job last succeeded
	pausing     sync.Mutex   // pulls pause in turn; taken before gate

	running context.Context // for the stage
	storing context.Context // ends jobGrace later
}

func (w *jobWorker[In, Out]) work(ctx context.Context, puller *jobPuller) error {
	running, stopRunning := context.WithCancel(ctx)
	defer stopRunning()
	pulling, stopPulling := context.WithCancel(running)
	defer stopPulling()
	storing, stopStoring := context.WithCancel(context.WithoutCancel(ctx))
	w.running, w.storing = running, storing

	var first sync.Once
	var failure error
	fail := func(err error) {
		first.Do(func() {
			if ctx.Err() == nil {
				failure = err
			}
		})
		if stopPulling(); !jobStageIsDown(err) { // a batcher that is closing still answers what it has admitted
			stopRunning()
		}
	}

	var helpers, pulls sync.WaitGroup
	defer helpers.Wait()
	defer stopStoring()
	helpers.Go(func() { w.leases.renew(storing, w.opts.AckWait) })
	helpers.Go(func() {
		select {
		case <-running.Done():
		case <-storing.Done():
		}
		select {
		case <-time.After(jobGrace):
			stopStoring()
		case <-storing.Done():
		}
	})

	for {
		jobs, err := puller.next(pulling)
		if err != nil {
			if pulling.Err() == nil {
				fail(err)
			}
			break
		}
		pulls.Go(func() {
			err := errors.New("the stage or a codec called runtime.Goexit")
			defer func() {
				if err != nil {
					fail(err)
				}
			}()
			err = w.process(jobs)
		})
	}
	pulls.Wait()

	// Only now, or they could come back to this worker's last pull. Whatever fails here,
	// they come again after AckWait.
	leaving, cancel := context.WithTimeout(storing, jobGrace)
	defer cancel()
	_ = w.handBack(leaving, jobNak, w.leases.all()...)
	if w.nc.IsConnected() {
		_ = w.nc.FlushWithContext(leaving)
	}
	return failure
}
