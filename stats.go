package batching

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/batching/batching/internal/core"
)

// Stats describes a queue or batcher since it was made, or is the sum for all
// that a pool has had. Work is counted in tasks or items, not in calls.
//
// A batch is counted before its callback starts, and a failure before anyone
// hears of it. Running and RunTime follow just after the callers are answered.
type Stats struct {
	Accepted  int64    // admitted
	Refused   Refusals // not admitted
	Cancelled int64    // admitted, but the caller left before the result
	Failed    int64    // admitted, and ended in an error; a failed batch counts its pieces
	Evicted   int64    // admitted, and ended in ErrEvicted, which Failed does not count
	Expired   int64    // admitted, and ended in ErrTooLate, which Failed does not count either

	Enqueued int // now: tasks or pieces that wait for a worker
	Waiting  int // now: callers who wait for room
	Running  int // now: batches on a worker

	Batches  BatchCounts   // given to the callback
	Items    int64         // tasks, pieces or items in those batches
	Size     int64         // their summed sizes
	Padding  int64         // what padding added to that
	Retries  int64         // further calls of the callback, under IsolateFailures
	WaitTime time.Duration // summed over batches, from first arrival to a worker
	RunTime  time.Duration // summed over finished batches, on a worker

	// With a LatencyTarget.
	OnTime, Late int64       // items whose batch finished by their deadline, or after it
	Costs        []BatchCost // what the queue has learned, by device and size; nil for a pool
}

// A BatchCost is what a queue has learned that a batch of one size takes.
type BatchCost struct {
	Device string
	Size   int // with its padding
	Time   time.Duration
	Margin float64 // the fraction that is added for the noise seen
}

// MeanBatchSize returns the mean summed size of a batch, or 0 before the first.
func (s Stats) MeanBatchSize() float64 {
	return float64(s.Size) / float64(max(s.Batches.Total(), 1))
}

// Refusals counts work that was not admitted, by the reason.
type Refusals struct {
	Full      int64 // ErrQueueFull
	TooLarge  int64 // ErrTaskTooLarge
	TooLate   int64 // ErrTooLate
	Invalid   int64 // ErrInvalidSize, a panic while measuring, or a failed eager split
	Closed    int64 // ErrClosed, or ErrAborted for the rest of a DoMany
	Nested    int64 // ErrNestedCall
	Cancelled int64 // the context ended first
}

// Total returns the sum of the counts.
func (r Refusals) Total() int64 {
	return r.Full + r.TooLarge + r.TooLate + r.Invalid + r.Closed + r.Nested + r.Cancelled
}

// BatchCounts counts batches by their [Reason].
type BatchCounts struct {
	Full, Target, Timeout, Flush, Closing, Backpressure int64
}

// Total returns the sum of the counts.
func (b BatchCounts) Total() int64 {
	return b.Full + b.Target + b.Timeout + b.Flush + b.Closing + b.Backpressure
}

// Stats returns the sum for all queues that the pool has had, closed ones too.
func (p *Pool) Stats() Stats {
	p.mu.Lock()
	sum, stations := p.retired, slices.Clone(p.stations)
	p.mu.Unlock()
	for _, s := range stations {
		sum.add(s.stats())
	}
	p.faults.read(&sum)
	return sum
}

func (s *station) stats() Stats {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.statsLocked()
}

func (s *station) statsLocked() Stats {
	st := Stats{
		Accepted: s.accepted,
		Enqueued: s.backlog.Len(),
		Waiting:  s.backlog.Waiting(),
		Running:  len(s.running),
		RunTime:  s.runTime,
	}
	if s.started != nil {
		s.started.read(&st)
	}
	if faults := s.faults.Load(); faults != nil {
		faults.read(&st)
	}
	s.backlog.Costs(func(device string, size int, took time.Duration, margin float64) {
		st.Costs = append(st.Costs, BatchCost{device, size, took, margin})
	})
	slices.SortStableFunc(st.Costs, func(a, b BatchCost) int { return cmp.Compare(a.Device, b.Device) })
	st.Costs = slices.Compact(st.Costs)
	return st
}

