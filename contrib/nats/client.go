package batchingnats

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"
)

// ClientOptions configures a [Client]. The zero value is useful.
type ClientOptions struct {
	// Idempotent says that it is safe to run an input twice, as it is for most models.
	// A request whose server falls silent or is stuck is then sent again, and the first
	// reply counts, so that such a server fails no call. Without it, a request is sent
	// again only if a server has refused it.
	Idempotent bool

	// MaxSilence is how long a call waits without a word from the server that has it,
	// before it fails with [ErrNoReply]. Servers send word while they work, so it is no
	// limit on the model's time. It is at least 100 ms, and 0 means 10 s.
	MaxSilence time.Duration

	// ChunkSize is the most items that DoMany sends in one request, at most 65,536, and
	// ChunksInFlight the most requests of one call that are under way. 0 means 128 and 16.
	ChunkSize, ChunksInFlight int

	// BytesInFlight caps the results that all calls of DoMany await, going by the size of
	// recent ones. Keep the sum for a connection's clients below the NATS server's
	// max_pending, 64 MiB by default. 0 means 32 MiB.
	BytesInFlight int
}

// resolve returns the options with their defaults, or an error that names the one at fault.
func (o ClientOptions) resolve() (ClientOptions, error) {
	o.MaxSilence = cmp.Or(o.MaxSilence, 10*time.Second)
	o.ChunkSize, o.ChunksInFlight = cmp.Or(o.ChunkSize, 128), cmp.Or(o.ChunksInFlight, 16)
	o.BytesInFlight = cmp.Or(o.BytesInFlight, 32<<20)
	switch least := beatsPerSilence * minHeartbeat; {
	case o.MaxSilence < least:
		return o, fmt.Errorf("batchingnats: ClientOptions.MaxSilence is %v, want at least %v", o.MaxSilence, least)
	case o.ChunkSize < 0 || o.ChunkSize > maxChunkItems:
		return o, fmt.Errorf("batchingnats: ClientOptions.ChunkSize is %d, want 0 to %d", o.ChunkSize, maxChunkItems)
	case o.ChunksInFlight < 0:
		return o, fmt.Errorf("batchingnats: ClientOptions.ChunksInFlight is %d, want at least 0", o.ChunksInFlight)
	case o.BytesInFlight < 0:
		return o, fmt.Errorf("batchingnats: ClientOptions.BytesInFlight is %d, want at least 0", o.BytesInFlight)
	}
	return o, nil
}

// A Client calls a model wherever it is served, as if it were a local Batcher. It is a
// pipeline.Stage. Its methods are safe for concurrent use.
//
// The deadline, batching.Priority and trace context of a call travel with it. A caller
// whose context ends returns at once with that error. The server lets go of its items
// at the deadline, but does not hear of an earlier cancellation.
type Client[In, Out any] struct {
	model Model[In, Out]
	link  *link
}

// NewClient returns a client of the model, which need not be served yet. Close the
// client, or nc, to release it.
func (m Model[In, Out]) NewClient(nc *nats.Conn, opts ClientOptions) (*Client[In, Out], error) {
	subject, err := m.Subject()
	if err != nil {
		return nil, err
	}
	if opts, err = opts.resolve(); err != nil {
		return nil, err
	}
	l := &link{nc: nc, subject: subject, opts: opts, errors: m.Errors, propagator: m.propagator()}
	if err := l.open(); err != nil {
		return nil, err
	}
	return &Client[In, Out]{m, l}, nil
}

// Do runs one item on some server, and returns its result. It tries other servers in
// place of one that is full or draining, and if all seem full it waits for room.
func (c *Client[In, Out]) Do(ctx context.Context, in In) (Out, error) { return c.do(ctx, in, true) }

// TryDo is like [Client.Do], but returns batching.ErrQueueFull instead of waiting for room.
func (c *Client[In, Out]) TryDo(ctx context.Context, in In) (Out, error) { return c.do(ctx, in, false) }

func (c *Client[In, Out]) do(ctx context.Context, in In, wait bool) (out Out, err error) {
	if err := c.link.enter(ctx); err != nil {
		return out, err
	}
	defer c.link.calls.Done()
	body, err := c.model.Inputs.encode("input", in)
	if err != nil {
		return out, err
	}
	x := &exchange{link: c.link, body: body, waits: wait}
	frames, err := x.run(ctx)
	if err != nil {
		return out, err
	}
	return c.decode(frames[0])
}

func (c *Client[In, Out]) decode(f frame) (out Out, err error) {
	if f.failed {
		return out, decodeFailure(f.data, c.model.Errors)
	}
	return c.model.Outputs.decode("result", f.data)
}

// Close refuses new calls with batching.ErrClosed, and returns when those that are under
// way have. It may be called more than once, and leaves the connection open.
func (c *Client[In, Out]) Close() error { return c.Shutdown(context.Background()) }

// Shutdown is [Client.Close] with a limit. If ctx ends first, the callers get
// batching.ErrAborted, and it returns the error of ctx.
func (c *Client[In, Out]) Shutdown(ctx context.Context) error { return c.link.shutdown(ctx) }
