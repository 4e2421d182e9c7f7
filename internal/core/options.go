package core

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"math/bits"
	"runtime"
	"slices"
	"time"
)

const (
	defaultBatchSize = 1000
	defaultDepth     = 10
)

// QueueOptions has the fields of batching.QueueOptions, which documents them
// and converts to it.
type QueueOptions struct {
	Name               string
	MaxBatchSize       int
	LatencyTarget      time.Duration
	BatchTimeout       time.Duration
	MaxEnqueuedBatches int
	MaxTaskSize        int
	MaxInFlight        int
	Weight             int
	Devices            []string
	Needs              map[string]int64
	MaxBatchItems      int
	AllowedSizes       []int
	Rounding           Rounding
	PadToLongest       bool
	BucketByLength     bool
	SeparatePriorities bool
	IsolateFailures    bool
}

// A Shape says how a queue's entries relate to its users' tasks.
type Shape uint8

const (
	// Indivisible entries are one task each, whose size is its number of rows.
	Indivisible Shape = iota
	// Splittable entries are one such task or one piece of it each.
	Splittable
	// Sized entries are one row each, whose size is its length.
	Sized
	// Runs are entries of size n that stand for n tasks of size 1.
	Runs
)

// Resolve checks o and returns it with the defaults filled in. The result shares
// no memory with o.
func (o QueueOptions) Resolve(shape Shape) (QueueOptions, error) {
	if err := errors.Join(
		notNegative("QueueOptions.MaxBatchSize", o.MaxBatchSize),
		notNegative("QueueOptions.BatchTimeout", o.BatchTimeout),
		notNegative("QueueOptions.MaxEnqueuedBatches", o.MaxEnqueuedBatches),
		notNegative("QueueOptions.MaxTaskSize", o.MaxTaskSize),
		notNegative("QueueOptions.MaxInFlight", o.MaxInFlight),
		notNegative("QueueOptions.Weight", o.Weight),
		notNegative("QueueOptions.MaxBatchItems", o.MaxBatchItems),
		o.checkTarget(),
		o.checkLengths(shape),
	); err != nil {
		return o, err
	}
	o.Devices, o.Needs, o.AllowedSizes = slices.Clone(o.Devices), maps.Clone(o.Needs), slices.Clone(o.AllowedSizes)
	if shape == Runs && o.MaxBatchItems > 0 { // the two caps are one
		o.MaxBatchSize, o.MaxBatchItems = min(cmp.Or(o.MaxBatchSize, math.MaxInt), o.MaxBatchItems), 0
	}
	if err := o.resolveAllowedSizes(shape); err != nil {
		return o, err
	}
	o.MaxBatchSize = cmp.Or(o.MaxBatchSize, defaultBatchSize)
	o.MaxEnqueuedBatches = cmp.Or(o.MaxEnqueuedBatches, defaultDepth)
	o.Weight = cmp.Or(o.Weight, 1)

	largest := o.MaxBatchSize
	switch {
	case shape == Splittable:
		largest = mulSub(o.MaxEnqueuedBatches, o.MaxBatchSize, 0)
	case o.MaxTaskSize > largest:
		return o, fmt.Errorf("QueueOptions.MaxTaskSize is %d, but tasks are not split and MaxBatchSize is %d",
			o.MaxTaskSize, o.MaxBatchSize)
	case o.PadToLongest && len(o.AllowedSizes) > 0:
		if largest /= o.AllowedSizes[0]; largest == 0 {
			return o, fmt.Errorf("QueueOptions.MaxBatchSize is %d, which is too little for any of AllowedSizes %v",
				o.MaxBatchSize, o.AllowedSizes)
		}
	}
	o.MaxTaskSize = min(cmp.Or(o.MaxTaskSize, largest), largest)
	return o, nil
}

func (o *QueueOptions) checkTarget() error {
	const longest = 365 * 24 * time.Hour
	switch {
	case o.LatencyTarget > longest:
		return fmt.Errorf("QueueOptions.LatencyTarget is %v, and must be at most a year", o.LatencyTarget)
	case o.LatencyTarget > 0 && o.BatchTimeout > 0:
		return fmt.Errorf("QueueOptions.BatchTimeout is %v, but a LatencyTarget of %v takes its place", o.BatchTimeout, o.LatencyTarget)
	default:
		return notNegative("QueueOptions.LatencyTarget", o.LatencyTarget)
	}
}

