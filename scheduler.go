package batching

import "context"

// A SharedScheduler is a [Pool] for queues of one task type, in the shape of
// TensorFlow's SharedBatchScheduler. Its methods are safe for concurrent use.
type SharedScheduler[T Task] struct {
	pool *Pool
}

// NewSharedScheduler returns a scheduler with its own pool, or an error that
// names the option at fault.
func NewSharedScheduler[T Task](opts Options) (*SharedScheduler[T], error) {
	pool, err := NewPool(opts)
	if err != nil {
		return nil, err
	}
	return &SharedScheduler[T]{pool}, nil
}

// AddQueue is [NewQueue] on the scheduler's pool.
func (s *SharedScheduler[T]) AddQueue(opts QueueOptions, h Handler[T]) (*Queue[T], error) {
	return NewQueue(s.pool, opts, h)
}

// Pool returns the scheduler's workers, which queues of other types can share.
func (s *SharedScheduler[T]) Pool() *Pool { return s.pool }

// Close is [Pool.Close] on the scheduler's pool.
func (s *SharedScheduler[T]) Close() error { return s.pool.Close() }

// Shutdown is [Pool.Shutdown] on the scheduler's pool.
func (s *SharedScheduler[T]) Shutdown(ctx context.Context) error { return s.pool.Shutdown(ctx) }
