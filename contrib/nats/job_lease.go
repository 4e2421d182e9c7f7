package batchingnats

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A job is one delivery. It belongs to one goroutine at a time, from the pull to its answer.
type job struct {
	stamp      jobStamp
	token      string
	ack        string // the subject for its answer
	input      []byte
	deliveries uint64

	record   jobRecord // what is known against it
	known    bool      // the record has been looked up
	recorded bool      // in the stream of attempts
	wasAside uint64    // the sequence under which an earlier submission is set aside, or 0
	result   []byte
	err      error // of its last run
	computed bool  // guarded by jobLeases.mu
}

// The answers to a delivery. If one is lost, the job comes again after AckWait.
var (
	jobAck        = []byte("+ACK")
	jobNak        = []byte("-NAK")
	jobInProgress = []byte("+WPI")
)

func jobNakAfter(delay time.Duration) []byte {
	return fmt.Appendf(nil, `-NAK {"delay": %d}`, delay.Nanoseconds())
}

// jobLeases are the jobs that a worker holds.
type jobLeases struct {
	nc    *nats.Conn
	freed chan struct{} // has a token if the load has fallen

	mu   sync.Mutex
	jobs map[jobStamp]*job
	load jobLoad
}

type jobLoad struct {
	jobs, bytes int
	toCompute   int // jobs that are in the stage, or may yet enter it
}

func newJobLeases(nc *nats.Conn) *jobLeases {
	return &jobLeases{nc: nc, freed: make(chan struct{}, 1), jobs: map[jobStamp]*job{}}
}

// take holds j, unless it is held already, as when NATS has not heard from the worker in time.
func (l *jobLeases) take(j *job) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.jobs[j.stamp] != nil {
		return false
	}
	l.jobs[j.stamp] = j
	l.load.jobs++
	l.load.bytes += len(j.input)
	l.load.toCompute++
	return true
}

func (l *jobLeases) held() jobLoad {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.load
}

// computed notes that jobs need no more room in the stage.
func (l *jobLeases) computed(jobs []*job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, j := range jobs {
		l.computedLocked(j)
	}
	l.signal()
}

func (l *jobLeases) computedLocked(j *job) {
	if !j.computed {
		j.computed = true
		l.load.toCompute--
	}
}

// release answers jobs and lets go of them. With both under the lock, no report of
// progress follows an answer, where it would replace a delay with AckWait.
func (l *jobLeases) release(answer []byte, jobs ...*job) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, j := range jobs {
		_ = l.nc.Publish(j.ack, answer)
		l.computedLocked(j)
		delete(l.jobs, j.stamp)
		l.load.jobs--
		l.load.bytes -= len(j.input)
	}
	l.signal()
}

func (l *jobLeases) all() []*job {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Values(l.jobs))
}

func (l *jobLeases) signal() {
	select {
	case l.freed <- struct{}{}:
	default:
	}
}

// renew reports progress on all the jobs three times an ackWait, until ctx ends.
func (l *jobLeases) renew(ctx context.Context, ackWait time.Duration) {
	tick := time.NewTicker(max(ackWait, jobMinDuration) / 3)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
		if !l.nc.IsConnected() { // or else the reports would fill the connection's buffer
			continue
		}
		l.mu.Lock()
		for _, j := range l.jobs {
			_ = l.nc.Publish(j.ack, jobInProgress)
		}
		l.mu.Unlock()
	}
}
