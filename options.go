package batching

import (
	"log/slog"
	"time"

	"github.com/batching/batching/internal/core"
)

// Options configures a [Pool] or a [SharedScheduler]. The zero value is useful.
type Options struct {
	// Name labels the pool's metrics and, under the key "batching.pool", its workers
	// in profiles.
	Name string

	// Workers is the number of batches that can run at once, at most 65,536. For
	// accelerators, use one each. 0 means GOMAXPROCS or, with Devices, as many as
	// those have slots for.
	Workers int

	// Policy decides which queue gets the next free worker. Nil means [RoundRobin].
	Policy Policy

	// Devices are where batches run, if that matters. Each batch is then placed on
	// one that has room for it, and finds it in [BatchInfo].
	Devices []Device

	// Clock is the source of all timing. Nil means real time.
	Clock Clock

	// Logger gets the failures that nobody else receives. Nil means
	// [slog.Default].
	Logger *slog.Logger
}

// QueueOptions configures a [Queue] or a [Batcher]. The zero value is useful.
type QueueOptions struct {
	// Name identifies the queue in logs, metrics and [BatchInfo].
	Name string

	// MaxBatchSize is a hard cap on the summed sizes in a batch. 0 means 1000.
	MaxBatchSize int

	// LatencyTarget, if not 0, is how soon after its admission each task should have
	// finished, or by the deadline of its context if that is sooner. The queue then
	// learns what its batches cost, and sizes and times them itself. What cannot make
	// it gets [ErrTooLate], on arrival or later, and also while the queue closes.
	//
	// It takes the place of BatchTimeout, and on a [Queue] needs Handler.Fail. Several
	// such queues share a pool best by [EarliestDeadline].
	LatencyTarget time.Duration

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

	// Weight is the queue's share or rank under the pool's [Policy]. 0 means 1.
	Weight int

	// Devices lists the paths of the devices on or below which the queue's batches
	// may run. If it is empty, they may run on any.
	Devices []string

	// Needs is what one batch takes of its device, and of each above it, while it
	// runs. It starts only when all of that is free. See [Device] and [Slots].
	Needs map[string]int64

	// MaxBatchItems caps the number of tasks or items in a batch, beside their
	// sizes. 0 means no cap.
	MaxBatchItems int

	// AllowedSizes lists, in rising order, the batch sizes for which the model is
	// compiled. They count items on a Batcher and with PadToLongest, and summed
	// sizes otherwise. The cap on what they count must be one of them, and defaults
	// to the last. A Batcher pads its batches itself; Process finds how much to pad
	// by in [BatchInfo]. Padding items count against MaxBatchSize only with
	// PadToLongest.
	AllowedSizes []int

	// Rounding says what becomes of a batch between two AllowedSizes.
	Rounding Rounding

	// PadToLongest says that the model pads every item to the longest in its batch.
	// MaxBatchSize then caps the longest size × the number of items, padding for
	// AllowedSizes included, and so bounds the model's memory.
	PadToLongest bool

	// BucketByLength batches only items whose sizes round up to the same power of
	// two, so that little is padded. Each bucket fills its own batches, like a key.
	BucketByLength bool

	// SeparatePriorities keeps work of lower [Priority] out of higher batches.
	SeparatePriorities bool

	// IsolateFailures retries the halves of a batch that fails as a whole, and their
	// halves, so that a poisoned item fails alone. The callback must be safe to run
	// again on the same items. A batch of n gets at most 4×⌈log₂ n⌉ retries, enough
	// for two such items; parts that are still failing then fail whole. The batch
	// holds its worker, its context and all its items until the last retry.
	IsolateFailures bool
}

// A Rounding is one of [PadUp], [CutDown] and [Cheapest].
type Rounding = core.Rounding

const (
	// PadUp pads a batch to the next allowed size. It is the default.
	PadUp = core.PadUp
	// CutDown takes as much as the previous allowed size holds, and leaves the rest
	// first in line. What is still short of an allowed size is padded.
	CutDown = core.CutDown
	// Cheapest does whichever of the two has taken less time an item.
	Cheapest = core.Cheapest
)

// A BatcherOption gives [NewBatcher] a function of the items.
type BatcherOption[In any] func(*itemFuncs[In])

type itemFuncs[In any] struct {
	size func(In) int
	key  keyer[In]
}

// WithSize measures items in tokens, bytes or another unit, which then is the
// unit of MaxBatchSize. Without it each item has size 1. A size of 0 counts as 1,
// and a negative one gets [ErrInvalidSize]. The function runs once an item, on
// the caller's goroutine.
func WithSize[In any](size func(In) int) BatcherOption[In] {
	return func(f *itemFuncs[In]) { f.size = size }
}

// WithKey lets only items of equal keys share a batch: a shape, a language, an
// adapter. Each key fills its own batches, keys take turns, and a key without
// waiting items takes no memory. They share the queue's room, of which the last
// batch of each takes only what it holds. The function runs once an item, on the
// caller's goroutine.
func WithKey[In any, K comparable](key func(In) K) BatcherOption[In] {
	return func(f *itemFuncs[In]) { f.key = newKeyer(key) }
}
