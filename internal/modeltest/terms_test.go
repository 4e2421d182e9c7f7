package modeltest

import (
	"errors"
	"fmt"

	"github.com/batching/batching"
)

// This file has the terms that the model and the system share.

type poolSpec struct {
	Workers int
	Policy  policy
	Devices []batching.Device
}

type queueSpec struct {
	Front   front
	Options batching.QueueOptions
	Fail    ending // how Handler.Fail ends, or absent

	Keyed       bool // it has WithKey or Handler.Key
	Prioritized bool // its calls may have a priority
}

// hasKinds reports whether several batches can be filling at once.
func (s *queueSpec) hasKinds() bool { return s.Keyed || s.Prioritized || s.Options.BucketByLength }

// A front is a way to put work into a pool.
type front string

const (
	unsplitQueue front = "unsplit queue"
	eagerQueue   front = "eager queue"
	lazyQueue    front = "lazy queue"
	plainBatcher front = "batcher"
	sizedBatcher front = "sized batcher"
)

func (f front) isBatcher() bool { return f == plainBatcher || f == sizedBatcher }
func (f front) splits() bool    { return f == eagerQueue || f == lazyQueue }

// A method is the name of one that submits work.
type method string

const (
	schedule     method = "Schedule"
	trySchedule  method = "TrySchedule"
	scheduleWait method = "ScheduleWait"
	do           method = "Do"
	tryDo        method = "TryDo"
	doMany       method = "DoMany"
	tryDoMany    method = "TryDoMany"
)

func (m method) waits() bool { return m == scheduleWait || m == do || m == doMany }
func (m method) many() bool  { return m == doMany || m == tryDoMany }

// An ending is how a callback ends.
type ending string

const (
	absent     ending = ""
	succeeds   ending = "succeeds"
	fails      ending = "fails"
	panics     ending = "panics"
	exits      ending = "calls Goexit"
	miscounts  ending = "returns too few"      // a BatchFunc or Split
	missizes   ending = "returns a wrong size" // a Split
	failsSome  ending = "fails every other"    // a BatchFunc, by a BatchError, as are the next two
	failsNone  ending = "fails none"
	misreports ending = "reports too many"
)

// err returns what those who depend on a callback are told, if the culprit is the
// first item that it was given.
func (e ending) err(culprit item) error {
	switch e {
	case fails:
		return itemError{culprit}
	case panics:
		return panickedError{culprit}
	case exits:
		return errExited
	case miscounts, missizes, misreports:
		return errMalformed
	default:
		return nil
	}
}

// An item is a task, a piece of one, or a batcher's input. It is also the result
// for that input, so that a result that goes astray shows.
type item struct {
	call  int // from 1
	index int // in the call
	piece int // from 1; 0 for a whole
	size  int
	key   int
}

// unmeasurable is the size of an item whose Size panics.
const unmeasurable = -2

func (it item) Size() int {
	if it.size == unmeasurable {
		panic(it)
	}
	return it.size
}

// weight is the room that an item takes once it is admitted.
func (it item) weight() int { return max(it.size, 1) }

func (it item) String() string {
	if it.piece > 0 {
		return fmt.Sprintf("%d/%d(%d)", it.call, it.piece, it.size)
	}
	return fmt.Sprintf("%d.%d(%d)", it.call, it.index, it.size)
}

// cut returns the pieces of the given sizes.
func (it item) cut(sizes []int) []item {
	pieces := make([]item, len(sizes))
	for i, size := range sizes {
		pieces[i] = item{call: it.call, piece: i + 1, size: size, key: it.key}
	}
	return pieces
}

// An itemError is what a callback returns.
type itemError struct{ Culprit item }

func (e itemError) Error() string { return fmt.Sprint("error at ", e.Culprit) }

// A panickedError stands for a PanicError whose value is an item.
type panickedError struct{ Culprit item }

func (e panickedError) Error() string { return fmt.Sprint("panic at ", e.Culprit) }

var (
	errExited    = errors.New("PanicError for Goexit")
	errNoReturn  = errors.New("the caller's goroutine exited")
	errMalformed = errors.New("an error of no exported kind")
)
