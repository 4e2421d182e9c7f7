package batchingnats

import (
	"context"
	"errors"
	"log/slog"
	"sync/atomic"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/foreign"
)

// An outcome is what became of one item: a value or, if err is set, a failure.
type outcome[T any] struct {
	value T
	err   error
}

// doMany is the DoMany or TryDoMany of a stage.
type doMany[In, Out any] func(context.Context, []In) ([]Out, error)

// outcomes calls f under the rules of pipeline.Stage. The error is for the call as a
// whole, and there are then no outcomes.
func (f doMany[In, Out]) outcomes(ctx context.Context, in []In) (all []outcome[Out], err error) {
	defer func() {
		if recovered := recover(); recovered != nil {
			all, err = nil, foreign.PanicError(recovered)
		}
	}()
	out, errs, err := foreign.DoMany(ctx, f, in)
	if err != nil {
		return nil, err
	}
	all = make([]outcome[Out], len(in))
	for i := range all {
		if all[i].value = out[i]; errs != nil {
			all[i].err = errs[i]
		}
	}
	return all, nil
}

// A panicLog keeps the stacks of panics on the server, since no client gets them.
type panicLog struct {
	logger *slog.Logger
	model  string
	last   atomic.Pointer[batching.PanicError] // which all the items of a batch share
}

// note logs err if it is a panic.
func (l *panicLog) note(err error) {
	if p, ok := errors.AsType[*batching.PanicError](err); ok && p.Stack != nil && l.last.Swap(p) != p {
		l.logger.Error("batchingnats: panic", "model", l.model, "error", err, "stack", string(p.Stack))
	}
}
