package batchingnats

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
)

// An exchange gets one request answered, in as many attempts as that takes. All but
// arrivals is its caller's own.
//
// If the client is Idempotent, each open attempt is relied on only until word of it is
// due. A request is thus copied when its server is silent or stuck, but not when that is
// merely slow, where copies would add to the load that makes it so.
type exchange struct {
	link  *link
	body  []byte
	items int  // the frames in body, or 0 if it is one bare input
	waits bool // for room

	// stranded, if set, is called while the request is with a stalled server, unless there
	// seemed to be no other.
	stranded func()

	arrivals []arrival     // guarded by link.mu
	arrived  chan struct{} // holds a token while there are arrivals that nobody is about to collect

	deadline time.Time     // of the context, or zero
	beat     time.Duration // between the heartbeats that it asks for; 0 for none
	timer    *time.Timer   // nil until it is needed
	next     *attempt      // waiting for the link to take it, or nil
	open     []*attempt    // sent, and not yet answered; more than one only if Idempotent
	heard    time.Time     // when a server last sent word, or an only attempt was made
	retryAt  time.Time     // before which no attempt is made
	refusals refusals
	aborted  error // of an attempt that may have run

	// These back the slices, for the usual single attempt.
	oneArrival [1]arrival
	oneOpen    [1]*attempt
}

// An attempt is one message with the request.
type attempt struct {
	exchange *exchange
	id       uint64
	msg      nats.Msg
	isCopy   bool          // of one that may yet be answered
	made     time.Time     // zero once its server has sent word
	patience time.Duration // for its first word
	due      time.Time     // of its next word
	frames   []frame       // of its reply so far
}

// run returns a frame for each item, or the error for them all.
func (x *exchange) run(ctx context.Context) ([]frame, error) {
	l := x.link
	x.arrived, x.arrivals, x.open = make(chan struct{}, 1), x.oneArrival[:0], x.oneOpen[:0]
	x.deadline, _ = ctx.Deadline()
	defer x.abandon()
	now := time.Now()
	x.beat = x.heartbeat(now)
	for ; ; now = time.Now() {
		wake, err := x.act(ctx, now)
		if err != nil {
			return nil, err
		}
		var outbox chan<- *attempt
		if x.next != nil {
			outbox = l.outbox
		}
		select {
		case outbox <- x.next:
			x.sent()
		case <-x.arrived:
			for _, arr := range l.collect(x) {
				if frames, err := x.take(arr); frames != nil || err != nil {
					return frames, err
				}
			}
		case <-wake:
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-l.life.ctx.Done():
			if err := context.Cause(l.life.ctx); !errors.Is(err, batching.ErrAborted) {
				return nil, x.lost(err)
			}
			return nil, batching.ErrAborted
		}
	}
}

// act does what is due, and returns what says when to act again. That is nil if the
// deadline comes first, so that a plain call needs no timer.
func (x *exchange) act(ctx context.Context, now time.Time) (wake <-chan time.Time, err error) {
	if at, ok := x.nextAttemptAt(); ok && !now.Before(at) {
		x.prepare(ctx, now)
		select { // usually the link is idle, which spares a round of the larger select
		case x.link.outbox <- x.next:
			x.sent()
		default:
		}
	}
	sendAt, sends := x.nextAttemptAt()
	silence := x.link.opts.MaxSilence
	at := x.heard.Add(silence)
	if awaits := x.next != nil || len(x.open) > 0; !awaits || sends && sendAt.Before(at) {
		at = sendAt
	} else if !now.Before(at) && len(x.arrived) == 0 {
		return nil, x.lost(fmt.Errorf("no word on %s for %v", x.link.subject, silence))
	}
	switch {
	case x.endsBy(at):
		return nil, nil
	case x.timer == nil:
		x.timer = time.NewTimer(at.Sub(now))
	default:
		x.timer.Reset(at.Sub(now))
	}
	return x.timer.C, nil
}

func (x *exchange) sent() { x.open, x.next = append(x.open, x.next), nil }

func (x *exchange) endsBy(t time.Time) bool { return !x.deadline.IsZero() && !x.deadline.After(t) }

// abandon stops listening for replies.
func (x *exchange) abandon() {
	if x.timer != nil {
		x.timer.Stop()
	}
	for _, a := range x.open {
		x.link.forget(a)
	}
	if x.next != nil {
		x.link.forget(x.next)
	}
}

// heartbeat returns how often the request's server is to send word.
func (x *exchange) heartbeat(now time.Time) time.Duration {
	opts := &x.link.opts
	switch beat := opts.MaxSilence / beatsPerSilence; {
	case opts.Idempotent && !x.deadline.IsZero():
		return min(beat, max(x.deadline.Sub(now)/beatsPerSilence, minHeartbeat))
	case x.stranded != nil:
		return min(beat, minStall)
	case x.endsBy(now.Add(opts.MaxSilence)):
		return 0
	default:
		return beat
	}
}

// nextAttemptAt returns when to make another attempt, if no word comes first.
func (x *exchange) nextAttemptAt() (at time.Time, ok bool) {
	if x.next != nil || len(x.open) > 0 && !x.link.opts.Idempotent {
		return at, false
	}
	at = x.retryAt
	for _, a := range x.open {
		if a.due.After(at) {
			at = a.due
		}
	}
	return at, true
}

// mayHaveRun reports whether an attempt was sent, and not refused.
func (x *exchange) mayHaveRun() bool { return len(x.open) > 0 || x.aborted != nil }

// lost returns the error for a request that will get no reply.
func (x *exchange) lost(cause error) error {
	if !x.mayHaveRun() {
		return fmt.Errorf("%w: %w", ErrNoServer, cause)
	}
	return fmt.Errorf("%w: %w", ErrNoReply, cause)
}

// prepare makes the next attempt.
func (x *exchange) prepare(ctx context.Context, now time.Time) {
	l, a := x.link, &attempt{exchange: x, made: now, isCopy: len(x.open) > 0}
	t := terms{
		heartbeat: x.beat, priority: batching.PriorityFromContext(ctx), items: x.items,
		despiteFull: x.refusals.despiteFull, despiteStalled: x.refusals.stalled >= maxAttempts,
	}
	if !x.deadline.IsZero() {
		t.timeout = max(x.deadline.Sub(now), 1)
	}
	if l.opts.Idempotent {
		t.receipt = min(receiptAfter, x.beat)
		a.patience = x.wordTimes().patience(t.receipt, x.beat)
		a.due = now.Add(a.patience + time.Duration(len(x.open))*a.patience/2)
	}
	header := nats.Header{}
	l.propagator.Inject(ctx, carrier(header))
	t.writeTo(header)
	a.msg = nats.Msg{Subject: l.subject, Reply: l.expect(a), Header: header, Data: x.body}
	if x.next = a; len(x.open) == 0 {
		x.heard = now
	}
}

func (x *exchange) wordTimes() *wordTimes {
	if x.items == 0 {
		return &x.link.single
	}
	return &x.link.chunk
}
