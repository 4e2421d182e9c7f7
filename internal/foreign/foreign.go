// Package foreign holds what package pipeline and contrib/nats both do around users'
// code. That module may be older than this one in a user's build, so what is exported
// here may only be added to.
package foreign

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/batching/batching"
)

// DoMany calls that method of a stage, and checks what it returns against the rules of
// pipeline.Stage. errs is by input or nil, and err is for them all.
func DoMany[In, Out any](ctx context.Context, doMany func(context.Context, []In) ([]Out, error), in []In) (out []Out, errs []error, err error) {
	out, err = doMany(ctx, in)
	if err != nil {
		switch byInput, ok := errors.AsType[*batching.BatchError](err); {
		case !ok:
			return nil, nil, err
		case byInput == nil: // a nil pointer in a non-nil error
		case len(byInput.Errs) != len(in) || len(out) != len(in):
			return nil, nil, fmt.Errorf("the stage returned %d results and a BatchError with %d entries for %d inputs: %s",
				len(out), len(byInput.Errs), len(in), err.Error())
		default:
			errs = byInput.Errs
		}
	}
	if len(out) != len(in) {
		return nil, nil, fmt.Errorf("the stage returned %d results for %d inputs", len(out), len(in))
	}
	return out, errs, nil
}

var errGoexit = errors.New("runtime.Goexit was called")

// PanicError is for the deferred functions of code that has not returned, which still
// see the stack at fault. If they have recovered nil, it has called runtime.Goexit.
func PanicError(recovered any) error {
	if recovered == nil {
		recovered = errGoexit
	}
	return &batching.PanicError{Value: recovered, Stack: debug.Stack()}
}
