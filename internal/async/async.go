// Package async lets package pipeline give a batcher items without parking a
// goroutine for them, and keeps that out of the root package's API.
package async

import "context"

// A Submitter is a batcher.
type Submitter[In, Out any] interface {
	// Submit begins a DoMany of at least one item, whose results go to out. Both
	// slices are the batcher's until Wait has returned.
	//
	// It neither blocks nor calls a size, key or trace function, so a worker may call
	// it. If the items would need such a function, a wait for room or a verdict on their
	// deadline, or would be refused, it returns nil and changes nothing: the caller
	// then uses DoMany.
	Submit(ctx context.Context, in []In, out []Out, l Listener) Call
}

// A Listener hears that a call is over: at most once, under no lock, and perhaps
// before Submit has returned. Its owner must watch the call's context, since it may
// hear nothing once that has ended.
type Listener interface {
	// Over must not block or run users' functions, since it may be on a worker. If
	// every item has succeeded, Wait returns at once and may be called from here.
	Over(succeeded bool)
}

// A Call is the items of one Submit.
type Call interface {
	// Wait is the rest of the DoMany, and must be called once, with the context that
	// Submit had. errs is by item, or nil if none has failed; err is for them all.
	Wait(ctx context.Context) (errs []error, err error)
}

// Unwrap returns the Submitter behind a *batching.Batcher or *batching.Swappable.
// The root package sets it. It has no type parameters, as no variable can.
var Unwrap func(batcher any) (submitter any)
