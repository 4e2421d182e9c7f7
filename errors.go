package batching

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Match these with [errors.Is]: some are returned wrapped, with the numbers.
//
// A callback's error reaches callers as it is. One that gets ErrQueueFull or
// ErrClosed from another queue should not pass it on with %w, or its callers will
// take their own work for refused.
var (
	// ErrQueueFull means that there is no room now. Nothing of the call was
	// admitted, so it is safe to try again or elsewhere.
	ErrQueueFull = errors.New("batching: queue is full")

	// ErrTaskTooLarge means that the work would not fit even in the empty queue.
	ErrTaskTooLarge = errors.New("batching: task is too large")

	// ErrInvalidSize means that a [Task] gave a size below 1, or the function of
	// [WithSize] a negative one.
	ErrInvalidSize = errors.New("batching: invalid size")

	// ErrClosed means that the queue or pool is closed. Nothing of the call was
	// admitted, so it is safe to send elsewhere.
	ErrClosed = errors.New("batching: closed")

	// ErrAborted means that the call was admitted, but that Shutdown ran out of
	// time before it was answered, or Close found none of its devices in service. Its
	// items may or may not have run.
	ErrAborted = errors.New("batching: aborted")

	// ErrEvicted means that the task was admitted, and then had to give up its room
	// to one of higher [Priority]. It has not run.
	ErrEvicted = errors.New("batching: evicted for work of higher priority")

	// ErrTooLate means that the task could not have finished within the queue's
	// LatencyTarget, or by its context's deadline. It has not run.
	ErrTooLate = errors.New("batching: cannot finish in time")

	// ErrNestedCall means that a batch's callback, with the batch's context, made
	// a call that would wait for a worker of its own pool. If every worker did so,
	// none would be left to wait for. Give the inner model its own pool.
	ErrNestedCall = errors.New("batching: call from a batch would wait on its own pool")
)

// A BatchError gives each input its own outcome. A [BatchFunc] returns one to
// fail some items and not others, and DoMany returns one when any item failed.
type BatchError struct {
	Errs []error // one entry an input, nil where it worked
}

func (e *BatchError) Error() string {
	for i, err := range e.Errs {
		if err != nil {
			return fmt.Sprintf("batching: %d of %d items failed; item %d: %v", len(e.Unwrap()), len(e.Errs), i, err)
		}
	}
	return fmt.Sprintf("batching: 0 of %d items failed", len(e.Errs))
}

// Unwrap returns the entries that are not nil.
func (e *BatchError) Unwrap() []error {
	var errs []error
	for _, err := range e.Errs {
		if err != nil {
			errs = append(errs, err)
		}
	}
	return errs
}

// A PanicError reports that a function given to this package panicked, or called
// [runtime.Goexit] on a worker.
type PanicError struct {
	Value any    // what was given to panic; after Goexit, an error that says so
	Stack []byte // of the goroutine, at that moment
}

func (e *PanicError) Error() string { return fmt.Sprintf("batching: panic: %v", e.Value) }

// Unwrap returns Value if it is an error.
func (e *PanicError) Unwrap() error {
	err, _ := e.Value.(error)
	return err
}

var errGoexit = errors.New("runtime.Goexit was called")

// guard calls user code, and stores its error or its panic in *err. Goexit is
// stored too but cannot be stopped: guard then does not return, and only
// deferred calls and the worker's successor see *err.
func guard(err *error, f func() error) {
	returned := false
	defer func() {
		if !returned {
			*err = newPanicError(recover())
		}
	}()
	*err = f()
	returned = true
}

func newPanicError(recovered any) error {
	if recovered == nil {
		recovered = errGoexit
	}
	return &PanicError{Value: recovered, Stack: debug.Stack()}
}
