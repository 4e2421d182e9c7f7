package modeltest

import (
	"fmt"
	"slices"
	"time"

	"github.com/batching/batching"
)

func (d *drawer) addQueue(m *model) step {
	if len(m.openQueues()) == maxOpenQueues {
		return nil
	}
	spec := queueSpec{
		Front:   oneOf(d, unsplitQueue, eagerQueue, lazyQueue, plainBatcher, sizedBatcher),
		Options: batching.QueueOptions{Name: fmt.Sprint("q", len(m.queues))},
	}
	d.share(m, &spec.Options)
	if spec.Front == lazyQueue || !spec.Front.isBatcher() && !d.oneIn(3) {
		spec.Fail = oneOf(d, succeeds, succeeds, panics, exits)
	}
	if !d.oneIn(4) {
		d.shape(&spec)
	}
	d.limits(&spec)
	return addQueue(spec)
}

// shape draws the ways of shaping batches that are fixed for the life of a queue.
func (d *drawer) shape(spec *queueSpec) {
	o := &spec.Options
	spec.Keyed, spec.Prioritized = d.oneIn(2), !d.oneIn(3)
	o.SeparatePriorities, o.IsolateFailures = d.oneIn(4), d.oneIn(3)
	if spec.Front == unsplitQueue || spec.Front == sizedBatcher {
		o.PadToLongest, o.BucketByLength = d.oneIn(2), d.oneIn(3)
	}
	if d.oneIn(2) {
		o.AllowedSizes = oneOf(d, []int{2, 4}, []int{1, 3, 6}, []int{3}, []int{2, 5, 8}, []int{1, 2, 4, 8})
	}
}

// limits draws the options that can change, except for the weight.
func (d *drawer) limits(spec *queueSpec) {
	o := &spec.Options
	o.BatchTimeout = oneOf(d, 0, 0, tick, 3*tick, 5*tick, time.Hour)
	o.MaxEnqueuedBatches, o.MaxInFlight = d.between(1, 4), oneOf(d, 0, 0, 1, 2)
	o.MaxBatchSize, o.MaxBatchItems, o.MaxTaskSize = d.between(1, 6), oneOf(d, 0, 0, 0, 0, 0, 1, 2, 3), 0
	if o.PadToLongest || o.BucketByLength || spec.Front == sizedBatcher && o.AllowedSizes != nil {
		o.MaxBatchSize = 3 * d.between(1, 6) // room for several lengths
	}
	if o.AllowedSizes != nil {
		o.Rounding = oneOf(d, batching.PadUp, batching.CutDown)
		limit := oneOf(d, append(slices.Clip(o.AllowedSizes), 0)...)
		switch {
		case spec.Front == plainBatcher:
			o.MaxBatchSize, o.MaxBatchItems = limit, oneOf(d, 0, o.AllowedSizes[0])
		case spec.countsItems():
			o.MaxBatchItems = limit
		default:
			o.MaxBatchSize = limit
		}
	}
	if d.oneIn(4) {
		o.MaxTaskSize = d.between(1, spec.maxBatchSize())
		if spec.Front.splits() {
			o.MaxTaskSize *= d.between(1, 5)
		}
	}
}

func (d *drawer) reconfigure(m *model) step {
	q := d.queue(m)
	if q == nil {
		return nil
	}
	next := q.queueSpec
	o := &next.Options
	d.limits(&next)
	if m.Policy != weighted || q.served == 0 { // it is not said at which weight earlier batches count
		o.Weight = oneOf(d, 0, 1, 2, 4)
	}
	if q.hasKinds() && !q.Keyed && len(q.kinds) == 1 { // nor whether this last batch could still be filled
		o.MaxEnqueuedBatches = max(o.MaxEnqueuedBatches, len(q.batches))
	}
	switch d.between(1, 32) {
	case 1:
		o.Name += "'"
	case 2:
		o.SeparatePriorities = !o.SeparatePriorities
	case 3:
		o.IsolateFailures = !o.IsolateFailures
	}
	return reconfigure{q.id, *o}
}

func (d *drawer) flush(m *model) step {
	if q := d.queue(m); q != nil {
		return flush{q.id}
	}
	return nil
}
