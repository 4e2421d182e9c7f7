package batching

import (
	"context"
	"time"

	"github.com/batching/batching/internal/core"
)

const (
	maxFeedBacklog = 1 << 15 // batches, and their callers

	// These are of real time: no test should have to advance its FakeClock for them.
	feedPause    = time.Millisecond // between deliveries: a goroutine for each batch costs more than its metrics
	feedPatience = time.Second
)

// A feed carries notices from the workers to one observer. Its goroutine ends when
// a pause has brought none. It is guarded by pool.mu.
type feed struct {
	pending    []notice
	backlog    int // the batches in pending, and their callers
	delivering bool
	hurry      chan struct{} // closed to end the pauses, by whoever waits for delivering to end
	caughtUp   chan struct{} // made by the same

	// The goroutine's own.
	taken []notice
	next  int
}

// A notice is a finished batch, or the closing of its Queue.
type notice struct {
	BatchEvent
	started core.Time
	closed  bool
}

// postLocked queues a notice, and reports whether there was room for it.
func (o *Observation) postLocked(n *notice) bool {
	f := &o.feed
	if !n.closed {
		if f.backlog >= maxFeedBacklog {
			o.dropped.Add(1)
			return false
		}
		f.backlog += 1 + len(n.Callers)
	}
	f.pending = append(f.pending, *n)
	if !f.delivering {
		f.delivering, f.hurry = true, make(chan struct{})
		go o.deliver()
	}
	return true
}

func (o *Observation) deliver() {
	done := false
	defer func() {
		if !done { // the observer called runtime.Goexit
			go o.deliver()
		}
	}()
	for f := &o.feed; f.next < len(f.taken) || o.takeNotices(); o.pause() {
		origin := o.pool.alarm.wallOrigin()
		for f.next < len(f.taken) {
			n := &f.taken[f.next]
			f.next++
			if n.closed {
				o.call(n.Queue, func() { o.observer.Closed(n.Queue) })
				continue
			}
			n.Start = origin.Add(time.Duration(n.started))
			o.call(n.Queue, func() { o.observer.Batch(n.BatchEvent) })
		}
	}
	done = true
}

// pause lets notices gather, unless someone is waiting for them.
func (o *Observation) pause() {
	timer := time.NewTimer(feedPause)
	defer timer.Stop()
	select {
	case <-timer.C:
	case <-o.feed.hurry:
	}
}

// takeNotices exchanges the delivered notices for the pending ones, or ends the
// delivering.
func (o *Observation) takeNotices() bool {
	f := &o.feed
	spare := core.Emptied(f.taken)
	o.pool.mu.Lock()
	defer o.pool.mu.Unlock()
	f.taken, f.next, f.pending, f.backlog = f.pending, 0, spare, 0
	if f.delivering = len(f.taken) > 0; !f.delivering && f.caughtUp != nil {
		close(f.caughtUp)
		f.caughtUp = nil
	}
	return f.delivering
}

// awaitFeeds waits, within feedPatience and ctx, until the observers have heard all.
func awaitFeeds(ctx context.Context, observations ...*Observation) {
	if len(observations) == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, feedPatience)
	defer cancel()
	for _, o := range observations {
		if caughtUp := o.caughtUp(); caughtUp != nil {
			select {
			case <-caughtUp:
			case <-ctx.Done():
			}
		}
	}
}

// caughtUp returns a channel that is closed when nothing is left to deliver, or nil
// if nothing is.
func (o *Observation) caughtUp() <-chan struct{} {
	o.pool.mu.Lock()
	defer o.pool.mu.Unlock()
	if o.feed.delivering && o.feed.caughtUp == nil {
		o.feed.caughtUp = make(chan struct{})
		close(o.feed.hurry)
	}
	return o.feed.caughtUp
}
