package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"time"

	"github.com/batching/batching"
)

// A front is a way to put work into a pool.
type front int

const (
	unsplitQueue front = iota
	eagerQueue
	lazyQueue
	plainBatcher
	sizedBatcher
	numFronts
)

func (f front) String() string {
	return [numFronts]string{"unsplit queue", "eager queue", "lazy queue", "batcher", "sized batcher"}[f]
}

// maxUnits bounds a task's size and a call's items, to fit in record.marks.
const maxUnits = 40

var timeouts = []time.Duration{0, 100 * time.Microsecond, 2 * time.Millisecond, 50 * time.Millisecond}

// A lane is one queue or batcher, for as long as it lives.
type lane struct {
	soak  *soak
	front front
	opts  batching.QueueOptions // as at first
	keyed bool

	// Nobody overtakes those who wait for room, so under overload only a lane where
	// nobody waits admits the calls that do not.
	waits bool

	queue   *batching.Queue[*item]          // one of these
	batcher *batching.Batcher[*item, *item] // is nil
	control interface {
		Close() error
		Shutdown(context.Context) error
		Stats() batching.Stats
		Reconfigure(batching.QueueOptions) error
	}

	inFlight atomic.Int64
	closing  atomic.Bool // Close or Shutdown is about to be called
	limited  atomic.Bool // it is Shutdown
	drained  atomic.Bool // Close has returned
}

// openLane adds a queue with random options for the given slot.
func (s *soak) openLane(slot int, r *rand.Rand) (*lane, error) {
	l := &lane{soak: s, front: front(slot) % numFronts, waits: slot >= int(numFronts), keyed: r.IntN(2) == 0}
	l.opts = batching.QueueOptions{
		MaxBatchSize:       2 + r.IntN(9),
		BatchTimeout:       oneOf(r, timeouts...),
		MaxEnqueuedBatches: 1 + r.IntN(3),
		MaxInFlight:        r.IntN(3),
		Weight:             1 + r.IntN(4),
		Needs:              map[string]int64{memory: r.Int64N(deviceMemory + 1)},
		SeparatePriorities: r.IntN(3) == 0,
	}
	if slot == pacedSlot {
		l.front, l.waits = front(r.IntN(int(numFronts))), r.IntN(2) == 0
		l.opts.BatchTimeout, l.opts.LatencyTarget = 0, 100*time.Millisecond
	}
	l.opts.MaxTaskSize = l.opts.MaxBatchSize
	if l.front == eagerQueue || l.front == lazyQueue {
		l.opts.MaxTaskSize *= l.opts.MaxEnqueuedBatches
	}
	if l.front == plainBatcher || l.front == sizedBatcher {
		return l, l.openBatcher()
	}
	return l, l.openQueue()
}

func (l *lane) openBatcher() (err error) {
	var options []batching.BatcherOption[*item]
	if l.front == sizedBatcher {
		options = append(options, batching.WithSize((*item).Size))
	}
	if l.keyed {
		options = append(options, batching.WithKey((*item).key))
	}
	l.batcher, err = batching.NewBatcher(l.soak.pool, l.opts, l.answer, options...)
	l.control = l.batcher
	return err
}

func (l *lane) openQueue() (err error) {
	h := batching.Handler[*item]{Process: l.process, Fail: l.fail, LazySplit: l.front == lazyQueue}
	if l.front != unsplitQueue {
		h.Split = l.split
	}
	if l.keyed {
		h.Key = (*item).key
	}
	l.queue, err = batching.NewQueue(l.soak.pool, l.opts, h)
	l.control = l.queue
	return err
}

func (l *lane) String() string { return fmt.Sprintf("%v %+v", l.front, l.opts) }

// maxGrowth bounds what reconfigure adds to a limit.
const maxGrowth = 3

// reconfigure moves the limits up and down, but never below the first ones, so that
// a task is too large either always or never.
func (l *lane) reconfigure(r *rand.Rand) {
	opts := l.opts
	opts.MaxBatchSize += r.IntN(maxGrowth + 1)
	opts.MaxEnqueuedBatches += r.IntN(maxGrowth + 1)
	opts.Weight = 1 + r.IntN(4)
	if opts.LatencyTarget > 0 {
		opts.LatencyTarget *= time.Duration(1 + r.IntN(maxGrowth))
	} else {
		opts.BatchTimeout = oneOf(r, timeouts...)
	}
	if err := l.control.Reconfigure(opts); err != nil && (!errors.Is(err, batching.ErrClosed) || !l.closing.Load()) {
		l.soak.faults.add("%v: Reconfigure returned %v", l, err)
	}
}

// shutdown gives the lane a while to drain, and reports whether it did.
func (l *lane) shutdown(patience time.Duration) bool {
	l.closing.Store(true)
	l.limited.Store(true)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return l.control.Shutdown(ctx) == nil
}

// close returns when the lane has drained.
func (l *lane) close() {
	l.closing.Store(true)
	err := l.control.Close()
	l.drained.Store(true)
	if st := l.control.Stats(); err != nil || st.Enqueued+st.Waiting+st.Running != 0 || l.inFlight.Load() != 0 {
		l.soak.faults.add("%v: Close returned %v, and left %+v", l, err, st)
	}
}

func oneOf[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }
