package main

import (
	"errors"
	"runtime"
	"sync/atomic"

	"github.com/batching/batching"
)

// A record follows one call. Only its items point to it, so that keeping account
// takes no memory once the call has left the pool.
type record struct {
	lane     *lane
	key      string // of all its items
	priority batching.Priority
	demand   int // its summed sizes, or 0 if not even an idle queue would have taken it

	// marks has a bit for each unit of the call that has reached a callback, and
	// refusedMark. Whoever sets a bit sees the others, so it does not matter which
	// of two events that exclude each other comes first.
	marks atomic.Uint64
}

const refusedMark = 1 << 63

// Priorities go from -highest to highest.
const highest batching.Priority = 1

// An item is a task, a piece of one, or a batcher's input. It is also the result
// for that input, so that a result that goes astray shows.
type item struct {
	call  *record
	size  int
	unit  int  // its first bit in marks
	units int  // one for each unit of a task's size; one for a batcher's input
	batch fate // of a batch that it is first in
	split fate

	// What its callback returned for it. Nothing but the pool orders the callback's
	// write before the caller's read, and the race detector checks that it does.
	ran bool
	err error
}

// unmeasurable is the size of an item whose Size panics.
const unmeasurable = -2

func (it *item) Size() int {
	if it.size == unmeasurable {
		panic("unmeasurable")
	}
	return it.size
}

func (it *item) key() string { return it.call.key }

// arrive records that the item has reached its one callback, or been dropped.
func (it *item) arrive(f *faults) {
	bits := uint64(1<<it.units-1) << it.unit
	switch before := it.call.marks.Or(bits); {
	case before&bits != 0:
		f.add("%v: an item ran twice", it.call.lane)
	case before&refusedMark != 0:
		f.add("%v: an item ran after its call was refused", it.call.lane)
	}
}

// refuse records that nothing of the call was admitted.
func (r *record) refuse(f *faults, err error) {
	if r.marks.Or(refusedMark) != 0 {
		f.add("%v: a call that ran was refused with %v", r.lane, err)
	}
}

// mayDrop reports whether a call's work can have the outcome in place of running.
func (r *record) mayDrop(o outcome) bool {
	return o == evicted && r.priority < highest || o == tooLate && r.lane.opts.LatencyTarget > 0
}

// A fate is how a callback ends.
type fate uint8

const (
	succeeds fate = iota
	fails
	panics
	exits
	miscounts // returns too few results or pieces
	failsSome // returns a BatchError
	numFates
)

// newErr returns an error that no other callback has, or nil.
func (f fate) newErr() error {
	switch f {
	case fails, panics:
		return errors.New("injected")
	case exits:
		return errExited
	case miscounts:
		return errMiscounted
	default:
		return nil
	}
}

// These stand for errors that the pool makes up.
var (
	errExited     = errors.New("the callback called Goexit")
	errMiscounted = errors.New("the callback returned too few")
)

// act ends a callback with the error from newErr.
func (f fate) act(err error) error {
	switch f {
	case fails:
		return err
	case panics:
		panic(err)
	case exits:
		runtime.Goexit()
	}
	return nil
}
