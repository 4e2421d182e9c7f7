package batchingnats

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// A jobInbox receives the answers to requests that have many, for one goroutine.
//
// Package jetstream has such calls too, but they do not fit: a Fetch is limited in
// messages or in bytes and not in both, asynchronous publishes share one window and
// timeout with the rest of the user's program, and there is no read of many messages.
type jobInbox struct {
	link       *jobLink
	subject    string
	sub        *nats.Subscription
	msgs       chan *nats.Msg
	reconnects uint64 // of the connection, when it was last known to have lost nothing
}

// listen returns an inbox that holds n answers, on its subject followed by suffix.
func (l *jobLink) listen(suffix string, n int) (*jobInbox, error) {
	in := &jobInbox{link: l, subject: l.nc.NewInbox(), msgs: make(chan *nats.Msg, n), reconnects: l.nc.Stats().Reconnects}
	var err error
	in.sub, err = l.nc.ChanSubscribe(in.subject+suffix, in.msgs)
	return in, err
}

// ask sends a request that has at most n answers and a status.
func (l *jobLink) ask(subject string, body []byte, n int) (*jobInbox, error) {
	if err := l.connected(); err != nil {
		return nil, err
	}
	in, err := l.listen("", n+1)
	if err != nil {
		return nil, err
	}
	if err := l.nc.PublishRequest(subject, in.subject, body); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *jobInbox) close() { _ = in.sub.Unsubscribe() }

// receive returns the next answer, or an error if there is no more reason to expect one.
func (in *jobInbox) receive(ctx context.Context, patience time.Duration) (*nats.Msg, error) {
	select {
	case msg := <-in.msgs:
		return msg, nil
	default:
	}
	check := time.NewTicker(jobCheckEvery)
	defer check.Stop()
	for ; patience > 0; patience -= jobCheckEvery {
		select {
		case msg := <-in.msgs:
			return msg, nil
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-check.C:
		}
		if err := in.link.connected(); err != nil {
			return nil, err
		}
		if now := in.link.nc.Stats().Reconnects; now != in.reconnects {
			in.reconnects = now
			return nil, nats.ErrDisconnected
		}
	}
	return nil, nats.ErrTimeout
}

// The statuses with which a server ends its answers.
const (
	jobStatusEnd      = "204"
	jobStatusNotFound = "404"
	jobStatusTimeout  = "408"
	jobStatusConflict = "409"
)

func jobStatus(msg *nats.Msg) (code, description string) {
	return msg.Header.Get(natsStatusHeader), msg.Header.Get("Description")
}

// jobStatusError is for a status that its caller has no use for.
func jobStatusError(msg *nats.Msg) error {
	switch code, description := jobStatus(msg); code {
	case natsNoResponders:
		return nats.ErrNoResponders
	case jobStatusNotFound, jobStatusTimeout, jobStatusConflict, "429", "500":
		return fmt.Errorf("%w: %s %s", errJobBusy, code, description)
	default:
		return fmt.Errorf("%w: JetStream answered with status %q %s", ErrProtocol, code, description)
	}
}
