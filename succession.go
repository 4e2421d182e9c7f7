package batching

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
)

// A succession is the versions behind a handle, whose queues are of type Q.
//
// A version is published before its predecessor is closed, so a call that finds a
// queue closed and the same version still current knows that the handle is closed.
type succession[Q any] struct {
	current atomic.Pointer[version[Q]] // written under mu
	pool    *Pool
	turn    chan struct{} // holds a token while a version is being warmed

	mu     sync.Mutex
	live   map[*version[Q]]struct{} // open, and not yet released
	closed bool
}

// A version is a queue with the model that it runs.
type version[Q any] struct {
	queue   Q
	station *station // of queue
	warmUp  func(context.Context) error
	release func() error // may be nil

	retiring bool          // guarded by succession.mu
	released chan struct{} // closed after err is set
	err      error         // of release
}

// An opener makes the queue of a version. With an error, only release is set.
type opener[Q any] func(*Pool) (*version[Q], error)

// start installs the first version. If that fails, nobody will close the handle,
// so it waits for the release whatever becomes of ctx.
func (s *succession[Q]) start(ctx context.Context, p *Pool, open opener[Q]) error {
	s.pool, s.turn, s.live = p, make(chan struct{}, 1), map[*version[Q]]struct{}{}
	err := s.swap(ctx, open)
	if err != nil {
		for _, v := range s.close() {
			<-v.released
		}
	}
	return err
}

// successor returns the version that is to get a call which v has refused with
// err, or nil if the refusal stands.
func (s *succession[Q]) successor(v *version[Q], err error) *version[Q] {
	if err != ErrClosed { //nolint:errorlint // a wrapped one comes from user code, which must not run again
		return nil
	}
	if next := s.current.Load(); next != v {
		return next
	}
	return nil
}

func (s *succession[Q]) swap(ctx context.Context, open opener[Q]) error {
	v, err := open(s.pool)
	if err != nil {
		return v.discard(err)
	}
	if err := s.adopt(ctx, v); err != nil {
		_ = v.station.shutdown(context.Background()) // it is empty
		return v.discard(err)
	}
	outgoing, err := s.install(ctx, v)
	if outgoing != nil {
		s.retire(outgoing)
		outgoing.await(ctx)
	}
	return err
}

// adopt makes it the handle's duty to release v.
func (s *succession[Q]) adopt(ctx context.Context, v *version[Q]) error {
	if scopeOf(ctx).within(s.pool) {
		return ErrNestedCall
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return ErrClosed
	}
	v.released, s.live[v] = make(chan struct{}), struct{}{}
	return nil
}

// install warms v and makes it current. It returns the version that is to go: the
// one before, if any, or with an error v itself.
func (s *succession[Q]) install(ctx context.Context, v *version[Q]) (outgoing *version[Q], err error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return v, ctx.Err()
	}
	if err := v.warmUp(ctx); err != nil {
		return v, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return v, ErrClosed
	}
	return s.current.Swap(v), nil
}

// retire drains and releases v in the background, unless that has begun. Those who
// wait for it may give up, and a later Close waits again.
func (s *succession[Q]) retire(v *version[Q]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if v.retiring {
		return
	}
	v.retiring = true
	go func() {
		defer close(v.released)
		defer s.forget(v) // also after runtime.Goexit

		// With a context that can end, the callers wait for a device that is out of
		// service, instead of being aborted.
		ctx, cancel := context.WithCancel(context.Background())
		defer cancel()
		_ = v.station.shutdown(ctx) // whoever has aborted it hears of that
		v.callRelease()
	}()
}

// forget follows the release of v, and logs an error that Close will not return.
func (s *succession[Q]) forget(v *version[Q]) {
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.live, v)
	}()
	if v.err != nil && v != s.current.Load() {
		v.station.log("batching: Release failed", v.err)
	}
}

// close refuses further versions, and returns those not yet released.
func (s *succession[Q]) close() []*version[Q] {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed = true
	return slices.Collect(maps.Keys(s.live))
}

func (s *succession[Q]) shutdown(ctx context.Context) error {
	if scopeOf(ctx).within(s.pool) {
		return ErrNestedCall
	}
	live := s.close()
	var stations []*station
	for _, v := range live {
		s.retire(v)
		stations = append(stations, v.station)
	}
	err := s.pool.drain(ctx, func() []*station { return stations })
	last := s.current.Load()
	for _, v := range append(live, last) {
		if !v.await(ctx) {
			return ctx.Err()
		}
	}
	return last.withReleaseError(err)
}

// await waits until v is released or ctx ends, and reports whether v is released.
func (v *version[Q]) await(ctx context.Context) bool {
	select {
	case <-v.released:
	case <-ctx.Done():
	}
	return isClosed(v.released)
}

func (v *version[Q]) callRelease() {
	if v.release != nil {
		guard(&v.err, v.release)
	}
}

// discard releases a version that the handle has refused with err.
func (v *version[Q]) discard(err error) error {
	v.callRelease()
	return v.withReleaseError(err)
}

func (v *version[Q]) withReleaseError(err error) error {
	if v.err == nil {
		return err
	}
	return errors.Join(err, fmt.Errorf("batching: Release: %w", v.err))
}