// add adds all but the costs, and the faults, which a pool counts itself.
func (s *Stats) add(o Stats) {
	s.Accepted += o.Accepted
	s.Enqueued += o.Enqueued
	s.Waiting += o.Waiting
	s.Running += o.Running
	s.Batches.Full += o.Batches.Full
	s.Batches.Target += o.Batches.Target
	s.Batches.Timeout += o.Batches.Timeout
	s.Batches.Flush += o.Batches.Flush
	s.Batches.Closing += o.Batches.Closing
	s.Batches.Backpressure += o.Batches.Backpressure
	s.Items += o.Items
	s.Size += o.Size
	s.Padding += o.Padding
	s.WaitTime += o.WaitTime
	s.RunTime += o.RunTime
	s.OnTime += o.OnTime
	s.Late += o.Late
}

// addWithFaults adds all but the costs.
func (s *Stats) addWithFaults(o Stats) {
	s.add(o)
	s.Refused.Full += o.Refused.Full
	s.Refused.TooLarge += o.Refused.TooLarge
	s.Refused.TooLate += o.Refused.TooLate
	s.Refused.Invalid += o.Refused.Invalid
	s.Refused.Closed += o.Refused.Closed
	s.Refused.Nested += o.Refused.Nested
	s.Refused.Cancelled += o.Refused.Cancelled
	s.Cancelled += o.Cancelled
	s.Failed += o.Failed
	s.Evicted += o.Evicted
	s.Expired += o.Expired
	s.Retries += o.Retries
}

// batchCounters are written by workers, outside the locks.
type batchCounters struct {
	batches                    [core.NumReasons]atomic.Int64
	items, size, padding, wait atomic.Int64
	onTime, late               int64 // guarded by pool.mu
}

func (c *batchCounters) count(b *batchContext) {
	c.batches[b.reason].Add(1)
	c.items.Add(int64(b.items))
	c.size.Add(int64(b.size))
	if b.paddedSize > b.size {
		c.padding.Add(int64(b.paddedSize - b.size))
	}
	c.wait.Add(int64(b.wait))
}

func (c *batchCounters) read(s *Stats) {
	s.Batches = BatchCounts{
		Full:         c.batches[ReasonFull].Load(),
		Target:       c.batches[ReasonTarget].Load(),
		Timeout:      c.batches[ReasonTimeout].Load(),
		Flush:        c.batches[ReasonFlush].Load(),
		Closing:      c.batches[ReasonClosing].Load(),
		Backpressure: c.batches[ReasonBackpressure].Load(),
	}
	s.Items, s.Size, s.Padding = c.items.Load(), c.size.Load(), c.padding.Load()
	s.WaitTime, s.OnTime, s.Late = time.Duration(c.wait.Load()), c.onTime, c.late
}

// A fault is something that goes wrong with work, and is counted when it does.
type fault uint8

const (
	refusedFull fault = iota
	refusedTooLarge
	refusedTooLate
	refusedInvalid
	refusedClosed
	refusedNested
	refusedCancelled
	abandoned
	failed
	evicted
	expired
	retried
	numFaults
)

type faultCounters [numFaults]atomic.Int64

func (c *faultCounters) read(s *Stats) {
	s.Refused = Refusals{
		Full:      c[refusedFull].Load(),
		TooLarge:  c[refusedTooLarge].Load(),
		TooLate:   c[refusedTooLate].Load(),
		Invalid:   c[refusedInvalid].Load(),
		Closed:    c[refusedClosed].Load(),
		Nested:    c[refusedNested].Load(),
		Cancelled: c[refusedCancelled].Load(),
	}
	s.Cancelled, s.Failed = c[abandoned].Load(), c[failed].Load()
	s.Evicted, s.Expired, s.Retries = c[evicted].Load(), c[expired].Load(), c[retried].Load()
}

func (s *station) count(f fault, n int) {
	if s.faults.Load() == nil {
		s.faults.CompareAndSwap(nil, new(faultCounters))
	}
	s.faults.Load()[f].Add(int64(n))
	s.pool.faults[f].Add(int64(n))
}

// refuse counts n tasks as refused with err, a verdict or a fault of measuring,
// and returns it.
func (s *station) refuse(err error, n int) error {
	f := refusedInvalid
	switch {
	case errors.Is(err, ErrQueueFull):
		f = refusedFull
	case errors.Is(err, ErrTaskTooLarge):
		f = refusedTooLarge
	case errors.Is(err, ErrTooLate):
		f = refusedTooLate
	case errors.Is(err, ErrClosed):
		f = refusedClosed
	case errors.Is(err, ErrNestedCall):
		f = refusedNested
	}
	s.count(f, n)
	return err
}
