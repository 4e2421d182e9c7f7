package batchingnats

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
)

// An arrival is a reply to an attempt, or the reason why that was never sent.
type arrival struct {
	attempt *attempt
	msg     *nats.Msg
	unsent  error
}

// take deals with an arrival, and returns the frames or an error if that ends the exchange.
func (x *exchange) take(arr arrival) ([]frame, error) {
	a, l := arr.attempt, x.link
	switch {
	case !slices.Contains(x.open, a):
		return nil, nil
	case arr.unsent != nil:
		x.close(a)
		return nil, x.giveUp(arr.unsent)
	case arr.msg.Header.Get(natsStatusHeader) == natsNoResponders:
		return nil, x.refused(a, fmt.Errorf("%w: nobody listens on %s", ErrNoServer, l.subject), false)
	}
	switch status := arr.msg.Header.Get(headerStatus); status {
	case statusWorking, statusStuck:
		if x.hear(a); status == statusStuck {
			a.due = x.heard
			if x.stranded != nil && x.refusals.stalled < maxAttempts {
				x.stranded()
			}
		}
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
		x.hear(a)
		return x.answered(a, arr.msg)
	default:
		return nil, fmt.Errorf("%w: the header %s is %.32q", ErrProtocol, headerStatus, status)
	}
}

// hear notes that the server of an attempt is alive.
func (x *exchange) hear(a *attempt) {
	if x.heard = time.Now(); !x.link.opts.Idempotent {
		return
	}
	if !a.made.IsZero() {
		x.wordTimes().note(x.heard.Sub(a.made))
	}
	a.made, a.due = time.Time{}, x.heard.Add(x.beat+max(x.beat/2, a.patience))
}

func (x *exchange) close(a *attempt) {
	x.link.forget(a)
	x.open = slices.DeleteFunc(x.open, func(other *attempt) bool { return other == a })
}

// refused plans another attempt, or returns the error with which to give up.
func (x *exchange) refused(a *attempt, err error, stalled bool) error {
	x.close(a)
	pause, ok := x.refusals.note(err, stalled, x.waits, &x.link.retries)
	if x.refusals.stalled >= maxAttempts && len(x.open) > 0 { // a stalled server has the request already
		x.refusals.stalled, ok = 0, false
	}
	if !ok {
		return x.giveUp(err)
	}
	if x.retryAt = time.Now().Add(pause); !stalled {
		x.heard = x.retryAt
	}
	return nil
}

// giveUp returns the error for a request that no server takes. But while an attempt may
// yet be answered it returns nil, and leaves the next to a heartbeat later.
func (x *exchange) giveUp(err error) error {
	if len(x.open) == 0 && x.next == nil {
		return cmp.Or(x.aborted, err)
	}
	x.retryAt = time.Now().Add(x.beat)
	return nil
}

// answered takes a reply with results, and returns the frames if it is the last.
func (x *exchange) answered(a *attempt, msg *nats.Msg) ([]frame, error) {
	if x.items == 0 {
		a.frames = []frame{{data: msg.Data}}
	} else {
		first, err := readInt(msg.Header, headerFirst, 0, int64(x.items-1))
		if err != nil {
			return nil, err
		}
		if int(first) != len(a.frames) { // NATS dropped the part before
			if x.link.opts.Idempotent {
				return nil, nil
			}
			return nil, x.lost(fmt.Errorf("the results from item %d on came without those before", first))
		}
		if a.frames, err = appendFrames(slices.Grow(a.frames, x.items-len(a.frames)), msg.Data, x.items); len(a.frames) < x.items {
			return nil, err
		}
	}
	x.link.retries.earn()
	return a.frames, nil
}
