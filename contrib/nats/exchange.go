package batchingnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
)

// beatsPerSilence is how many heartbeats a server is asked for within MaxSilence.
const beatsPerSilence = 10

// An exchange gets one request answered, in as many attempts as that takes. All but
// arrivals is its caller's own.
type exchange struct {
	link  *link
	body  []byte
	items int  // the frames in body, or 0 if it is one bare input
	waits bool // for room

	arrivals []arrival     // guarded by link.mu
	arrived  chan struct{} // holds a token while there are arrivals that nobody is about to collect

	deadline time.Time     // of the context, or zero
	timer    *time.Timer   // nil until it is needed
	next     *attempt      // waiting for the link to take it, or nil
	open     []*attempt    // sent, and not yet answered; more than one only if Idempotent
	made     time.Time     // when the last attempt was
	heard    time.Time     // when a server last sent word, or an only attempt was made
	retryAt  time.Time     // if none is open
	overdue  time.Duration // how long after made a reply is, if Idempotent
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
	made     time.Time
	working  bool    // its server has sent a heartbeat
	frames   []frame // of its reply so far
}

// run returns a frame for each item, or the error for them all.
func (x *exchange) run(ctx context.Context) ([]frame, error) {
	l := x.link
	x.arrived, x.arrivals, x.open = make(chan struct{}, 1), x.oneArrival[:0], x.oneOpen[:0]
	x.deadline, _ = ctx.Deadline()
	defer x.abandon()
	for {
		wake, err := x.act(ctx, time.Now())
		if err != nil {
			return nil, err
		}
		var outbox chan<- *attempt
		if x.next != nil {
			outbox = l.outbox
		}
		select {
		case outbox <- x.next:
			x.open, x.next = append(x.open, x.next), nil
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
	sendAt, sends := x.nextAttemptAt()
	if sends && !now.Before(sendAt) {
		x.prepare(ctx, now)
		sends = false
	}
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

// nextAttemptAt returns when to make another attempt, if no reply comes first.
func (x *exchange) nextAttemptAt() (at time.Time, ok bool) {
	switch {
	case x.next != nil:
		return at, false
	case len(x.open) == 0:
		return x.retryAt, true
	case !x.link.opts.Idempotent:
		return at, false
	}
	missedBeat := max(x.heard.Sub(x.made), 0) + x.link.opts.MaxSilence/beatsPerSilence*3/2
	if x.isWorkedOnTwice() {
		return x.made.Add(missedBeat), true
	}
	return x.made.Add(min(missedBeat, x.overdue)), true
}

// lost returns the error for a request that will get no reply.
func (x *exchange) lost(cause error) error {
	if len(x.open) == 0 && x.aborted == nil {
		return fmt.Errorf("%w: %w", ErrNoServer, cause)
	}
	return fmt.Errorf("%w: %w", ErrNoReply, cause)
}

// prepare makes the next attempt.
func (x *exchange) prepare(ctx context.Context, now time.Time) {
	l := x.link
	t := terms{
		priority: batching.PriorityFromContext(ctx), items: x.items,
		despiteFull: x.refusals.despiteFull, despiteStalled: x.refusals.stalled >= maxAttempts,
	}
	if !x.deadline.IsZero() {
		t.timeout = max(x.deadline.Sub(now), 1)
	}
	if l.opts.Idempotent || !x.endsBy(now.Add(l.opts.MaxSilence)) {
		t.heartbeat = l.opts.MaxSilence / beatsPerSilence
	}
	header := nats.Header{}
	l.propagator.Inject(ctx, carrier(header))
	t.writeTo(header)
	x.next = &attempt{exchange: x, made: now}
	x.next.msg = nats.Msg{Subject: l.subject, Reply: l.expect(x.next), Header: header, Data: x.body}

	if x.made = now; len(x.open) > 0 {
		x.overdue = min(x.overdue+x.overdue/2, maxOverdue)
	} else if x.heard = now; l.opts.Idempotent {
		x.overdue = x.replyTimes().overdue(t.timeout)
	}
}

// isWorkedOnTwice reports whether the request is known to be slow, and not just unlucky.
func (x *exchange) isWorkedOnTwice() bool {
	working := 0
	for _, a := range x.open {
		if a.working {
			working++
		}
	}
	return working >= 2
}

func (x *exchange) replyTimes() *replyTimes {
	if x.items == 0 {
		return &x.link.single
	}
	return &x.link.chunk
}

// take deals with an arrival, and returns the frames or an error if that ends the exchange.
func (x *exchange) take(arr arrival) ([]frame, error) {
	a, l := arr.attempt, x.link
	if !slices.Contains(x.open, a) {
		return nil, nil
	}
	if arr.unsent != nil {
		if x.close(a) {
			return nil, cmp.Or(x.aborted, arr.unsent)
		}
		return nil, nil
	}
	if arr.msg.Header.Get("Status") == "503" {
		return nil, x.refused(a, fmt.Errorf("%w: nobody listens on %s", ErrNoServer, l.subject), false)
	}
	switch status := arr.msg.Header.Get(headerStatus); status {
	case statusWorking:
		a.working, x.heard = true, time.Now()
		return nil, nil
	case statusRefused, statusStalled:
		return nil, x.refused(a, decodeFailure(arr.msg.Data, l.errors), status == statusStalled)
	case statusFailed:
		err := decodeFailure(arr.msg.Data, l.errors)
		if l.opts.Idempotent && err == batching.ErrAborted { //nolint:errorlint // a wrapped one is the model's answer
			x.aborted = err
			return nil, x.refused(a, err, false)
		}
		return nil, err
	case "":
		return x.answered(a, arr.msg)
	default:
		return nil, fmt.Errorf("%w: the header %s is %.32q", ErrProtocol, headerStatus, status)
	}
}

// close ends an attempt, and reports whether it was the only one open.
func (x *exchange) close(a *attempt) bool {
	x.link.forget(a)
	x.open = slices.DeleteFunc(x.open, func(other *attempt) bool { return other == a })
	return len(x.open) == 0
}

// refused plans another attempt, or returns the error with which to give up.
func (x *exchange) refused(a *attempt, err error, stalled bool) error {
	if !x.close(a) || x.next != nil {
		return nil
	}
	pause, ok := x.refusals.note(err, stalled, x.waits, &x.link.retries)
	if !ok {
		return cmp.Or(x.aborted, err)
	}
	x.retryAt = time.Now().Add(pause)
	return nil
}

// answered takes a reply with results, and returns the frames if it is the last.
func (x *exchange) answered(a *attempt, msg *nats.Msg) ([]frame, error) {
	if x.heard = time.Now(); x.items == 0 {
		a.frames = []frame{{data: msg.Data}}
	} else {
		first, err := readInt(msg.Header, headerFirst, 0, int64(x.items-1))
		if err != nil {
			return nil, err
		}
		if int(first) != len(a.frames) { // NATS dropped the part before
			if !x.link.opts.Idempotent {
				return nil, x.lost(fmt.Errorf("the results from item %d on came without those before", first))
			}
			return nil, nil
		}
		if a.frames, err = appendFrames(slices.Grow(a.frames, x.items-len(a.frames)), msg.Data, x.items); len(a.frames) < x.items {
			return nil, err
		}
	}
	x.link.retries.earn()
	if x.link.opts.Idempotent {
		x.replyTimes().note(x.heard.Sub(a.made))
	}
	return a.frames, nil
}
