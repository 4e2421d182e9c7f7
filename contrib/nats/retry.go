package batchingnats

import (
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/batching/batching"
)

const (
	// NATS picks a server at random. If one of three refuses everything, this many
	// attempts all go there for one call in 6,561.
	maxAttempts = 8

	firstBackoff = 100 * time.Microsecond
	maxBackoff   = 250 * time.Millisecond

	minOverdue = 20 * time.Millisecond
	maxOverdue = time.Hour
)

// refusals is how one request has been refused so far.
type refusals struct {
	total       int
	gone        int // no server, or one that was draining; since the last of another kind
	busy        int // full, or too late
	stalled     int // since the last of another kind
	despiteFull bool
}

// note counts a refusal, and returns the pause before the next attempt, if there is to
// be one. A request that waits for room goes on for ever: first to another server, then
// into the line of one, and while even that is full, at growing intervals.
func (r *refusals) note(err error, stalled, waits bool, budget *retryBudget) (pause time.Duration, ok bool) {
	if stalled {
		r.stalled++
		return 0, r.stalled <= maxAttempts
	}
	r.stalled = 0
	r.total++
	switch full := errors.Is(err, batching.ErrQueueFull); {
	case full || errors.Is(err, batching.ErrTooLate):
		r.gone = 0
		r.busy++
		ok = r.busy < maxAttempts && budget.spend()
		if !ok && full && waits {
			ok, r.despiteFull = true, true
		}
	default:
		r.gone++
		ok = r.gone < maxAttempts
	}
	return rand.N(min(firstBackoff<<min(r.total-1, 16), maxBackoff)), ok
}

// A retryBudget stops a client from multiplying the load when every server is busy: over
// time, it tries elsewhere at most twice for each answer that it gets.
type retryBudget struct {
	mu   sync.Mutex
	owed int
}

func (b *retryBudget) spend() bool {
	const burst = 1000
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.owed >= burst {
		return false
	}
	b.owed++
	return true
}

func (b *retryBudget) earn() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.owed = max(b.owed-2, 0)
}

// replyTimes learns how long replies take, with the moving averages of TCP (RFC 6298).
type replyTimes struct {
	mu              sync.Mutex
	mean, deviation time.Duration
}

func (r *replyTimes) note(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mean == 0 {
		r.mean, r.deviation = took, took/2
		return
	}
	r.deviation += ((took - r.mean).Abs() - r.deviation) / 4
	r.mean += (took - r.mean) / 8
}

// overdue returns how long to wait for a reply before asking again, given the time that
// the call has left, or 0 if it has no deadline.
func (r *replyTimes) overdue(left time.Duration) time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.mean > 0:
		return max(2*r.mean+4*r.deviation, minOverdue)
	case left > 0:
		return min(max(left/16, minOverdue), maxOverdue)
	default:
		return maxOverdue
	}
}
