package entrant

import (
	"context"
	"errors"
	"math"

	"github.com/batching/batching"
)

// Batching is this library: a Queue or a Batcher alone on a pool of
// Config.Workers, with no bound on the batches that wait.
var Batching = Entrant{
	Name: "batching",
	NewSink: func(c Config, process func([]*Task)) (Sink, error) {
		return soleQueue(c, Handler(process))
	},
	NewService: func(c Config, f BatchFunc) (Service, error) {
		pool, b, err := NewBatcher(c, f)
		if err != nil {
			return Service{}, err
		}
		return Service{Do: b.Do, Close: pool.Close}, nil
	},
}

// Splitting is the sink of [Batching] for tasks that may exceed a batch.
func Splitting(lazy bool) SinkMaker {
	return func(c Config, process func([]*Task)) (Sink, error) {
		h := Handler(process)
		h.Split = split
		h.LazySplit = lazy
		h.Fail = func(*Task, error) {} // shows as work that never arrives
		return soleQueue(c, h)
	}
}

// split cuts t into new tasks, in two allocations.
func split(t *Task, sizes []int) ([]*Task, error) {
	tasks := make([]Task, len(sizes))
	pieces := make([]*Task, len(sizes))
	first := t.First
	for i, size := range sizes {
		tasks[i] = Task{First: first, Units: size}
		pieces[i] = &tasks[i]
		first += uint64(size)
	}
	return pieces, nil
}

// OnPool is the sink of [Batching] on a pool that outlives it.
func OnPool(pool *batching.Pool) SinkMaker {
	return func(c Config, process func([]*Task)) (Sink, error) {
		return queueSink(pool, c, Handler(process))
	}
}

// Spread deals tasks in turn to n queues on one pool. Only one goroutine may
// add to it. Flush does nothing, so that closing n queues is not timed: the
// tasks should fill whole batches.
func Spread(n int) SinkMaker {
	return func(c Config, process func([]*Task)) (Sink, error) {
		pool, err := NewPool(c)
		if err != nil {
			return Sink{}, err
		}
		queues := make([]*batching.Queue[*Task], n)
		for i := range queues {
			if queues[i], err = batching.NewQueue(pool, QueueOptions(c), Handler(process)); err != nil {
				return Sink{}, errors.Join(err, pool.Close())
			}
		}
		next := 0
		add := func(t *Task) error {
			if next++; next == n {
				next = 0
			}
			return queues[next].Schedule(t)
		}
		return Sink{Add: add, Flush: nothing, Close: pool.Close}, nil
	}
}

// NewPool returns the pool that c describes.
func NewPool(c Config) (*batching.Pool, error) {
	return batching.NewPool(batching.Options{Workers: c.Workers})
}

// QueueOptions returns the options that c describes.
func QueueOptions(c Config) batching.QueueOptions {
	return batching.QueueOptions{
		MaxBatchSize:       c.BatchSize,
		BatchTimeout:       c.Timeout,
		MaxEnqueuedBatches: math.MaxInt,
	}
}

// Handler returns a handler that calls process.
func Handler(process func([]*Task)) batching.Handler[*Task] {
	return batching.Handler[*Task]{
		Process: func(_ context.Context, b *batching.Batch[*Task]) error {
			process(b.Tasks())
			return nil
		},
	}
}

// NewBatcher returns a batcher and the pool that it has to itself.
func NewBatcher(c Config, f BatchFunc) (*batching.Pool, *batching.Batcher[uint64, uint64], error) {
	pool, err := NewPool(c)
	if err != nil {
		return nil, nil, err
	}
	b, err := batching.NewBatcher(pool, QueueOptions(c), func(_ context.Context, in []uint64) ([]uint64, error) {
		return f(in), nil
	})
	return pool, b, err
}

// soleQueue returns a sink whose pool stops with its only queue.
func soleQueue(c Config, h batching.Handler[*Task]) (Sink, error) {
	pool, err := NewPool(c)
	if err != nil {
		return Sink{}, err
	}
	return queueSink(pool, c, h)
}

func queueSink(pool *batching.Pool, c Config, h batching.Handler[*Task]) (Sink, error) {
	q, err := batching.NewQueue(pool, QueueOptions(c), h)
	if err != nil {
		return Sink{}, err
	}
	return Sink{Add: q.Schedule, Flush: q.Close, Close: nothing}, nil
}
