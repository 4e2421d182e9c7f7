package batchingnats

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	jobMaxPull     = 256 // jobs, which then are one call of the stage
	jobPullExpires = 5 * time.Second
	jobMaxEnvelope = 4096 // JetStream counts a job's subjects against the bytes of a pull
	jobRoomPause   = 100 * time.Millisecond
)

// A jobPuller takes from the queue what a worker has room for.
type jobPuller struct {
	*jobStore
	leases *jobLeases
	limits WorkOptions
	stage  jobQueue // nil if the stage does not know its room
}

// next waits for room and then for jobs. They are held, also with an error.
func (p *jobPuller) next(ctx context.Context) ([]*job, error) {
	for backoff := (jobBackoff{}); ; {
		n, bytes, err := p.awaitRoom(ctx)
		if err != nil {
			return nil, err
		}
		jobs, err := p.pull(ctx, n, bytes)
		switch {
		case len(jobs) > 0: // if the error lasts, the next pull meets it
			return jobs, nil
		case err == nil:
			backoff = jobBackoff{}
		default:
			if err := p.overcome(ctx, &backoff, err, p.queue.name, jobConsumer); err != nil {
				return nil, err
			}
		}
	}
}

// awaitRoom looks again after a pause too, since a queue does not say when the batches
// of other callers leave it.
func (p *jobPuller) awaitRoom(ctx context.Context) (n, bytes int, err error) {
	for backoff := (jobBackoff{}); ; {
		if err := ctx.Err(); err != nil {
			return 0, 0, err
		}
		if n, bytes = p.room(); n > 0 {
			return n, bytes, nil
		}
		if p.nc.IsClosed() {
			return 0, 0, nats.ErrConnectionClosed
		}
		select {
		case <-ctx.Done():
		case <-p.leases.freed:
		case <-time.After(min(backoff.next(), jobRoomPause)):
		}
	}
}

func (p *jobPuller) room() (n, bytes int) {
	load, largest := p.leases.held(), int(p.nc.MaxPayload())+jobMaxEnvelope
	bytes = p.limits.MaxBytes - load.bytes
	if bytes < largest && load.jobs > 0 { // a pull for less could never get the next job
		return 0, 0
	}
	n = min(p.limits.MaxJobs-load.jobs, (p.limits.MaxJobs-1)/jobCalls+1, p.maxPull)
	if p.stage != nil && n > 0 {
		n = min(n, jobQueueRoom(p.stage.Capacity(), p.stage.Stats(), load.toCompute))
	}
	return n, max(min(bytes, jobBurstBytes), largest)
}

// pull waits for one job, and takes with it those that are there. It returns none, and no
// error, if there are none for a while.
func (p *jobPuller) pull(ctx context.Context, n, bytes int) (jobs []*job, err error) {
	body := fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,"expires":%d,"no_wait":true}`, n, bytes, jobPullExpires)
	inbox, err := p.ask(p.api+"CONSUMER.MSG.NEXT."+p.queue.name+"."+jobConsumer, body, n)
	if err != nil {
		return nil, err
	}
	defer inbox.close()
	var end error
	for received, due := 0, n; received < due; {
		msg, err := inbox.receive(ctx, jobPullExpires+time.Second)
		if err != nil {
			return p.abandon(inbox, jobs), err
		}
		if msg.Reply != "" {
			jobs, received = p.hold(jobs, msg), received+1
			continue
		}
		// A cluster replicates a delivery before it sends it, so the status can come first.
		end, due = jobPullError(msg), 0
		if unsent, err := strconv.Atoi(msg.Header.Get("Nats-Pending-Messages")); err == nil {
			due = n - unsent
		}
	}
	return jobs, end
}

func jobPullError(status *nats.Msg) error {
	if code, description := jobStatus(status); code == jobStatusTimeout && description == "Request Timeout" {
		return nil
	} else if code == jobStatusConflict && strings.HasPrefix(description, "Exceeded MaxRequest") {
		return fmt.Errorf("%w: consumer %s refuses pulls: %s", ErrJobsDiffer, jobConsumer, description)
	}
	return jobStatusError(status)
}

// abandon ends a pull, and adds the jobs that were on their way. It listens until NATS has
// heard that it is to send no more. Any that it misses come again after AckWait.
func (p *jobPuller) abandon(inbox *jobInbox, jobs []*job) []*job {
	if p.nc.IsConnected() {
		_ = inbox.sub.Drain()
		_ = p.nc.FlushTimeout(jobCheckEvery)
	}
	inbox.close()
	for len(inbox.msgs) > 0 {
		jobs = p.hold(jobs, <-inbox.msgs)
	}
	return jobs
}

func (p *jobPuller) hold(jobs []*job, msg *nats.Msg) []*job {
	meta, err := msg.Metadata()
	if err != nil { // not a delivery
		return jobs
	}
	j := &job{
		stamp: newJobStamp(meta.Sequence.Stream, meta.Timestamp), deliveries: meta.NumDelivered,
		token: p.queue.token(msg.Subject), ack: msg.Reply, input: msg.Data,
	}
	if !p.leases.take(j) {
		return jobs
	}
	return append(jobs, j)
}
