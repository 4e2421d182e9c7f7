package batchingnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/nats-io/nats.go"
	"go.opentelemetry.io/otel/propagation"

	"github.com/batching/batching"
)

// defaultMaxPayload stands in for the limit of a connection that has not been made yet.
const defaultMaxPayload = 1 << 20

// A link is the untyped part of a client: it sends messages, and sorts the replies.
//
// nats.Conn.Request would take only the first reply to a message. And since a publish
// blocks while NATS does not read, a goroutine of the link's makes it, and no caller.
type link struct {
	nc         *nats.Conn
	subject    string
	opts       ClientOptions
	errors     []error // Model.Errors
	propagator propagation.TextMapPropagator

	life       *lifecycle
	inbox      string // the prefix of the reply subjects
	sub        *nats.Subscription
	outbox     chan *attempt
	sender     sync.WaitGroup
	maxPayload atomic.Int64

	retries       retryBudget
	single, chunk wordTimes
	window        *replyWindow

	mu       sync.Mutex
	closed   bool
	calls    sync.WaitGroup // added to under mu
	lastID   uint64
	attempts map[uint64]*attempt // that await a reply
}

func (l *link) open() (err error) {
	if l.nc == nil {
		return errNilConn
	}
	l.life, l.inbox = newLifecycle(), l.nc.NewInbox()+"."
	l.outbox, l.attempts = make(chan *attempt), map[uint64]*attempt{}
	l.maxPayload.Store(l.nc.MaxPayload())
	l.window = newReplyWindow(l.opts.BytesInFlight, l.payloadLimit())
	if l.sub, err = l.nc.Subscribe(l.inbox+"*", l.receive); err != nil {
		return fmt.Errorf("batchingnats: subscribing to replies: %w", err)
	}
	onEnd(l.sub, func() { l.life.abort(nats.ErrConnectionClosed) })
	l.sender.Go(l.send)
	return nil
}

func (l *link) payloadLimit() int { return int(cmp.Or(l.maxPayload.Load(), defaultMaxPayload)) }

// enter begins a call, which calls.Done ends.
func (l *link) enter(ctx context.Context) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return batching.ErrClosed
	}
	l.calls.Add(1)
	return nil
}

func (l *link) isClosed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.closed
}

// expect has the replies to an attempt sent to its exchange, and returns their subject.
func (l *link) expect(a *attempt) string {
	l.mu.Lock()
	l.lastID++
	a.id, l.attempts[l.lastID] = l.lastID, a
	l.mu.Unlock()
	var digits [13]byte
	return l.inbox + string(strconv.AppendUint(digits[:0], a.id, 36))
}

func (l *link) forget(a *attempt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.attempts, a.id)
}

func (l *link) send() {
	for {
		select {
		case a := <-l.outbox:
			if a.exchange.items > 0 {
				l.maxPayload.Store(l.nc.MaxPayload()) // which a reconnection may have changed
			}
			if err := l.publish(a); err != nil {
				l.deliver(a.id, arrival{unsent: l.explain(err, &a.msg)})
			}
		case <-l.life.ctx.Done():
			return
		}
	}
}

// publish leaves no copy to the buffer of a connection that is lost: they would pile up
// there, and all run when it is back.
func (l *link) publish(a *attempt) error {
	if a.isCopy && !l.nc.IsConnected() {
		return nats.ErrDisconnected
	}
	return l.nc.PublishMsg(&a.msg)
}

// explain returns the caller's error for a publish that has failed.
func (l *link) explain(err error, msg *nats.Msg) error {
	switch {
	case errors.Is(err, nats.ErrMaxPayload):
		return tooLarge(ErrRequestTooLarge, msg.Size()-len(msg.Subject)-len(msg.Reply), int(l.nc.MaxPayload()))
	case errors.Is(err, nats.ErrHeadersNotSupported) && !l.nc.IsConnected(): // it has met no server yet
		err = nats.ErrDisconnected
	}
	return fmt.Errorf("%w: sending to %s: %w", ErrNoServer, l.subject, err)
}

// receive is the subscription's callback.
func (l *link) receive(msg *nats.Msg) {
	if id, err := strconv.ParseUint(strings.TrimPrefix(msg.Subject, l.inbox), 36, 64); err == nil {
		l.deliver(id, arrival{msg: msg})
	}
}

// deliver never waits, so that one slow caller holds up no other.
func (l *link) deliver(id uint64, arr arrival) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if arr.attempt = l.attempts[id]; arr.attempt == nil {
		return
	}
	x := arr.attempt.exchange
	if x.arrivals = append(x.arrivals, arr); len(x.arrivals) == 1 {
		x.arrived <- struct{}{}
	}
}

// collect follows each receive from x.arrived.
func (l *link) collect(x *exchange) []arrival {
	l.mu.Lock()
	defer l.mu.Unlock()
	arrivals := x.arrivals
	x.arrivals = nil
	return arrivals
}

func (l *link) shutdown(ctx context.Context) error {
	l.mu.Lock()
	l.closed = true
	l.mu.Unlock()
	return l.life.shutdown(ctx, func() error {
		l.calls.Wait()
		l.life.abort(batching.ErrClosed)
		l.sender.Wait()
		return l.sub.Unsubscribe()
	})
}
