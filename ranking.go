package batching

import (
	"math"

	"github.com/batching/batching/internal/core"
)

// A ranker puts the scheduler's questions to the pool's policy.
type ranker struct {
	busy      bool // a worker is in a user's policy, and alone uses the fields below
	questions []core.Question
	ranks     []float64
	logged    bool
}

// rankLocked brings the ranks up to date. For a user's policy it releases p.mu
// meanwhile, and reports that it has.
func (p *Pool) rankLocked() (unlocked bool) {
	r := &p.ranker
	if r.busy || !p.sched.HasUnranked() {
		return false
	}
	r.questions = p.sched.Unranked(r.questions)
	if rank, ok := p.opts.Policy.(builtin); ok {
		for i := range r.questions {
			q := &r.questions[i]
			q.Seat.SetRank(rank(QueueState(q.State)))
		}
		r.questions = core.Emptied(r.questions)
		return false
	}

	r.busy = true
	p.mu.Unlock()
	defer func() { // also after runtime.Goexit, which leaves some unanswered
		p.mu.Lock()
		for i, q := range r.questions {
			if i < len(r.ranks) {
				q.Seat.SetRank(r.ranks[i])
			} else {
				q.Seat.SetRank(math.NaN())
			}
		}
		r.busy, r.questions, r.ranks = false, core.Emptied(r.questions), core.Emptied(r.ranks)
	}()
	for _, q := range r.questions {
		r.ranks = append(r.ranks, p.askPolicy(QueueState(q.State)))
	}
	return true
}

// askPolicy returns NaN if the policy fails.
func (p *Pool) askPolicy(state QueueState) float64 {
	var err error
	defer func() {
		if err != nil && !p.ranker.logged {
			p.ranker.logged = true
			p.log("batching: Policy failed", state.Name, err)
		}
	}()
	rank := math.NaN()
	guard(&err, func() error {
		rank = p.opts.Policy.Rank(state)
		return nil
	})
	return rank
}
