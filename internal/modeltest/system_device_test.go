package modeltest

import (
	"math"

	"github.com/batching/batching"
)

type rankFunc func(batching.QueueState) float64

func (f rankFunc) Rank(q batching.QueueState) float64 { return f(q) }

var policies = map[policy]batching.Policy{
	roundRobin:   batching.RoundRobin(),
	weighted:     batching.Weighted(),
	ranked:       batching.Ranked(),
	longTail:     batching.LongTail(),
	longestFirst: rankFunc(func(q batching.QueueState) float64 { return -float64(q.Waiting) }),
	broken:       rankFunc(func(batching.QueueState) float64 { return math.NaN() }),
}

func (s *system) setService(st setService) {
	if st.In {
		if s.pool.EnableDevice(st.Device) != nil {
			s.note(violated{"a device can be enabled"})
		}
		return
	}
	idle, err := s.pool.DisableDevice(st.Device)
	if err != nil {
		s.note(violated{"a device can be disabled"})
		return
	}
	go func() {
		<-idle
		s.note(drained{st.Device})
	}()
}

// checkLimitsLocked adds up the needs of the batches that are in their callbacks,
// by what each is told of itself. It owes nothing to the model or the pool's count.
func (s *system) checkLimitsLocked() {
	free := s.tree.limits()
	for _, g := range filter(s.gates, func(g *gate) bool { return g.ctx != nil }) {
		info, _ := batching.BatchInfoFromContext(g.ctx)
		opts := s.options[info.Queue]
		if info.Device != "" && !allows(opts, info.Device) {
			s.events = append(s.events, violated{"a batch runs where its queue may"})
		}
		for _, d := range s.tree.above(info.Device) {
			if free.short([]device{d}, needsOf(opts)) >= 0 {
				s.events = append(s.events, violated{"no limit is exceeded"})
			}
			free.take(d, needsOf(opts))
		}
	}
}
