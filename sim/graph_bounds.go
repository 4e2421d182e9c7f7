package sim

import (
	"slices"
	"time"
)

// bound fills in the part of s that holds with unlimited slots.
func (p *graphPlan) bound(s *Schedule) error {
	ends := make([]time.Duration, len(p.Nodes)) // first the earliest, then the latest
	last := -1                                  // of the critical path
	for _, node := range p.order {
		start, _, err := p.earliest(node, ends)
		if err != nil {
			return err
		}
		s.Nodes[node].Earliest = start
		if ends[node], err = p.add(start, p.Nodes[node].Cost, node, "Cost"); err != nil {
			return err
		}
		if ends[node] >= s.CriticalTime {
			s.CriticalTime, last = ends[node], node
		}
	}

	for node := last; node >= 0; _, node, _ = p.earliest(node, ends) { // it has not failed above
		s.CriticalPath = append(s.CriticalPath, node)
	}
	slices.Reverse(s.CriticalPath)

	for node := range ends {
		ends[node] = s.CriticalTime
	}
	for _, node := range slices.Backward(p.order) {
		start := ends[node] - p.Nodes[node].Cost
		s.Nodes[node].Latest = start
		for i := range p.degree(node) {
			from, delay := p.edge(node, i)
			ends[from] = min(ends[from], start-delay)
		}
	}
	return nil
}

// earliest returns when a node is ready if the others have the given ends, and the node
// that holds it up longest, or -1 if it waits for none.
func (p *graphPlan) earliest(node int, ends []time.Duration) (start time.Duration, cause int, err error) {
	cause = -1
	for i := range p.degree(node) {
		from, delay := p.edge(node, i)
		arrival, err := p.add(ends[from], delay, from, "CopyTime")
		if err != nil {
			return 0, -1, err
		}
		if i == 0 || arrival > start {
			start, cause = arrival, from
		}
	}
	return start, cause, nil
}