// checkLengths refuses the options for lengths where sizes are not lengths.
func (o *QueueOptions) checkLengths(shape Shape) error {
	field := "PadToLongest"
	if !o.PadToLongest {
		field = "BucketByLength"
	}
	switch {
	case !o.PadToLongest && !o.BucketByLength:
		return nil
	case shape == Runs:
		return fmt.Errorf("QueueOptions.%s is true, but without WithSize items have no length", field)
	case shape == Splittable:
		return fmt.Errorf("QueueOptions.%s is true, but Handler.Split would change the lengths", field)
	default:
		return nil
	}
}

// resolveAllowedSizes makes the cap on what AllowedSizes counts one of them.
func (o *QueueOptions) resolveAllowedSizes(shape Shape) error {
	sizes := o.AllowedSizes
	switch {
	case o.Rounding > Cheapest:
		return fmt.Errorf("QueueOptions.Rounding is %d, which is none of PadUp, CutDown and Cheapest", o.Rounding)
	case len(sizes) == 0 && o.Rounding != PadUp:
		return errors.New("QueueOptions.Rounding is set, but AllowedSizes is empty")
	case len(sizes) == 0:
		return nil
	}
	for i, size := range sizes {
		if size < 1 || i > 0 && size <= sizes[i-1] {
			return fmt.Errorf("QueueOptions.AllowedSizes is %v, and must be positive and rising", sizes)
		}
	}
	field, limit := "MaxBatchSize", &o.MaxBatchSize
	if o.countsItems(shape) {
		field, limit = "MaxBatchItems", &o.MaxBatchItems
	}
	if *limit = cmp.Or(*limit, sizes[len(sizes)-1]); !slices.Contains(sizes, *limit) {
		return fmt.Errorf("QueueOptions.%s is %d, which is not among AllowedSizes %v", field, *limit, sizes)
	}
	return nil
}

// countsItems reports whether a batch has as many rows as it has entries, rather
// than as its size.
func (o *QueueOptions) countsItems(shape Shape) bool { return shape == Sized || o.PadToLongest }

// CheckChange returns an error if next differs from o in a field that is fixed
// for the life of a queue. Both are resolved.
func (o *QueueOptions) CheckChange(next *QueueOptions) error {
	if (o.LatencyTarget > 0) != (next.LatencyTarget > 0) {
		return fmt.Errorf("QueueOptions.LatencyTarget can be changed, but not from %v to %v", o.LatencyTarget, next.LatencyTarget)
	}
	for _, f := range []struct {
		name string
		same bool
	}{
		{"Name", o.Name == next.Name},
		{"Devices", slices.Equal(o.Devices, next.Devices)},
		{"Needs", maps.Equal(o.Needs, next.Needs)},
		{"AllowedSizes", slices.Equal(o.AllowedSizes, next.AllowedSizes)},
		{"PadToLongest", o.PadToLongest == next.PadToLongest},
		{"BucketByLength", o.BucketByLength == next.BucketByLength},
		{"SeparatePriorities", o.SeparatePriorities == next.SeparatePriorities},
		{"IsolateFailures", o.IsolateFailures == next.IsolateFailures},
	} {
		if !f.same {
			return fmt.Errorf("QueueOptions.%s differs from the queue's, and cannot be changed", f.name)
		}
	}
	return nil
}

// ResolveWorkers checks a pool's number of workers, and fills in the default.
func ResolveWorkers(n int, devices *Devices) (int, error) {
	const most = 1 << 16 // far above any real use; keeps a wrong count from taking all memory
	switch {
	case n > most:
		return 0, fmt.Errorf("Options.Workers is %d, and must be at most %d", n, most)
	case n != 0:
		return n, notNegative("Options.Workers", n)
	case devices != nil:
		return devices.Concurrency(most), nil
	default:
		return runtime.GOMAXPROCS(0), nil
	}
}

// notNegative returns an error that names the field if v is negative.
func notNegative[N int | time.Duration](field string, v N) error {
	if v < 0 {
		return fmt.Errorf("%s is %v, and must not be negative", field, v)
	}
	return nil
}

// mulSub returns a×b−c for numbers that are not negative, between 0 and MaxInt.
func mulSub(a, b, c int) int {
	hi, lo := bits.Mul64(uint64(a), uint64(b))
	if hi > 0 {
		return math.MaxInt
	}
	return int(min(lo-min(lo, uint64(c)), math.MaxInt))
}

// add returns a+b for numbers that are not negative, saturating at MaxInt.
func add(a, b int) int { return a + min(b, math.MaxInt-a) }
