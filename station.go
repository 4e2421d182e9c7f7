package batching

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/batching/batching/internal/core"
)

// A station is the part of a [Queue] or [Batcher] that does not depend on its
// types, and all that the pool knows of it.
type station struct {
	pool     *Pool
	name     string
	front    front
	backlog  backlog
	padding  *core.Padding // nil for none
	isolates bool
	paced    bool // it has a LatencyTarget
	answers  bool // it has callers who wait for results

	maxTaskSize atomic.Int64
	aborted     atomic.Bool // set under both locks

	// See linger.go.
	lingers  atomic.Bool
	growing  atomic.Bool
	answered atomic.Int64

	// Guarded by pool.mu.
	seat      core.Seat
	running   []*worker // by worker.index
	runTime   time.Duration
	drained   chan struct{} // made when the queue is closed, and closed when it is retired
	warming   *warmUp       // that has paused the queue, or nil
	learns    bool          // the backlog wants to know what its batches take
	failing   bool          // a goroutine is telling Fail of rejected tasks
	closing   bool
	impatient bool // someone who waits for it to drain has no time limit
	stranded  bool // see strandLocked
	retired   bool

	// Nil until the first batch or fault, which keeps an unused queue small.
	started *batchCounters // set under pool.mu
	faults  atomic.Pointer[faultCounters]

	// Last, to share a cache line with the core.Queue that follows a station.
	mu       mutex
	accepted int64
}

// A front is the typed part of a queue. Both locks are held for its methods.
type front interface {
	// takeLocked puts the first batch in a job, which may be the spare one. The
	// context is nil if no batch is ready.
	takeLocked(spare job, o core.Offer) (job, *batchContext)
	// rejectLocked deals with work that the backlog has rejected after admission.
	rejectLocked()
	// abortLocked deals with the waiting work when Shutdown gives up.
	abortLocked()
}

// A backlog is a core.Queue of any type. It is guarded by station.mu.
type backlog interface {
	Shape() core.Shape
	Options() *core.QueueOptions
	Reconfigure(core.QueueOptions, *core.Seat, core.Time)
	Len() int
	Waiting() int
	Capacity() int
	Stale() bool
	Growing() bool
	Report(*core.Seat) (rejected bool)
	Learns() bool
	Learn(core.Outcome)
	Costs(func(device string, size int, took time.Duration, margin float64))
	Flush()
	Close(core.Time)
	Drained() bool
}

// open checks the options, and adds the queue made of s, f and q to the pool.
func open[E any](p *Pool, s *station, f front, q *core.Queue[E], opts QueueOptions, traits core.Traits[E]) error {
	if p == nil {
		return errors.New("batching: the pool is nil")
	}
	resolved, err := core.QueueOptions(opts).Resolve(traits.Shape)
	if err != nil {
		return fmt.Errorf("batching: %w", err)
	}
	if s.paced = opts.LatencyTarget > 0; s.paced && !traits.MayReject {
		return fmt.Errorf("batching: QueueOptions.LatencyTarget is %v, but Handler.Fail is nil", opts.LatencyTarget)
	}
	q.Init(resolved, traits)
	s.pool, s.name, s.front, s.backlog = p, opts.Name, f, q
	s.padding, s.isolates = q.Padding(), opts.IsolateFailures
	s.noteOptions()
	return p.add(s)
}

// unlock releases s.mu after a change to the backlog, and tells the scheduler if
// it needs to know.
func (s *station) unlock() {
	stale := s.backlog.Stale()
	s.mu.Unlock()
	if stale {
		s.pool.mu.Lock()
		s.mu.Lock()
		s.pool.updateLocked(s)
		s.pool.unlock()
	}
}

func (s *station) numEnqueued() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog.Len()
}

func (s *station) capacity() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.backlog.Capacity()
}

func (s *station) shutdown(ctx context.Context) error {
	return s.pool.drain(ctx, func() []*station { return []*station{s} })
}

// awaitDrained waits for the queue to drain or ctx to end, and reports whether
// the queue has drained.
func (s *station) awaitDrained(ctx context.Context) bool {
	select {
	case <-s.drained:
	case <-ctx.Done():
	}
	return isClosed(s.drained)
}

// deadlineOf returns the deadline of ctx in the pool's time, or 0 if there is none
// or the queue has no use for it.
func (s *station) deadlineOf(ctx context.Context) core.Time {
	if !s.paced {
		return 0
	}
	deadline, ok := ctx.Deadline()
	if !ok {
		return 0
	}
	left := max(time.Until(deadline), 0) // contexts go by real time, whatever the pool's clock
	return cmp.Or(s.pool.alarm.now().Add(left), 1)
}

// verdictError returns the error for a task of the size, or nil if it fits.
func verdictError(v core.Verdict, size int, opts *core.QueueOptions) error {
	switch {
	case v == core.Fits:
		return nil
	case v == core.NoRoom:
		return ErrQueueFull
	case v == core.TooLate:
		return ErrTooLate
	case v == core.Closed:
		return ErrClosed
	case size > opts.MaxTaskSize:
		return tooLarge(size, opts.MaxTaskSize)
	default:
		return fmt.Errorf("%w: its size is %d, which is more than %d batches of %d",
			ErrTaskTooLarge, size, core.MaxPieces, opts.MaxBatchSize)
	}
}

func invalidSize(size int) error { return fmt.Errorf("%w: %d", ErrInvalidSize, size) }

func tooLarge(size, limit int) error {
	return fmt.Errorf("%w: its size is %d, and the limit is %d", ErrTaskTooLarge, size, limit)
}

func (s *station) log(msg string, err error) { s.pool.log(msg, s.name, err) }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
