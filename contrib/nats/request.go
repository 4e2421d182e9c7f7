package batchingnats

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
)

// A request is a message that a server has received, and the ways to reply to it.
type request struct {
	terms
	server  *Server
	msg     *nats.Msg
	arrived time.Time
}

func (r *request) load() load { return load{max(r.items, 1), r.msg.Size()} }

// frames returns the encoded inputs.
func (r *request) frames() ([]frame, error) {
	if r.items == 0 {
		return []frame{{data: r.msg.Data}}, nil
	}
	frames, err := appendFrames(make([]frame, 0, min(r.items, len(r.msg.Data)/frameOverhead)), r.msg.Data, r.items)
	switch {
	case err != nil:
		return nil, err
	case len(frames) != r.items:
		return nil, fmt.Errorf("%w: it has %d frames, and %s is %d", ErrProtocol, len(frames), headerItems, r.items)
	case slices.ContainsFunc(frames, func(f frame) bool { return f.failed }):
		return nil, fmt.Errorf("%w: a frame of the request is an error", ErrProtocol)
	}
	return frames, nil
}

// beat tells the client at each heartbeat that the request is not lost, until stop.
func (r *request) beat() (stop func()) {
	var (
		mu    sync.Mutex
		timer *time.Timer // nil once stopped
	)
	mu.Lock()
	defer mu.Unlock()
	timer = time.AfterFunc(min(cmp.Or(r.receipt, r.heartbeat), r.heartbeat), func() {
		mu.Lock()
		defer mu.Unlock()
		if timer != nil {
			status := statusWorking
			if r.server.gate.stalled(time.Now()) {
				status = statusStuck
			}
			_ = r.publish(nats.Header{headerStatus: {status}}, nil) // the reply will fail too, and be logged
			timer.Reset(r.heartbeat)
		}
	})
	return func() {
		mu.Lock()
		defer mu.Unlock()
		timer.Stop()
		timer = nil
	}
}

// fail answers the whole request with an error.
func (r *request) fail(status string, err error) {
	r.replyWhole(status, r.server.failure(err).data)
}

// reply answers item i of the request with result(i), in as many messages as that takes.
func (r *request) reply(result func(i int) frame) {
	if r.items == 0 {
		if f := result(0); f.failed {
			r.replyWhole(statusFailed, f.data)
		} else {
			r.replyWhole("", f.data)
		}
		return
	}
	var body []byte
	first, room := 0, int(r.server.nc.MaxPayload())-replyHeaderRoom
	send := func(next int) {
		r.logUnsent(r.publish(nats.Header{headerFirst: {strconv.Itoa(first)}}, body))
		first, body = next, body[:0]
	}
	for i := range r.items {
		f := result(i)
		if f.size() > room {
			f = r.server.failure(tooLarge(ErrReplyTooLarge, len(f.data), room-frameOverhead))
		}
		if len(body)+f.size() > room {
			send(i)
		}
		body = f.appendTo(body)
	}
	send(r.items)
}

// replyWhole sends the only reply, whose status is empty for a result.
func (r *request) replyWhole(status string, body []byte) {
	var header nats.Header
	if status != "" {
		header = nats.Header{headerStatus: {status}}
	}
	err := r.publish(header, body)
	if errors.Is(err, nats.ErrMaxPayload) {
		f := r.server.failure(tooLarge(ErrReplyTooLarge, len(body), int(r.server.nc.MaxPayload())))
		err = r.publish(nats.Header{headerStatus: {statusFailed}}, f.data)
	}
	r.logUnsent(err)
}

func (r *request) publish(header nats.Header, body []byte) error {
	return r.server.nc.PublishMsg(&nats.Msg{Subject: r.msg.Reply, Header: header, Data: body})
}

// logUnsent logs the first of a run of replies that could not be sent.
func (r *request) logUnsent(err error) {
	s := r.server
	if failed := err != nil; s.mute.Load() != failed && s.mute.CompareAndSwap(!failed, failed) && failed {
		s.log.logger.Error("batchingnats: replies cannot be sent", "model", s.log.model, "error", err)
	}
}

// failure encodes an error for a client, and logs the stack that it leaves out.
func (s *Server) failure(err error) frame {
	s.log.note(err)
	return frame{failed: true, data: encodeFailure(err, s.errors)}
}
