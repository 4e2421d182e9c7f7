package sim

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// bound fills in the part of s that holds with unlimited slots.
func (p *graphPlan) bound(s *Schedule) error {
	order := make([]int, 0, len(p.Nodes)) // each node after those that it waits for
	front := p.newFront(func(node int, at time.Duration) {
		s.Nodes[node].Earliest = at
		order = append(order, node)
	})
	roots := len(order)
	for i := 0; i < len(order); i++ { // order grows meanwhile
		if _, err := front.start(order[i], s.Nodes[order[i]].Earliest); err != nil {
			return err
		}
	}
	if len(order) < len(p.Nodes) {
		return p.cycleError(front.cycle())
	}
	s.CriticalTime = front.lastEnd

	for _, node := range slices.Backward(order) {
		end := s.CriticalTime
		for _, e := range p.leaving(node) {
			end = min(end, s.Nodes[e.to].Latest-e.delay)
		}
		s.Nodes[node].Latest = end - p.Nodes[node].Cost
	}

	for _, root := range order[:roots] {
		if s.Nodes[root].Slack() == 0 {
			s.CriticalPath = p.criticalPath(root, s.Nodes)
			break
		}
	}
	return nil
}

// criticalPath follows the edges that leave no time to spare, from a node without
// slack to one that nothing waits for. It is not enough that the next node has no
// slack: that may be due to another of its edges.
func (p *graphPlan) criticalPath(node int, times []NodeTimes) []int {
	var path []int
	for {
		path = append(path, node)
		end, edges := times[node].Latest+p.Nodes[node].Cost, p.leaving(node)
		i := slices.IndexFunc(edges, func(e graphEdge) bool { return end+e.delay == times[e.to].Latest })
		if i < 0 {
			return path
		}
		node = edges[i].to
	}
}

// cycle returns nodes that each wait for the next, and the last for the first. All
// ready nodes must have started, and others be left. Each of those waits for another
// of them, so going from one to the next must come round.
func (f *graphFront) cycle() []int {
	var path []int
	seen := make([]bool, len(f.waits))
	node := slices.IndexFunc(f.waits, func(w nodeWait) bool { return w.edges > 0 })
	for !seen[node] {
		seen[node] = true
		path = append(path, node)
		for from := range f.Nodes[node].awaited {
			if f.waits[from].edges > 0 {
				node = from
				break
			}
		}
	}
	return path[slices.Index(path, node):]
}

func (g Graph) cycleError(cycle []int) error {
	const shown = 10
	var labels []string
	for _, node := range cycle[:min(len(cycle), shown)] {
		labels = append(labels, g.label(node))
	}
	if len(cycle) > shown {
		labels = append(labels, fmt.Sprintf("(%d more)", len(cycle)-shown))
	}
	return fmt.Errorf("sim: nodes form a cycle, each waiting for the next: %s -> %s", strings.Join(labels, " -> "), labels[0])
}
