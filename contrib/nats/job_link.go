package batchingnats

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	jobPatience   = 5 * time.Second        // after which a request counts as lost
	jobCheckEvery = 250 * time.Millisecond // how soon a waiter notices what became of its connection
	jobFirstPause = 2 * time.Millisecond
	jobLastPause  = 500 * time.Millisecond
	jobWarnEvery  = 30 * time.Second

	// jobBurstBytes bounds what is on its way to or from NATS for one call. A server drops
	// a client for which 64 MiB are waiting.
	jobBurstBytes = 4 << 20
)

// errJobBusy is a refusal by JetStream that may not last.
var errJobBusy = errors.New("JetStream is unavailable")

// A jobLink talks to JetStream, and tries again for as long as that may help.
type jobLink struct {
	js     jetstream.JetStream
	nc     *nats.Conn
	api    string // the prefix of JetStream's subjects, with the last dot
	logger *slog.Logger
	model  string
}

func newJobLink(js jetstream.JetStream, logger *slog.Logger, model string) *jobLink {
	l := &jobLink{js: js, nc: js.Conn(), api: jetstream.DefaultAPIPrefix, logger: logger, model: model}
	if opts := js.Options(); opts.Domain != "" {
		l.api = "$JS." + opts.Domain + ".API."
	} else if opts.APIPrefix != "" {
		l.api = strings.TrimSuffix(opts.APIPrefix, ".") + "."
	}
	return l
}

// failed gives an error of NATS its context.
func (l *jobLink) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("batchingnats: %s the jobs of %q: %w", doing, l.model, err)
}

// checkSize returns kind, with the numbers, if a body cannot be stored.
func (l *jobLink) checkSize(body []byte, kind error) error {
	if limit := int(l.nc.MaxPayload()) - jobHeadroom; len(body) > limit {
		return tooLarge(kind, len(body), limit)
	}
	return nil
}

// jobPassingCodes are the errors of JetStream's API that a restart, an election or load explains.
var jobPassingCodes = []jetstream.ErrorCode{
	10008,        // the cluster is unavailable
	10009,        // not the leader
	10118, 10119, // the stream or the consumer is offline
	10167,                                                                                    // too many requests
	jetstream.JSErrCodeJetStreamNotEnabled, jetstream.JSErrCodeJetStreamNotEnabledForAccount, // as during a shutdown
	jetstream.JSErrCodeStreamWrongLastSequenceConstant, // a write to the subject is not yet replicated
}

// jobMayPass reports whether trying again can help.
func jobMayPass(err error) bool {
	if api, ok := errors.AsType[*jetstream.APIError](err); ok && slices.Contains(jobPassingCodes, api.ErrorCode) {
		return true
	}
	if _, ok := errors.AsType[net.Error](err); ok { // a write can fail before the connection knows it is lost
		return true
	}
	return jobUnanswered(err) || jobIsAny(err, errJobBusy, nats.ErrDisconnected, nats.ErrReconnectBufExceeded, io.ErrClosedPipe)
}

func jobUnanswered(err error) bool {
	return errors.Is(err, nats.ErrNoResponders) || errors.Is(err, nats.ErrTimeout) || errors.Is(err, context.DeadlineExceeded)
}

func jobGone(err error) bool {
	return errors.Is(err, jetstream.ErrStreamNotFound) || errors.Is(err, jetstream.ErrConsumerNotFound)
}

// connected returns an error unless a message would be sent now. Nothing is left to the
// connection's buffer, from which it would go out long after its caller has given up.
func (l *jobLink) connected() error {
	switch l.nc.Status() {
	case nats.CONNECTED:
		return nil
	case nats.CLOSED:
		return nats.ErrConnectionClosed
	case nats.DRAINING_SUBS, nats.DRAINING_PUBS:
		return nats.ErrConnectionDraining
	default:
		return nats.ErrDisconnected
	}
}

// retry calls f, with a time limit, until it works or fails for good.
func (l *jobLink) retry(ctx context.Context, f func(context.Context) error) error {
	var backoff jobBackoff
	for wasGone := false; ; {
		err := l.try(ctx, f)
		switch gone := jobGone(err); {
		case err == nil:
			return nil
		case gone && !wasGone: // a server that is stopping may say so too
			wasGone, backoff.pause = true, jobCheckEvery
		case gone || !jobMayPass(err):
			return err
		default:
			wasGone = false
		}
		if err := l.pause(ctx, &backoff, err); err != nil {
			return err
		}
	}
}

func (l *jobLink) try(ctx context.Context, f func(context.Context) error) error {
	if err := l.connected(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, jobPatience)
	defer cancel()
	return f(ctx)
}

// overcome is for a message to a stream, or to its consumer if that is not empty, that
// has met with cause. It returns nil when it is time to send the message again.
//
// A deleted stream is as silent as one whose server is starting, so it asks which it is.
func (l *jobLink) overcome(ctx context.Context, b *jobBackoff, cause error, stream, consumer string) error {
	if !jobMayPass(cause) {
		return cause
	}
	if err := l.pause(ctx, b, cause); err != nil || !jobUnanswered(cause) {
		return err
	}
	return l.retry(ctx, func(ctx context.Context) (err error) {
		if consumer != "" {
			_, err = l.js.Consumer(ctx, stream, consumer)
		} else {
			_, err = l.js.Stream(ctx, stream)
		}
		return err
	})
}

// pause waits before another try. If ctx ends first, the error says what it waited for.
func (l *jobLink) pause(ctx context.Context, b *jobBackoff, cause error) error {
	if now := time.Now(); b.warned.IsZero() {
		b.warned = now
	} else if now.Sub(b.warned) > jobWarnEvery {
		b.warned = now
		l.logger.Warn("batchingnats: still waiting for JetStream", "model", l.model, "error", cause)
	}
	err := b.sleep(ctx)
	if err != nil && !errors.Is(cause, err) {
		return fmt.Errorf("%w, after: %s", err, cause.Error())
	}
	return err
}

// A jobBackoff is a pause that doubles. The zero value is the shortest.
type jobBackoff struct {
	pause  time.Duration
	warned time.Time
}

func (b *jobBackoff) next() time.Duration {
	pause := max(b.pause, jobFirstPause)
	b.pause = min(2*pause, jobLastPause)
	return pause
}

func (b *jobBackoff) sleep(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(b.next()):
	}
	return ctx.Err()
}
