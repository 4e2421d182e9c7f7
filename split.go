package batching

import (
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/batching/batching/internal/core"
)

// A split is a task that waits as pieces.
//
// Handler.Split cannot run under a lock, so the queue first reserves the room of
// the pieces, and workers exchange the placeholders for them later. An eager
// split is run by the task's owner, and its batches are held back meanwhile. A
// lazy one is run by the first worker that needs a piece.
type split[T Task] struct {
	queue *Queue[T]
	task  T
	cut   core.Cut
	room  core.Reservation[T]

	claimed  atomic.Bool    // lazy: a worker has undertaken to run it
	pending  sync.WaitGroup // lazy: until pieces or err is set
	pieces   []T
	few      [3]T // backs pieces
	err      error
	fewSizes [3]int
}

func (q *Queue[T]) reserveLocked(task T, it core.Item, cut core.Cut, now core.Time) *split[T] {
	s := &split[T]{queue: q, task: task, cut: cut}
	if q.handler.LazySplit {
		s.pending.Add(1)
	}
	s.room = q.tasks.Reserve(s, it, cut, !q.handler.LazySplit, now)
	return s
}

// Piece implements core.Whole.
func (s *split[T]) Piece(i int) (T, error) {
	if s.queue.handler.LazySplit {
		if s.claimed.CompareAndSwap(false, true) {
			_ = s.run()
		}
		s.pending.Wait()
	}
	if s.err != nil {
		return s.task, s.err
	}
	return s.pieces[i], nil
}

// run splits the task, and keeps or frees its room, however Split ends.
func (s *split[T]) run() error {
	defer s.settle()
	guard(&s.err, s.divide)
	return s.err
}

// divide calls Split, and checks what it returns.
func (s *split[T]) divide() error {
	sizes := slices.Grow(s.fewSizes[:0], s.cut.Len())
	for i := range s.cut.Len() {
		sizes = append(sizes, s.cut.Size(i))
	}
	pieces, err := s.queue.handler.Split(s.task, sizes)
	if err != nil {
		return fmt.Errorf("batching: Split: %w", err)
	}
	if len(pieces) != len(sizes) {
		return fmt.Errorf("batching: Split returned %d pieces for %d sizes", len(pieces), len(sizes))
	}
	for i, piece := range pieces {
		if got, want := piece.Size(), s.cut.Size(i); got != want {
			return fmt.Errorf("batching: Split returned piece %d with size %d instead of %d", i, got, want)
		}
	}
	// Split may use its slice again, as soon as it is next called.
	s.pieces = append(s.few[:0], pieces...)
	return nil
}

func (s *split[T]) settle() {
	q := s.queue
	lazy := q.handler.LazySplit
	if lazy {
		defer s.pending.Done()
		if s.err == nil {
			return
		}
	} else if s.err != nil {
		q.count(refusedInvalid, 1)
	}
	q.mu.Lock()
	defer q.unlock()
	if s.err != nil {
		q.tasks.Undo(s.room, q.pool.alarm.now())
		return
	}
	q.tasks.Publish(s.room, s.cut)
	q.accepted++
	if q.tasks.Waiting() > 0 { // the pieces can now be evicted
		q.tasks.Admit(q.pool.alarm.now())
	}
}
