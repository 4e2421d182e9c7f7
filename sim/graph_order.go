package sim

import (
	"fmt"
	"slices"
	"strings"
)

// A nodeVisit is a node on the stack of a search, with the next edge to follow.
type nodeVisit struct{ node, edge int }

// sort finds the order of the nodes, or a cycle. It searches depth first, so nodes that
// are in order already stay so, and on a stack of its own, so a chain can be any length.
func (p *graphPlan) sort() error {
	const (
		unseen = iota
		stacked
		sorted
	)
	p.order = make([]int, 0, len(p.Nodes))
	marks := make([]uint8, len(p.Nodes))
	var stack []nodeVisit // each waits for the next
	for root := range p.Nodes {
		if marks[root] == unseen {
			marks[root], stack = stacked, append(stack, nodeVisit{node: root})
		}
		for len(stack) > 0 {
			top := &stack[len(stack)-1]
			if top.edge == p.degree(top.node) {
				marks[top.node], stack = sorted, stack[:len(stack)-1]
				p.order = append(p.order, top.node)
				continue
			}
			from := p.source(top.node, top.edge)
			top.edge++
			switch marks[from] {
			case unseen:
				marks[from], stack = stacked, append(stack, nodeVisit{node: from})
			case stacked:
				first := slices.IndexFunc(stack, func(v nodeVisit) bool { return v.node == from })
				return p.cycleError(stack[first:])
			}
		}
	}
	return nil
}

func (p *graphPlan) cycleError(cycle []nodeVisit) error {
	const shown = 10
	var labels []string
	for _, v := range cycle[:min(len(cycle), shown)] {
		labels = append(labels, p.label(v.node))
	}
	if len(cycle) > shown {
		labels = append(labels, fmt.Sprintf("(%d more)", len(cycle)-shown))
	}
	labels = append(labels, labels[0])
	return fmt.Errorf("sim: nodes form a cycle, each waiting for the next: %s", strings.Join(labels, " -> "))
}
