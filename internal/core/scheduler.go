package core

// A Scheduler decides which queue's batch runs next. The zero value is empty.
// Queues without work are in none of its structures, and cost it nothing.
type Scheduler struct {
	ready  heap[*Seat] // by the turn that each had last
	timers heap[*Seat] // by when to look again
	turns  uint64
	now    Time // as last given to Expired
}

// A Seat is a queue's place in a [Scheduler].
type Seat struct {
	// ID is the driver's, to find the queue by.
	ID int

	sched    *Scheduler
	ready    member[*Seat]
	timer    member[*Seat]
	lastTurn uint64
	running  int
	limit    int // on running; 0 for none
}

// Add gives a queue with the resolved options its seat.
func (s *Scheduler) Add(seat *Seat, opts *QueueOptions) {
	s.turns++
	seat.sched, seat.lastTurn, seat.limit = s, s.turns, opts.MaxInFlight
	seat.ready.val, seat.timer.val = seat, seat
}

// Remove forgets a seat.
func (s *Scheduler) Remove(seat *Seat) {
	s.ready.remove(&seat.ready)
	s.timers.remove(&seat.timer)
}

// Expired sets the scheduler's time, and returns a seat whose queue must report,
// or nil when there are no more.
func (s *Scheduler) Expired(now Time) *Seat {
	s.now = now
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

// NumReady returns the number of queues that could start a batch.
func (s *Scheduler) NumReady() int { return len(s.ready) }

// Next returns the seat whose turn it is, or nil. The driver takes a batch from
// its queue, calls [Seat.Start] if it got one, and has the queue report.
func (s *Scheduler) Next() *Seat {
	if len(s.ready) == 0 {
		return nil
	}
	return s.ready[0].val
}

// Start records that a batch of the seat's queue runs.
func (seat *Seat) Start() {
	seat.sched.turns++
	seat.lastTurn = seat.sched.turns
	seat.running++
}

// Finish records the end of a batch, and returns whether the queue must report.
func (seat *Seat) Finish() bool {
	wasSaturated := seat.saturated()
	seat.running--
	return wasSaturated
}

// Running returns the number of the queue's batches that have started and not
// finished.
func (seat *Seat) Running() int { return seat.running }

func (seat *Seat) saturated() bool { return seat.limit > 0 && seat.running >= seat.limit }

// update files the seat of a queue that is ready at the given time. It returns
// the time by which the scheduler will look at the queue again unasked.
//
// A timer is only ever made earlier, and stays when its batch leaves early. A
// busy queue thus sets one timer each BatchTimeout, instead of one each batch.
func (seat *Seat) update(readyAt Time) Time {
	s := seat.sched
	if seat.saturated() {
		s.ready.remove(&seat.ready)
		return always
	}
	if readyAt <= s.now {
		s.ready.set(&seat.ready, key{minor: seat.lastTurn})
		return always
	}
	s.ready.remove(&seat.ready)
	if seat.timer.listed() {
		if set := Time(s.timers[seat.timer.pos-1].key.major); set <= readyAt {
			return set
		}
	}
	if readyAt != Never {
		s.timers.set(&seat.timer, key{int64(readyAt), seat.lastTurn})
	}
	return readyAt
}
