package batching

import (
	"math"
	"math/rand/v2"
	"time"
)

// A Policy decides which queue gets the next free worker: of those that have a
// ready batch, the one with the lowest rank. Queues of equal rank take turns.
//
// Rank is called when a queue becomes ready, and while it is, after it has opened,
// started or finished a batch. A pool makes one call at a time, on a worker and
// outside its locks, and starts no batch meanwhile, so Rank must be quick, and
// must not wait for the pool. The pool keeps all the state, so one Policy can serve
// any number of pools.
//
// Any ranks give a valid order. If Rank panics or returns NaN, the queue takes
// turns with the one that ran last; a pool logs the first panic.
type Policy interface {
	Rank(QueueState) float64
}

// QueueState is what a [Policy] knows of a ready queue.
type QueueState struct {
	Name    string
	Weight  int // at least 1
	Waiting int // batches
	Running int // batches

	// A policy that keeps accounts adds what the queue has had since it was last
	// ranked to the rank that it got then. Used is worker time: an estimate when a
	// batch starts, and a correction, which may be negative, when it finishes.
	Rank    float64
	Started int
	Used    time.Duration

	// Woke says that the queue has been idle, or at its MaxInFlight. Floor is then
	// the rank that its rivals have reached: that of the latest batch to start where
	// it runs. A rank below that would be credit for the pause. When one of its
	// devices leaves or enters service, a queue wakes with Rank set to Floor.
	Woke  bool
	Floor float64

	// Due is when the queue should get a worker, from the pool's start. With a
	// LatencyTarget, that is its first deadline less the cost of its batch, moved
	// under overload by how much of its share it has had. Otherwise it is when its
	// last batch is paid for at its share of the workers.
	Due time.Duration

	// Serial counts the pool's calls of Rank.
	Serial uint64
}

// RoundRobin gives each ready queue one batch a turn, whatever its weight. It is
// the default, and the cheapest.
func RoundRobin() Policy { return roundRobin{} }

type roundRobin struct{}

func (roundRobin) Rank(QueueState) float64 { return 0 }

// A builtin is a policy that is known to be safe to call under the pool's lock.
type builtin func(QueueState) float64

func (rank builtin) Rank(q QueueState) float64 { return rank(q) }

// Weighted starts batches in proportion to weight, interleaved: weights of 1 and 2
// give ABBABB.
func Weighted() Policy {
	return builtin(func(q QueueState) float64 { return q.charge(float64(q.Started)) })
}

// FairTime shares measured worker time in proportion to weight, however much the
// batches of the queues differ in cost. A queue earns no credit while idle.
func FairTime() Policy {
	return builtin(func(q QueueState) float64 { return q.charge(q.Used.Seconds()) })
}

// charge returns the rank after paying for a service, with weight as the discount.
func (q QueueState) charge(service float64) float64 {
	rank := q.Rank + service/float64(q.Weight)
	if service > 0 && rank == q.Rank { // lost in rounding, which would make it free
		rank = math.Nextafter(rank, math.Inf(1))
	}
	if q.Woke {
		return max(rank, q.Floor)
	}
	return rank
}

// EarliestDeadline serves first the queue that must start soonest to meet its
// LatencyTarget. Under overload each loses about the same part of its load, less
// for a higher weight, and no single queue can take most of the pool from others
// that need it. Queues without a target get a share by weight beside them.
func EarliestDeadline() Policy {
	return builtin(func(q QueueState) float64 { return float64(q.Due) })
}

// Ranked serves the highest weight first. It starves the other queues for as long
// as heavier ones can keep the workers busy.
func Ranked() Policy {
	return builtin(func(q QueueState) float64 { return -float64(q.Weight) })
}

// LongTail serves the queue with the fewest waiting batches first. It starves a
// long queue for as long as shorter ones can keep the workers busy.
func LongTail() Policy {
	return builtin(func(q QueueState) float64 { return float64(q.Waiting) })
}

// Randomized draws each batch from the ready queues in proportion to weight. The
// same seed and the same events give the same draws.
func Randomized(seed uint64) Policy {
	// Each queue waits an exponential time, at its weight as the rate. Such times
	// have no memory, so only the queue that won has to draw again.
	return builtin(func(q QueueState) float64 {
		if q.Woke {
			q.Rank = q.Floor
		} else if q.Started == 0 {
			return q.Rank
		}
		var source rand.PCG
		source.Seed(seed, q.Serial*0x9e3779b97f4a7c15) // spreads the serial over all the bits
		uniform := float64(source.Uint64()>>11+1) / (1 << 53)
		return q.charge(-math.Log(uniform))
	})
}
