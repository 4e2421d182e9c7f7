package batchingnats

import (
	"fmt"
	"sync"
	"time"

	"github.com/batching/batching"
)

// A model has stalled when it has had work and answered nothing for stallFactor times
// as long as its recent answers took, and for at least minStall.
const (
	stallFactor = 4
	minStall    = 250 * time.Millisecond
)

var errStalled = fmt.Errorf("%w: the model has stopped answering", batching.ErrQueueFull)

// A load is what requests hold of a server.
type load struct{ items, bytes int }

// A gate decides whether a server takes a request.
//
// A queue group ignores load, and the queue of a stuck model does not stay full, since
// its callers' deadlines empty it. So a stalled server turns requests away, but for one
// at a time, which finds out whether it has recovered.
type gate struct {
	limit   load
	runTime func() time.Duration // of the stage's finished batches; nil if it cannot say

	mu          sync.Mutex
	held        load
	closed      bool
	silentSince time.Time     // the first admission or last answer; zero while nothing is owed
	neglectful  bool          // a request has run out of time since the last answer
	slowest     time.Duration // of the recent answers
	ran         time.Duration // what runTime said last
}

// An ending is what became of a request that was admitted: the highest of its items'.
type ending uint8

const (
	unrun     ending = iota // it says nothing of the model
	neglected               // its time ran out
	answered                // with results or errors
)

// admit returns nil if leave is to follow. A request of any size is taken while less than
// half of the limits is held, so that a trickle of small ones does not keep it out for ever.
func (g *gate) admit(l load, despiteStalled bool, now time.Time) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case g.closed:
		return batching.ErrClosed
	case g.held.items == 0:
	case !despiteStalled && g.stalledLocked(now):
		return errStalled
	case g.held.items < g.limit.items/2 && g.held.bytes < g.limit.bytes/2:
	case l.items > g.limit.items-g.held.items || l.bytes > g.limit.bytes-g.held.bytes:
		return batching.ErrQueueFull
	}
	if g.silentSince.IsZero() {
		g.silentSince = now
	}
	g.held = load{g.held.items + l.items, g.held.bytes + l.bytes}
	return nil
}

// stalled is for a request that the gate holds.
func (g *gate) stalled(now time.Time) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.stalledLocked(now)
}

func (g *gate) stalledLocked(now time.Time) bool {
	if now.Sub(g.silentSince) <= max(minStall, stallFactor*g.slowest) {
		return false
	}
	if g.runTime != nil { // long chunks take turns, and many batches may finish before one of them does
		if ran := g.runTime(); ran != g.ran {
			g.ran, g.silentSince = ran, now
			return false
		}
	}
	return true
}

func (g *gate) leave(l load, how ending, admitted, now time.Time) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.held = load{g.held.items - l.items, g.held.bytes - l.bytes}
	switch how {
	case answered:
		g.silentSince, g.neglectful = now, false
		g.slowest = max(now.Sub(admitted), g.slowest-g.slowest/8)
	case neglected:
		g.neglectful = true
	}
	if g.held.items == 0 && !g.neglectful {
		g.silentSince = time.Time{}
	}
}

// close refuses all further requests.
func (g *gate) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}
