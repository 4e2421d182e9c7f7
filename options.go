package batching

import (
	"cmp"
	"fmt"
	"log/slog"
	"runtime"
	"time"

	"github.com/batching/batching/internal/core"
)

// maxWorkers is far above any real use, and keeps a wrong count from taking all
// memory.
const maxWorkers = 1 << 16

// Options configures a [Pool] or a [SharedScheduler]. The zero value is useful.
type Options struct {
	// Name labels the workers in profiles, under the key "batching.pool".
	Name string

	// Workers is the number of batches that can run at once, at most 65,536. For
	// accelerators, use one each. 0 means GOMAXPROCS.
	Workers int

	// Clock is the source of all timing. Nil means real time.
	Clock Clock

	// Logger gets the failures that nobody else receives. Nil means
	// [slog.Default].
	Logger *slog.Logger
}

// resolve checks o and returns it with the defaults filled in.
func (o Options) resolve() (Options, error) {
	if err := core.NotNegative("Options.Workers", o.Workers); err != nil {
		return o, err
	}
	if o.Workers > maxWorkers {
		return o, fmt.Errorf("Options.Workers is %d, and must be at most %d", o.Workers, maxWorkers)
	}
	o.Workers = cmp.Or(o.Workers, runtime.GOMAXPROCS(0))
	return o, nil
}

// QueueOptions configures a [Queue] or a [Batcher]. The zero value is useful.
type QueueOptions struct {
	// Name identifies the queue in logs and in [BatchInfo].
	Name string

	// MaxBatchSize is a hard cap on the summed sizes in a batch. 0 means 1000.
	MaxBatchSize int

	// BatchTimeout is how long after its first arrival a batch that is not full
	// may wait for more. With 0 it runs as soon as a worker is free.
	BatchTimeout time.Duration

	// MaxEnqueuedBatches is the number of batches that may wait for a worker.
	// Large values allocate nothing up front. 0 means 10.
	MaxEnqueuedBatches int

	// MaxTaskSize is the size above which a task gets [ErrTaskTooLarge]. 0 means
	// MaxBatchSize, which it must not exceed unless tasks are split. If they are,
	// it defaults to, and is lowered to, the size of the whole queue.
	MaxTaskSize int

	// MaxInFlight is the number of this queue's batches that may run at once. It
	// keeps a stuck model from taking every worker; 1 serves a model that is not
	// safe for concurrent use. 0 means no limit.
	MaxInFlight int
}

// A BatcherOption gives [NewBatcher] a function of the items.
type BatcherOption[In any] func(*itemFuncs[In])

type itemFuncs[In any] struct {
	size func(In) int
}

// WithSize measures items in tokens, bytes or another unit, which then is the
// unit of MaxBatchSize. Without it each item has size 1. A size of 0 counts as 1,
// and a negative one gets [ErrInvalidSize]. The function runs once an item, on
// the caller's goroutine.
func WithSize[In any](size func(In) int) BatcherOption[In] {
	return func(f *itemFuncs[In]) { f.size = size }
}
