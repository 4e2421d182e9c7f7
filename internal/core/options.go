package core

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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
	BatchTimeout       time.Duration
	MaxEnqueuedBatches int
	MaxTaskSize        int
	MaxInFlight        int
	Weight             int
	Devices            []string
	Needs              map[string]int64
}

// A Shape says how a queue's entries relate to its users' tasks.
type Shape uint8

const (
	// Indivisible entries are one task each, and stay in one batch.
	Indivisible Shape = iota
	// Splittable entries are one task or one piece of a task each.
	Splittable
	// Runs are entries of size n that stand for n tasks of size 1.
	Runs
)

// Resolve checks o and returns it with the defaults filled in.
func (o QueueOptions) Resolve(shape Shape) (QueueOptions, error) {
	if err := errors.Join(
		NotNegative("QueueOptions.MaxBatchSize", o.MaxBatchSize),
		NotNegative("QueueOptions.BatchTimeout", o.BatchTimeout),
		NotNegative("QueueOptions.MaxEnqueuedBatches", o.MaxEnqueuedBatches),
		NotNegative("QueueOptions.MaxTaskSize", o.MaxTaskSize),
		NotNegative("QueueOptions.MaxInFlight", o.MaxInFlight),
		NotNegative("QueueOptions.Weight", o.Weight),
	); err != nil {
		return o, err
	}
	o.MaxBatchSize = cmp.Or(o.MaxBatchSize, defaultBatchSize)
	o.MaxEnqueuedBatches = cmp.Or(o.MaxEnqueuedBatches, defaultDepth)
	o.Weight = cmp.Or(o.Weight, 1)

	largest := o.MaxBatchSize
	if shape == Splittable {
		largest = mulAdd(o.MaxEnqueuedBatches, o.MaxBatchSize, 0)
	} else if o.MaxTaskSize > largest {
		return o, fmt.Errorf("QueueOptions.MaxTaskSize is %d, but tasks are not split and MaxBatchSize is %d",
			o.MaxTaskSize, o.MaxBatchSize)
	}
	o.MaxTaskSize = min(cmp.Or(o.MaxTaskSize, largest), largest)
	return o, nil
}

// NotNegative returns an error that names the field if v is negative.
func NotNegative[N int | time.Duration](field string, v N) error {
	if v < 0 {
		return fmt.Errorf("%s is %v, and must not be negative", field, v)
	}
	return nil
}

// mulAdd returns a×b+c for a, c ≥ 0 and b > 0, saturating at MaxInt.
func mulAdd(a, b, c int) int {
	if a > (math.MaxInt-c)/b {
		return math.MaxInt
	}
	return a*b + c
}
