package core

import (
	"sync/atomic"
	"time"
)

// A Scheduler decides which queue's batch runs next, and where. Queues without
// work are in none of its heaps, and cost it nothing.
type Scheduler struct {
	unplaced class // the ready seats that need no device
	numReady int
	timers   heap[*Seat] // by when to look again
	turns    uint64
	now      Time // as last set
	workers  int
	running  int

	// For paced queues.
	paced  int          // how many there are
	free   atomic.Int64 // workers, kept while there are any; they read it unlocked
	demand demand

	ranking *ranking // nil for round robin
	devices *Devices // nil for none
}

// NewScheduler returns a scheduler for the workers and devices, which may be nil.
// Ready queues take turns, unless ranked is set: see [Scheduler.Unranked].
func NewScheduler(workers int, devices *Devices, ranked bool) *Scheduler {
	s := &Scheduler{workers: workers, devices: devices}
	if ranked {
		s.ranking = new(ranking)
	}
	return s
}

// A Seat is a queue's place in a [Scheduler].
type Seat struct {
	// ID is the driver's, to find the queue by.
	ID int

	sched    *Scheduler
	class    *class
	account  *account // nil for round robin
	ready    member[*Seat]
	timer    member[*Seat]
	lastTurn uint64
	running  int
	limit    int // on running; 0 for none
	paused   bool
	paced    bool
}

// Add gives a queue with the resolved options its seat, unless it could run on no
// device.
func (s *Scheduler) Add(seat *Seat, opts *QueueOptions) error {
	c, err := s.devices.join(opts.Devices, opts.Needs)
	if err != nil {
		return err
	}
	if c == nil {
		c = &s.unplaced
	}
	s.turns++
	seat.sched, seat.class, seat.lastTurn = s, c, s.turns
	seat.ready.val, seat.timer.val = seat, seat
	if s.ranking != nil {
		seat.account = &account{state: QueueState{Name: opts.Name}}
	}
	if seat.paced = opts.LatencyTarget > 0; seat.paced {
		s.paced++
		s.count(0)
	}
	seat.configure(opts)
	return nil
}

// configure applies the options that can change.
func (seat *Seat) configure(opts *QueueOptions) {
	seat.limit = opts.MaxInFlight
	if seat.account != nil {
		seat.account.state.Weight = opts.Weight
	}
}

// Pause says whether the seat's batches must wait. The queue must report.
func (seat *Seat) Pause(paused bool) { seat.paused = paused }

// Remove forgets a seat.
func (s *Scheduler) Remove(seat *Seat) {
	seat.Unplace()
	s.timers.remove(&seat.timer)
	seat.noteActive()
	if seat.paced {
		s.paced--
	}
}

// count changes the number of running batches.
func (s *Scheduler) count(delta int) {
	if s.running += delta; s.paced > 0 {
		s.free.Store(int64(s.workers - s.running))
	}
}

// Running returns the number of running batches.
func (s *Scheduler) Running() int { return s.running }

// SetTime sets the scheduler's time.
func (s *Scheduler) SetTime(now Time) { s.now = now }

// Expired returns a seat whose queue was to report by now, which is no later than
// the scheduler's time, or nil when there are no more.
func (s *Scheduler) Expired(now Time) *Seat {
	if s.WakeAt() > now {
		return nil
	}
	first := s.timers[0].member
	s.timers.remove(first)
	return first.val
}

// WakeAt returns the earliest time at which [Scheduler.Expired] has a seat.
func (s *Scheduler) WakeAt() Time {
	if len(s.timers) == 0 {
		return Never
	}
	return Time(s.timers[0].key.major)
}

// NumReady returns the number of queues that have a batch to start.
func (s *Scheduler) NumReady() int { return s.numReady }

// Next returns the seat whose turn it is, or nil, and its device, if it needs one.
// The driver takes a batch from its queue, calls [Seat.Start] if it got one, and
// has the queue report.
func (s *Scheduler) Next() (*Seat, *Device) {
	switch {
	case len(s.unplaced.ready) > 0:
		return s.unplaced.ready[0].val, nil
	case s.numReady == 0:
		return nil, nil
	default:
		return s.devices.place()
	}
}

// Offer returns the offer to make to the queue of the seat that is next.
func (s *Scheduler) Offer(d *Device) Offer {
	return Offer{s.now, d, s.workers - s.running - (s.numReady - 1)}
}

// A Run is what a running batch holds.
type Run struct {
	Device  *Device // or nil
	needs   []need
	charged time.Duration
}

// Start records that a batch of the seat's queue runs where [Scheduler.Next] said.
func (seat *Seat) Start(d *Device) Run {
	s := seat.sched
	s.turns++
	seat.lastTurn = s.turns
	seat.running++
	s.count(+1)
	run := Run{Device: d, needs: seat.class.needs}
	d.occupy(run.needs, +1)
	if seat.account != nil {
		run.charged = seat.chargeStart(d)
	}
	return run
}

// Finish records the end of a batch, and returns whether the queue must report.
func (seat *Seat) Finish(run Run, took time.Duration) bool {
	wasSaturated := seat.saturated()
	seat.running--
	seat.sched.count(-1)
	run.Device.occupy(run.needs, -1)
	if seat.account != nil {
		seat.chargeFinish(run.charged, took)
	}
	return wasSaturated
}

func (seat *Seat) saturated() bool {
	return seat.paused || seat.limit > 0 && seat.running >= seat.limit
}

// update files the seat of a queue that is ready at the given time. It returns
// the time by which the scheduler will look at the queue again unasked.
//
// A timer is only ever made earlier, and stays when its batch leaves early. A
// busy queue thus sets one timer each BatchTimeout, instead of one each batch.
func (seat *Seat) update(readyAt Time, waiting int) Time {
	s := seat.sched
	if seat.account != nil {
		defer seat.noteActive()
	}
	switch {
	case seat.saturated():
		seat.unlist()
		return always
	case readyAt > s.now:
		seat.unlist()
		return seat.lookAgainBy(readyAt)
	case seat.account == nil:
		seat.list(0)
	default:
		seat.askRank(waiting)
	}
	return always
}

// pace records when a paced queue should have a worker, and when it must next
// report whether it has one or not.
func (seat *Seat) pace(due, lookAt Time) {
	seat.lookAgainBy(lookAt)
	if seat.account != nil {
		seat.account.state.Due = time.Duration(due)
	}
}

// lookAgainBy sets the seat's timer to t or leaves it earlier, and returns it.
func (seat *Seat) lookAgainBy(t Time) Time {
	timers := &seat.sched.timers
	if seat.timer.listed() {
		if set := Time(timers.keyOf(&seat.timer).major); set <= t {
			return set
		}
	}
	if t <= Last {
		timers.set(&seat.timer, key{int64(t), seat.lastTurn})
	}
	return t
}

// list files the seat as ready: by rank, and then by the turn that it had last.
func (seat *Seat) list(rank int64) {
	if !seat.ready.listed() {
		seat.sched.numReady++
	}
	seat.class.ready.set(&seat.ready, key{rank, seat.lastTurn})
	seat.class.refile()
}

func (seat *Seat) unlist() {
	if seat.account != nil {
		seat.account.ready = false
	}
	if seat.ready.listed() {
		seat.sched.numReady--
		seat.class.ready.remove(&seat.ready)
		seat.class.refile()
	}
}
