package batching

import (
	"fmt"

	"github.com/batching/batching/internal/core"
)

// Reconfigure replaces the queue's options while it serves. Nothing is lost or run
// twice: batches that wait are taken in parts if they are over the new limits, and
// a task that has been admitted and is itself over them runs alone. One that waits
// for room and could no longer fit gets [ErrTaskTooLarge] when its turn comes.
//
// The options are taken whole, with the same defaults as at first. The limits,
// BatchTimeout, Weight, Rounding and a LatencyTarget that is not 0 may differ from
// the present ones; if another field does, or one is invalid, the error names it
// and nothing changes. A closed queue returns [ErrClosed].
func (q *Queue[T]) Reconfigure(opts QueueOptions) error { return q.reconfigure(opts) }

// Reconfigure replaces the batcher's options, as [Queue.Reconfigure] describes.
func (b *Batcher[In, Out]) Reconfigure(opts QueueOptions) error { return b.reconfigure(opts) }

// Flush makes the batches that wait now ready, whatever their timeout. It does
// not wait for them.
func (q *Queue[T]) Flush() { q.flush() }

// Flush makes the batches that wait now ready, as [Queue.Flush] does.
func (b *Batcher[In, Out]) Flush() { b.flush() }

func (s *station) flush() {
	s.mu.Lock()
	defer s.unlock()
	s.backlog.Flush()
}

func (s *station) reconfigure(opts QueueOptions) error {
	next, err := core.QueueOptions(opts).Resolve(s.backlog.Shape())
	if err != nil {
		return fmt.Errorf("batching: %w", err)
	}
	p := s.pool
	p.mu.Lock()
	defer p.unlock()
	s.mu.Lock()
	defer p.updateLocked(s)
	if s.closing {
		return ErrClosed
	}
	if err := s.backlog.Options().CheckChange(&next); err != nil {
		return fmt.Errorf("batching: %w", err)
	}
	s.backlog.Reconfigure(next, &s.seat, p.alarm.now())
	s.noteOptions()
	return nil
}

// noteOptions copies the options that can change and are read without s.mu.
func (s *station) noteOptions() {
	opts := s.backlog.Options()
	s.maxTaskSize.Store(int64(opts.MaxTaskSize))
	s.learns = s.backlog.Learns()
	s.lingers.Store(s.answers && opts.BatchTimeout == 0)
}
