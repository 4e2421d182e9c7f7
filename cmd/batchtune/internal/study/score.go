package study

import (
	"cmp"

	"github.com/batching/batching/cmd/batchtune/internal/workload"
	"github.com/batching/batching/sim"
)

// A score ranks settings by its fields, in order. Less is better.
type score struct {
	worstMissed int64   // millionths of its requests, for the model that misses most
	missed      int     // over all models
	tail        float64 // the highest p99, in targets
	worst       int     // that model; not compared
}

func scoreOf(r sim.Report, w workload.Workload) score {
	s := score{worst: Worst(r), tail: Tail(r, w)}
	s.worstMissed = missedShare(r.Queues[s.worst])
	for _, q := range r.Queues {
		s.missed += q.Requests - q.OnTime
	}
	return s
}

func (s score) compare(t score) int {
	return cmp.Or(cmp.Compare(s.worstMissed, t.worstMissed), cmp.Compare(s.missed, t.missed), cmp.Compare(s.tail, t.tail))
}

// Tail returns the highest p99 of any model, as a multiple of its target.
func Tail(r sim.Report, w workload.Workload) (tail float64) {
	for i, q := range r.Queues {
		tail = max(tail, float64(q.P99)/float64(w[i].Target))
	}
	return tail
}

// Worst returns the index of the model with the least share on time.
func Worst(r sim.Report) (worst int) {
	for i, q := range r.Queues {
		if missedShare(q) > missedShare(r.Queues[worst]) {
			worst = i
		}
	}
	return worst
}

// million is the whole in shares that are compared. They are integers so that
// exactly 99.9% meets a goal of 99.9%.
const million = 1_000_000

// missedShare returns the millionths of the requests that were not on time, rounded up.
func missedShare(q sim.QueueReport) int64 {
	all := int64(max(q.Requests, 1))
	return (int64(q.Requests-q.OnTime)*million + all - 1) / all
}
