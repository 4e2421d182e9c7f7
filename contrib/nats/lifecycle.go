package batchingnats

import (
	"context"
	"errors"
	"sync"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
)

// A lifecycle is the Close and Shutdown of a server or client.
type lifecycle struct {
	ctx   context.Context // ends when the calls that are under way must give up
	abort context.CancelCauseFunc

	begin  sync.Once
	closed chan struct{} // after err is set
	err    error
}

func newLifecycle() *lifecycle {
	l := &lifecycle{closed: make(chan struct{})}
	l.ctx, l.abort = context.WithCancelCause(context.Background())
	return l
}

// shutdown waits for drain, which runs once. It runs on its own goroutine, since any
// method of a connection can block while NATS does not read.
func (l *lifecycle) shutdown(ctx context.Context, drain func() error) error {
	l.begin.Do(func() {
		go func() {
			defer close(l.closed)
			if err := drain(); !isGone(err) {
				l.err = err
			}
		}()
	})
	select {
	case <-l.closed:
		return l.err
	case <-ctx.Done():
		l.abort(batching.ErrAborted)
		return ctx.Err()
	}
}

// isGone reports whether err says that the connection's owner has closed it first.
func isGone(err error) bool {
	return errors.Is(err, nats.ErrConnectionClosed) || errors.Is(err, nats.ErrConnectionDraining) ||
		errors.Is(err, nats.ErrBadSubscription)
}

// onEnd calls f when a subscription has ended, after its last message. It may call f twice.
func onEnd(sub *nats.Subscription, f func()) {
	sub.SetClosedHandler(func(string) { f() })
	if !sub.IsValid() {
		f()
	}
}
