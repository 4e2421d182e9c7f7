package main

import (
	"context"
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

// A lane is one queue or batcher, for as long as it lives.
type lane struct {
	soak  *soak
	front front
	opts  batching.QueueOptions

	// Nobody overtakes those who wait for room, so under overload only a lane where
	// nobody waits admits the calls that do not.
	waits bool

	queue   *batching.Queue[*item]          // one of these
	batcher *batching.Batcher[*item, *item] // is nil
	control interface {
		Close() error
		Shutdown(context.Context) error
		Stats() batching.Stats
	}

	inFlight atomic.Int64
	closing  atomic.Bool // Close or Shutdown is about to be called
	limited  atomic.Bool // it is Shutdown
	drained  atomic.Bool // Close has returned
}

// openLane adds a queue with random options for the given slot.
func (s *soak) openLane(slot int, r *rand.Rand) (*lane, error) {
	l := &lane{soak: s, front: front(slot) % numFronts, waits: slot >= int(numFronts)}
	l.opts = batching.QueueOptions{
		MaxBatchSize:       2 + r.IntN(9),
		BatchTimeout:       oneOf(r, 0, 100*time.Microsecond, 2*time.Millisecond, 50*time.Millisecond),
		MaxEnqueuedBatches: 1 + r.IntN(3),
		MaxInFlight:        r.IntN(3),
		Weight:             1 + r.IntN(4),
		Needs:              map[string]int64{memory: r.Int64N(deviceMemory + 1)},
	}
	var err error
	switch l.front {
	case plainBatcher:
		l.batcher, err = batching.NewBatcher(s.pool, l.opts, l.answer)
		l.control = l.batcher
	case sizedBatcher:
		l.batcher, err = batching.NewBatcher(s.pool, l.opts, l.answer, batching.WithSize((*item).Size))
		l.control = l.batcher
	default:
		h := batching.Handler[*item]{Process: l.process, Fail: l.fail, LazySplit: l.front == lazyQueue}
		if l.front != unsplitQueue {
			h.Split = l.split
		}
		l.queue, err = batching.NewQueue(s.pool, l.opts, h)
		l.control = l.queue
	}
	return l, err
}

func (l *lane) String() string { return fmt.Sprintf("%v %+v", l.front, l.opts) }

func (l *lane) maxTaskSize() int {
	if l.queue != nil {
		return l.queue.MaxTaskSize()
	}
	return l.opts.MaxBatchSize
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
