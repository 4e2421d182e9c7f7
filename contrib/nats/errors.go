package batchingnats

import (
	"errors"
	"fmt"
)

// What can go wrong on the way to a model and back. Match these with [errors.Is]. The
// model's own errors, and those of package batching, arrive as they are. So a model that
// calls another should not pass these on with %w, or its callers will take them for theirs.
var (
	// ErrNoServer means that nothing serves the model's subject, or that the request
	// could not be given to NATS. It has not run.
	ErrNoServer = errors.New("batchingnats: no server")

	// ErrNoReply means that a request was sent, and that ClientOptions.MaxSilence passed
	// or the connection was closed before its reply came. It may have run.
	ErrNoReply = errors.New("batchingnats: no reply")

	// ErrRequestTooLarge means that one encoded input is over the payload limit of the
	// NATS server. It has not run.
	ErrRequestTooLarge = errors.New("batchingnats: request is too large")

	// ErrReplyTooLarge means that an input has run, and that its encoded result is over
	// the payload limit of the NATS server.
	ErrReplyTooLarge = errors.New("batchingnats: reply is too large")

	// ErrCodec means that an input or result could not be encoded or decoded.
	ErrCodec = errors.New("batchingnats: codec failed")

	// ErrProtocol means that a message was not in the wire format.
	ErrProtocol = errors.New("batchingnats: malformed message")
)

var errNilConn = errors.New("batchingnats: the connection is nil")

func tooLarge(kind error, size, limit int) error {
	return fmt.Errorf("%w: it has %d bytes, and NATS has room for %d", kind, size, limit)
}
