package batching

import (
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/batching/batching/internal/core"
)

// A split is a task whose pieces have room in the queue, and may not exist yet.
//
// Handler.Split cannot run under a lock, so the queue first holds placeholders. An
// eager split is run by the task's owner, who puts the pieces in their place; its
// batches are held back meanwhile. A lazy one is run by the first worker that needs
// a piece, and each worker exchanges the placeholders that it has taken.
type split[T Task] struct {
	queue *Queue[T]
	task  T
	cut   core.Cut
	room  core.Reservation[T]

	pieces []T
	few    [3]T // backs pieces
	err    error

	// For a lazy split.
	claimed atomic.Bool    // a worker has undertaken to run it
	pending sync.WaitGroup // until pieces or err is set
}

func (q *Queue[T]) reserveLocked(task T, it core.Item, cut core.Cut, now core.Time) *split[T] {
	s := q.spareSplit
	if q.spareSplit = nil; s == nil {
		s = new(split[T])
	}
	s.queue, s.task, s.cut = q, task, cut
	if q.handler.LazySplit {
		s.pending.Add(1)
	}
	s.room = q.tasks.Reserve(s, it, cut, !q.handler.LazySplit, now)
	return s
}

// runEagerly splits the task, and fills or frees its room, however Split ends.
func (s *split[T]) runEagerly() (err error) {
	defer func() {
		q := s.queue
		q.mu.Lock()
		defer q.unlock()
		if err = s.err; err != nil {
			q.count(refusedInvalid, 1)
			q.tasks.Undo(s.room, q.pool.alarm.now())
			return
		}
		q.tasks.Publish(s.room, s.pieces)
		q.accepted++
		if q.tasks.Waiting() > 0 { // the pieces can now be evicted
			q.tasks.Admit(q.pool.alarm.now())
		}
		*s, q.spareSplit = split[T]{}, s
	}()
	guard(&s.err, s.divide)
	return nil
}

// Piece implements core.Whole, for a lazy split.
func (s *split[T]) Piece(i int) (T, error) {
	if s.claimed.CompareAndSwap(false, true) {
		s.runLazily()
	}
	if s.pending.Wait(); s.err != nil {
		return s.task, s.err
	}
	return s.pieces[i], nil
}

// runLazily splits the task, and frees its room if that fails, however Split ends.
func (s *split[T]) runLazily() {
	defer func() {
		if q := s.queue; s.err != nil {
			q.mu.Lock()
			q.tasks.Undo(s.room, q.pool.alarm.now())
			q.unlock()
		}
		s.pending.Done()
	}()
	guard(&s.err, s.divide)
}

// divide calls Split, and checks what it returns.
func (s *split[T]) divide() error {
	sizes := make([]int, s.cut.Len())
	for i := range sizes {
		sizes[i] = s.cut.Size(i)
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
