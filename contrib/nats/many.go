package batchingnats

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/foreign"
)

// DoMany runs any number of items, and returns their results in order. They travel in
// chunks that fit the payload limit, several at once and to any servers, and wait for
// room like [Client.Do]. It neither changes in nor hands it on.
//
// If any item fails, is too large or cannot be encoded, the others still run: DoMany
// returns all the results, and a *batching.BatchError indexed like in. If a chunk fails
// as a whole, no more are sent, and the unsent items have its error too. Should no chunk
// have been answered, that error is returned alone, with no results, as is that of ctx.
func (c *Client[In, Out]) DoMany(ctx context.Context, in []In) ([]Out, error) {
	if err := c.link.enter(ctx); err != nil {
		return nil, err
	}
	defer c.link.calls.Done()
	m := &many[In, Out]{client: c, out: make([]Out, len(in)), slots: make(chan struct{}, c.link.opts.ChunksInFlight)}
	m.send(ctx, in)

	if m.errs == nil {
		return m.out, nil
	}
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) { // a server may have seen that first
		return nil, cmp.Or(ctx.Err(), context.DeadlineExceeded)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if m.halt != nil && !m.answered {
		return nil, m.halt
	}
	return m.out, &batching.BatchError{Errs: m.errs}
}

// A many is one call of DoMany.
type many[In, Out any] struct {
	client *Client[In, Out]
	out    []Out
	slots  chan struct{} // holds a token for each chunk under way

	mu       sync.Mutex
	errs     []error // nil until an item fails
	halt     error   // of a chunk that failed as a whole; one that may have run, if any did
	haltRan  bool    // that chunk may have
	answered bool    // some chunk was answered
}

// A chunk is the items of one request.
type chunk struct {
	indexes  []int
	body     []byte
	reserved int64 // of the link's window
}

// send encodes the items no further ahead than the next chunk, and waits for all replies.
func (m *many[In, Out]) send(ctx context.Context, in []In) {
	var running sync.WaitGroup
	defer running.Wait()
	l := m.client.link
	room, most := l.chunkRoom(ctx), l.chunkItems()
	var next chunk
	for i := range in {
		data, err := m.client.model.Inputs.encode("input", in[i])
		f := frame{data: data}
		if err == nil && f.size() > room {
			err = tooLarge(ErrRequestTooLarge, len(data), room-frameOverhead)
		}
		if err = cmp.Or(ctx.Err(), err); err != nil {
			if m.fail(err, i); ctx.Err() != nil {
				return
			}
			continue
		}
		if len(next.indexes) == most || len(next.body)+f.size() > room {
			if !m.acquire(ctx, &next, i) {
				return
			}
			full := next
			running.Go(func() { m.run(ctx, full) })
			next = chunk{indexes: make([]int, 0, len(full.indexes)), body: make([]byte, 0, len(full.body))}
			most = l.chunkItems()
		}
		next.indexes, next.body = append(next.indexes, i), f.appendTo(next.body)
	}
	if len(next.indexes) > 0 && m.acquire(ctx, &next, len(in)) {
		m.run(ctx, next)
	}
}

func (l *link) chunkItems() int { return min(l.opts.ChunkSize, l.window.chunkItems()) }

// chunkRoom returns the most bytes that the body of a chunk can have.
func (l *link) chunkRoom(ctx context.Context) int {
	trace := &nats.Msg{Header: nats.Header{}}
	l.propagator.Inject(ctx, carrier(trace.Header))
	return l.payloadLimit() - requestHeaderRoom - trace.Size()
}

// acquire waits until c may be sent. If the call has halted instead, it fails c and the
// items from rest on.
func (m *many[In, Out]) acquire(ctx context.Context, c *chunk, rest int) bool {
	m.slots <- struct{}{} // every chunk ends with ctx, so this need not watch it
	window := m.client.link.window
	var halt error
	if c.reserved, halt = window.reserve(ctx, len(c.indexes)); halt == nil {
		m.mu.Lock()
		halt = m.halt
		m.mu.Unlock()
		if halt == nil {
			return true
		}
		window.release(c.reserved, nil)
	}
	for i := rest; i < len(m.out); i++ {
		c.indexes = append(c.indexes, i)
	}
	m.fail(unsentError{halt}, c.indexes...)
	return false
}

// An unsentError is for the items that a call had not sent when it halted.
type unsentError struct{ halt error }

func (e unsentError) Error() string { return "batchingnats: not sent, after: " + e.halt.Error() }
func (e unsentError) Unwrap() error { return e.halt }

// run frees what acquire has taken.
func (m *many[In, Out]) run(ctx context.Context, c chunk) {
	x := &exchange{link: m.client.link, body: c.body, items: len(c.indexes), waits: true}
	if !x.link.opts.Idempotent { // no copy will bring the results
		x.stranded = func() { // or one stalled server would soon have the whole window, and the others nothing
			x.link.window.release(c.reserved, nil)
			c.reserved = 0
		}
	}
	var (
		frames   []frame
		err      error
		returned bool
	)
	defer func() {
		if !returned { // the propagator panicked, or it or the codec called runtime.Goexit
			err = foreign.PanicError(recover())
		}
		m.settle(c, err, x.mayHaveRun())
		x.link.window.release(c.reserved, frames)
		<-m.slots
	}()
	frames, err = x.run(ctx)
	for i, f := range frames {
		if out, err := m.client.decode(f); err != nil {
			m.fail(err, c.indexes[i])
		} else {
			m.out[c.indexes[i]] = out
		}
	}
	returned = true
}

// settle records the error of a whole chunk, or that it was answered.
func (m *many[In, Out]) settle(c chunk, err error, mayHaveRun bool) {
	if err != nil {
		m.fail(err, c.indexes...)
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err == nil {
		m.answered = true
	} else if !m.haltRan {
		m.halt, m.haltRan = err, mayHaveRun && !saysNothingRan(err)
	}
}

// saysNothingRan is for the error of a stage, which may be a Client or wrap a Batcher.
func saysNothingRan(err error) bool { return isRefusal(err) || errors.Is(err, ErrNoServer) }

func (m *many[In, Out]) fail(err error, indexes ...int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.errs == nil {
		m.errs = make([]error, len(m.out))
	}
	for _, i := range indexes {
		m.errs[i] = err
	}
}
