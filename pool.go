package batching

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/batching/batching/internal/core"
)

// Locks are taken in this order, and none is held while a callback runs:
//
//   - Pool.mu guards the scheduler, the workers and the alarm. It is taken a few
//     times a batch, never for a task that only joins an open batch.
//   - station.mu guards one queue's waiting work. Whoever changes that releases
//     it with station.unlock, which tells the scheduler if it needs to know.
//   - call.mu guards one Batcher caller's input and results.

// A Pool is a fixed number of workers that queues and batchers of any types
// share. The workers start with the first open queue and stop with the last, so
// a pool whose queues are all closed holds no goroutine or descriptor, and can be
// used again until it is closed itself. Its methods are safe for concurrent use.
type Pool struct {
	opts    Options
	labels  context.Context // holds the workers' profile labels
	devices *core.Devices   // its shape is fixed; mu guards the rest

	tracer atomic.Pointer[Observation] // the one with Trace, if any; set under mu
	_      [64]byte                    // every call reads the above, and other cores write the below
	faults faultCounters               // of all its queues, which go on counting after they close

	mu       mutex
	sched    *core.Scheduler
	ranker   ranker
	lingerer lingerer
	draining []drainingDevice
	stations []*station // the queues that are open or draining, by Seat.ID
	workers  int        // goroutines that have not decided to stop
	idle     int        // workers waiting on wake
	waking   bool       // one of them was signalled, and will wake the next if need be
	closed   bool
	alarm    alarm
	wake     sync.Cond // there is a batch to take, or no queue left
	settled  sync.Cond // there is a queue, or no worker left
	retired  Stats     // the sum for the queues that have drained

	observations []*Observation
}

// NewPool returns a pool, or an error that names the option at fault.
func NewPool(opts Options) (*Pool, error) {
	devices, err := core.NewDevices(opts.Devices, Device.describe)
	if err != nil {
		return nil, fmt.Errorf("batching: %w", err)
	}
	if opts.Workers, err = core.ResolveWorkers(opts.Workers, devices); err != nil {
		return nil, fmt.Errorf("batching: %w", err)
	}
	ranked := opts.Policy != nil && opts.Policy != RoundRobin()
	p := &Pool{opts: opts, devices: devices, sched: core.NewScheduler(opts.Workers, devices, ranked)}
	p.labels = pprof.WithLabels(context.Background(), pprof.Labels("batching.pool", opts.Name))
	p.alarm = newAlarm(opts.Clock, p.ring)
	p.wake.L, p.settled.L = &p.mu, &p.mu
	return p, nil
}

// Name returns Options.Name.
func (p *Pool) Name() string { return p.opts.Name }

// add seats a new queue, and starts the workers if it is the only one.
func (p *Pool) add(s *station) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return ErrClosed
	}
	if err := p.sched.Add(&s.seat, s.backlog.Options()); err != nil {
		return fmt.Errorf("batching: %w", err)
	}
	s.seat.ID = len(p.stations)
	p.stations = append(p.stations, s)
	for _, o := range p.observations {
		o.openedLocked(s)
	}
	for ; p.workers < p.opts.Workers; p.workers++ {
		go (&worker{pool: p}).work()
	}
	p.settled.Broadcast()
	return nil
}

// updateLocked tells the scheduler of a queue's state, and retires the queue if
// it has drained. It is called with p.mu and s.mu held, and releases s.mu.
func (p *Pool) updateLocked(s *station) {
	defer s.mu.Unlock()
	if s.retired {
		return
	}
	if s.paced {
		p.readClockLocked()
	}
	if s.backlog.Report(&s.seat) {
		s.front.rejectLocked()
	}
	if growing := s.lingers.Load() && s.backlog.Growing(); growing != s.growing.Load() {
		s.growing.Store(growing)
	}
	if s.closing && len(s.running) == 0 && !s.failing && s.warming == nil && s.backlog.Drained() {
		p.retireLocked(s)
	}
}

// retireLocked forgets a drained queue, and stops the workers if it is the last.
func (p *Pool) retireLocked(s *station) {
	p.sched.Remove(&s.seat)
	stats := s.statsLocked()
	p.retired.add(stats)
	for _, o := range p.observations {
		o.retiredLocked(s, stats)
	}
	last := len(p.stations) - 1
	p.stations[last].seat.ID = s.seat.ID
	p.stations[s.seat.ID] = p.stations[last]
	p.stations = slices.Delete(p.stations, last, last+1)
	if last == 0 {
		p.alarm.release()
		p.wake.Broadcast()
	}
	s.retired = true
	close(s.drained)
}

// ring is the alarm's function.
func (p *Pool) ring() {
	p.mu.Lock()
	if at := p.alarm.rang(); at > p.alarm.now() {
		p.mu.Unlock()
		p.alarm.awaitLead(at)
		p.mu.Lock()
	}
	p.expireLocked(p.readClockLocked())
	p.unlock()
}

// readClockLocked returns the time, and gives it to the scheduler.
func (p *Pool) readClockLocked() core.Time {
	now := p.alarm.now()
	p.sched.SetTime(now)
	return now
}

// expireLocked makes ready the batches whose timeout has passed.
func (p *Pool) expireLocked(now core.Time) {
	for seat := p.sched.Expired(now); seat != nil; seat = p.sched.Expired(now) {
		s := p.stations[seat.ID]
		s.mu.Lock()
		p.updateLocked(s)
	}
}

// unlock releases p.mu, and acts on what has changed: it sets the alarm, and
// wakes a worker if there is a batch for one.
func (p *Pool) unlock() {
	p.alarm.ringBy(p.sched.WakeAt())
	wake := p.idle > 0 && !p.waking && p.hasWorkLocked()
	if wake {
		p.waking = true
	}
	p.mu.Unlock()
	if wake {
		p.wake.Signal()
	}
}

// log reports a failure that nobody else receives.
func (p *Pool) log(msg, queue string, err error) {
	var ignored error // a logger that panics leaves nobody to tell
	guard(&ignored, func() error {
		attrs := []slog.Attr{slog.String("pool", p.opts.Name), slog.String("queue", queue), slog.Any("error", err)}
		if pe, ok := errors.AsType[*PanicError](err); ok {
			attrs = append(attrs, slog.String("stack", string(pe.Stack)))
		}
		cmp.Or(p.opts.Logger, slog.Default()).LogAttrs(context.Background(), slog.LevelError, msg, attrs...)
		return nil
	})
}
