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

	// A server is asked for so many heartbeats within MaxSilence and, if the client is
	// Idempotent, within the deadline too. The first of those comes after receiptAfter.
	beatsPerSilence = 10
	receiptAfter    = 25 * time.Millisecond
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

// wordTimes learns how long the first word of a server takes, be it a heartbeat or the
// reply, with the moving averages of TCP (RFC 6298).
type wordTimes struct {
	mu              sync.Mutex
	mean, deviation time.Duration
}

func (r *wordTimes) note(took time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mean == 0 {
		r.mean, r.deviation = took, took/2
		return
	}
	r.deviation += ((took - r.mean).Abs() - r.deviation) / 4
	r.mean += (took - r.mean) / 8
}

// patience returns how long to wait for the first word, given when that was asked for.
func (r *wordTimes) patience(receipt, beat time.Duration) time.Duration {
	const untaught = 250 * time.Millisecond
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.mean == 0 {
		return min(untaught, 2*beat)
	}
	return max(2*r.mean+4*r.deviation, 2*receipt)
}
