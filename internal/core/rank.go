package core

import (
	"math"
	"time"
)

// QueueState has the fields of batching.QueueState, which documents them and is
// converted from it.
type QueueState struct {
	Name    string
	Weight  int
	Waiting int
	Running int
	Rank    float64
	Started int
	Used    time.Duration
	Woke    bool
	Floor   float64
	Due     time.Duration
	Serial  uint64
}

// A ranking is the state of a scheduler that has a policy.
//
// A policy may be user code, so the scheduler does not call it. It collects the
// seats whose rank is out of date, and the driver asks the policy.
type ranking struct {
	unranked []*Seat
	floor    float64 // the rank of the latest batch to start
	serial   uint64
	weight   float64 // of the queues that are ready or running
}

// An account is what a policy is told of a queue.
type account struct {
	state    QueueState
	estimate time.Duration // of the next batch's running time
	changes  uint64        // site.changes, when the queue was last ranked
	ready    bool          // the seat is listed, or will be once it has a rank
	weight   float64       // its part of ranking.weight
	asked    bool          // the seat is in ranking.unranked
}

// A Question asks for a queue's rank.
type Question struct {
	Seat  *Seat
	State QueueState
}

// HasUnranked reports whether [Scheduler.Unranked] must be called before
// [Scheduler.Next].
func (s *Scheduler) HasUnranked() bool { return s.ranking != nil && len(s.ranking.unranked) > 0 }

// Unranked appends a question for each ready queue whose rank is out of date.
// The driver gives each answer to [Seat.SetRank]; the scheduler may be changed
// meanwhile, but not be asked for the next seat.
func (s *Scheduler) Unranked(questions []Question) []Question {
	r := s.ranking
	for _, seat := range r.unranked {
		a := seat.account
		if a.asked = false; !a.ready {
			continue
		}
		r.serial++
		state := &a.state
		state.Running, state.Serial, state.Floor = seat.running, r.serial, r.floor
		if site := seat.class.site; site != nil && a.changes != site.changes {
			a.changes, state.Floor = site.changes, site.floor()
			state.Rank, state.Woke = state.Floor, true
		} else if site != nil && state.Woke {
			state.Floor = site.floor()
		}
		questions = append(questions, Question{seat, *state})
		state.Started, state.Used, state.Woke = 0, 0, false
	}
	clear(r.unranked)
	r.unranked = r.unranked[:0]
	return questions
}

// SetRank answers a question. NaN stands for no answer, and lets the queue take
// turns with the one that ran last.
func (seat *Seat) SetRank(rank float64) {
	if math.IsNaN(rank) {
		rank = seat.sched.ranking.floor
	}
	seat.account.state.Rank = rank
	if seat.account.ready {
		seat.list(ordinal(rank))
	}
}

// ordinal maps floats to integers in the same order.
func ordinal(f float64) int64 {
	n := int64(math.Float64bits(math.Abs(f)))
	if f < 0 {
		return -n
	}
	return n
}

// askRank notes that the queue is ready, with so many batches waiting.
func (seat *Seat) askRank(waiting int) {
	a := seat.account
	a.state.Waiting, a.state.Woke, a.ready = waiting, a.state.Woke || !a.ready, true
	if !a.asked {
		a.asked = true
		seat.sched.ranking.unranked = append(seat.sched.ranking.unranked, seat)
	}
}

// restartAccounts has the queues that can run on d start again from the floor,
// when d leaves or enters service. They then meet other rivals, against whose
// ranks their own would be a debt or a credit of any size.
func (s *Scheduler) restartAccounts(d *Device) {
	sites := map[*site]bool{}
	for _, leaf := range s.devices.all {
		if len(leaf.parts) > 0 || !leaf.within(d) {
			continue
		}
		leaf.floor = s.ranking.floor
		for _, site := range leaf.sites {
			sites[site] = true
		}
	}
	for site := range sites {
		site.changes++
	}
	for _, site := range s.devices.ready { // in an order that can be repeated
		if !sites[site.val] {
			continue
		}
		for _, class := range site.val.ready {
			for _, seat := range class.val.ready {
				seat.val.askRank(seat.val.account.state.Waiting)
			}
		}
	}
}

// chargeStart charges a batch's estimated time at once, and returns it. If time
// were charged only afterwards, a slow queue would take every free worker first.
func (seat *Seat) chargeStart(d *Device) time.Duration {
	a := seat.account
	a.state.Started++
	a.state.Used += a.estimate
	seat.sched.ranking.floor = a.state.Rank
	if s := seat.sched; !seat.paced { // as often as gives it its share of the workers
		share := float64(s.workers) * float64(a.state.Weight) / max(s.ranking.weight, 1)
		a.state.Due = time.Duration(s.now.Add(time.Duration(min(float64(a.estimate)/share, 1<<61))))
	}
	if d != nil {
		d.floor = a.state.Rank
	}
	return a.estimate
}

// chargeFinish corrects the estimate by what the batch took.
func (seat *Seat) chargeFinish(charged, took time.Duration) {
	a := seat.account
	a.state.Used += took - charged
	a.estimate = took
	if a.ready {
		seat.askRank(a.state.Waiting)
	}
	seat.noteActive()
}

// noteActive follows a change in whether the queue is ready or running.
func (seat *Seat) noteActive() {
	a := seat.account
	if a == nil {
		return
	}
	weight := 0.0
	if a.ready || seat.running > 0 {
		weight = float64(a.state.Weight)
	}
	seat.sched.ranking.weight += weight - a.weight
	a.weight = weight
}
