package batchingnats

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching/internal/foreign"
	"github.com/batching/batching/pipeline"
)

const (
	queueGroup     = "batching"
	maxIdleRunners = 256
)

// ServerOptions configures a [Server]. The zero value is useful.
type ServerOptions struct {
	// MaxItems and MaxBytes cap the inputs that the server holds at once, from their
	// arrival to their reply. Beyond them it is full, whatever room its model has.
	// While it holds less than half of each, it takes a request of any size. Bytes are
	// those of the requests. 0 means 16,384 items and 64 MiB.
	MaxItems, MaxBytes int

	// Logger gets the stacks of panics, and the replies that could not be sent. Nil
	// means [slog.Default].
	Logger *slog.Logger
}

// A Server answers the requests for one model, as one of any number that share them.
// Its methods are safe for concurrent use.
type Server struct {
	nc     *nats.Conn
	sub    *nats.Subscription
	life   *lifecycle
	gate   gate
	answer func(context.Context, *request) ending
	errors []error // Model.Errors
	log    panicLog
	mute   atomic.Bool // the last reply could not be sent

	unsubscribed chan struct{}

	// A runner is a goroutine that serves requests. Some wait for the next one, since
	// growing a new stack for each took a tenth of the server's time.
	runners sync.WaitGroup
	handoff chan *request
	idle    atomic.Int32
}

// Serve answers the model's requests with a stage: a Batcher, a Swappable, a pipeline's
// Graph, or anything else with their DoMany. Requests run concurrently, so those of all
// clients meet in its batches. If nc is connected, Serve returns once NATS sends it requests.
//
// Close the server first, then the stage and the connection, which remain the caller's.
func (m Model[In, Out]) Serve(nc *nats.Conn, stage pipeline.Stage[In, Out], opts ServerOptions) (*Server, error) {
	subject, err := m.Subject()
	switch {
	case err != nil:
		return nil, err
	case nc == nil:
		return nil, errNilConn
	case stage == nil:
		return nil, errors.New("batchingnats: the stage is nil")
	case opts.MaxItems < 0:
		return nil, fmt.Errorf("batchingnats: ServerOptions.MaxItems is %d, want at least 0", opts.MaxItems)
	case opts.MaxBytes < 0:
		return nil, fmt.Errorf("batchingnats: ServerOptions.MaxBytes is %d, want at least 0", opts.MaxBytes)
	}
	s := &Server{nc: nc, life: newLifecycle(), errors: m.Errors, unsubscribed: make(chan struct{}), handoff: make(chan *request)}
	s.gate.limit = load{cmp.Or(opts.MaxItems, 1<<14), cmp.Or(opts.MaxBytes, 64<<20)}
	s.log.logger, s.log.model = cmp.Or(opts.Logger, slog.Default()), m.Name
	h := newHandler(s, m, stage)
	s.answer = h.answer
	if h.queue != nil {
		s.gate.runTime = func() time.Duration { return h.queue.Stats().RunTime }
	}

	earlier := nc.LastError()
	if s.sub, err = nc.QueueSubscribe(subject, queueGroup, s.receive); err != nil {
		return nil, fmt.Errorf("batchingnats: subscribing to %s: %w", subject, err)
	}
	onEnd(s.sub, sync.OnceFunc(func() { close(s.unsubscribed) }))
	if err := cmp.Or(s.flush(), denial(nc, earlier, subject)); err != nil {
		return nil, errors.Join(fmt.Errorf("batchingnats: subscribing to %s: %w", subject, err), s.Close())
	}
	return s, nil
}

// denial returns NATS's refusal of a subscription that has been flushed, if there is one.
// That arrives on its own, and leaves the subscription looking valid.
func denial(nc *nats.Conn, earlier error, subject string) error {
	err := nc.LastError()
	if errors.Is(err, nats.ErrPermissionViolation) && !errors.Is(err, earlier) && strings.Contains(err.Error(), `"`+subject+`"`) {
		return err
	}
	return nil
}

// receive is the subscription's callback. Those run one at a time, so it must not wait
// for the model.
func (s *Server) receive(msg *nats.Msg) {
	if msg.Reply == "" {
		return
	}
	r := &request{server: s, msg: msg, arrived: time.Now()}
	var err error
	if r.terms, err = readTerms(msg.Header); err != nil {
		r.fail(statusFailed, err)
		return
	}
	switch err := s.gate.admit(r.load(), r.despiteStalled, r.arrived); {
	case err == nil:
		s.dispatch(r)
	case errors.Is(err, errStalled):
		r.fail(statusStalled, err)
	default:
		r.fail(statusRefused, err)
	}
}

func (s *Server) dispatch(r *request) {
	select {
	case s.handoff <- r:
	default:
		s.runners.Go(func() {
			for ; r != nil; r = s.awaitRequest() {
				s.serve(r)
				r = nil // or an idle runner would keep its message
			}
		})
	}
}

// awaitRequest returns nil if the runner is to end.
func (s *Server) awaitRequest() *request {
	defer s.idle.Add(-1)
	if s.idle.Add(1) > maxIdleRunners {
		return nil
	}
	select {
	case r := <-s.handoff:
		return r
	case <-s.unsubscribed:
		return nil
	}
}

func (s *Server) serve(r *request) {
	how, returned := unrun, false
	defer func() {
		if !returned {
			r.fail(statusFailed, foreign.PanicError(recover()))
		}
		s.gate.leave(r.load(), how, r.arrived, time.Now())
	}()
	if r.heartbeat > 0 {
		defer r.beat()()
	}
	ctx := s.life.ctx
	if r.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, r.arrived.Add(r.timeout))
		defer cancel()
	}
	how, returned = s.answer(ctx, r), true
}

// Close leaves the queue group, sends the requests that are still on their way to other
// servers, and returns when those that it had taken are answered. It may be called more
// than once.
func (s *Server) Close() error { return s.Shutdown(context.Background()) }

// Shutdown is [Server.Close] with a limit. If ctx ends first, it cancels the calls of the
// stage, whose clients get batching.ErrAborted, and returns the error of ctx. A later
// Close waits until they have been told.
func (s *Server) Shutdown(ctx context.Context) error {
	s.gate.close()
	return s.life.shutdown(ctx, func() error {
		_ = s.sub.Drain() // fails only if the subscription has ended
		<-s.unsubscribed
		s.runners.Wait()
		return s.flush()
	})
}

// flush waits until NATS has all that was sent, unless there is no connection to wait on.
func (s *Server) flush() error {
	if !s.nc.IsConnected() {
		return nil
	}
	return s.nc.Flush()
}
