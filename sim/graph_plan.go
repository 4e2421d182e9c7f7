package sim

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// A graphPlan is a checked Graph, with its devices numbered and its edges turned to
// point forwards. It may still have cycles.
type graphPlan struct {
	Graph
	slots  []int // by device
	device []int // by node

	edges []graphEdge // grouped by the node that they leave
	first []int       // in edges, by node, and then len(edges)
}

type graphEdge struct {
	to    int
	delay time.Duration // of the copy, if there is one
}

func newGraphPlan(g Graph) (*graphPlan, error) {
	if g.CopyTime < 0 {
		return nil, fmt.Errorf("sim: CopyTime is %v, and must not be negative", g.CopyTime)
	}
	p := &graphPlan{Graph: g}
	if err := p.checkNodes(); err != nil {
		return nil, err
	}
	if err := p.place(); err != nil {
		return nil, err
	}
	p.link()
	return p, nil
}

func (p *graphPlan) checkNodes() error {
	var named map[string]int
	unknown := func(node int) bool { return node < 0 || node >= len(p.Nodes) }
	for at, n := range p.Nodes {
		if n.Cost < 0 {
			return p.blame(at, "Cost is %v, and must not be negative", n.Cost)
		}
		if i := slices.IndexFunc(n.Inputs, unknown); i >= 0 {
			return p.blame(at, "Inputs has unknown node %d: the last is %d", n.Inputs[i], len(p.Nodes)-1)
		}
		if i := slices.IndexFunc(n.After, unknown); i >= 0 {
			return p.blame(at, "After has unknown node %d: the last is %d", n.After[i], len(p.Nodes)-1)
		}
		if n.Name == "" {
			continue
		}
		if named == nil {
			named = make(map[string]int, len(p.Nodes)-at)
		}
		if other, ok := named[n.Name]; ok {
			return fmt.Errorf("sim: nodes %d and %d are both named %q", other, at, n.Name)
		}
		named[n.Name] = at
	}
	return nil
}

// place numbers the devices, and finds that of each node.
func (p *graphPlan) place() error {
	numbers := make(map[string]int, len(p.Slots))
	for _, name := range slices.Sorted(maps.Keys(p.Slots)) { // sorted, for the same error every time
		slots := p.Slots[name]
		if slots < 1 {
			return fmt.Errorf("sim: device %q has %d slots, and needs at least 1", name, slots)
		}
		numbers[name] = len(p.slots)
		p.slots = append(p.slots, slots)
	}
	p.device = make([]int, len(p.Nodes))
	for at, n := range p.Nodes {
		device, ok := numbers[n.Device]
		if !ok {
			return p.blame(at, "unknown device %q: it is not in Slots", n.Device)
		}
		p.device[at] = device
	}
	return nil
}

// link groups the edges with a counting sort.
func (p *graphPlan) link() {
	p.first = make([]int, len(p.Nodes)+1)
	for at := range p.Nodes {
		for from := range p.Nodes[at].awaited {
			p.first[from]++
		}
	}
	for at := range p.Nodes {
		p.first[at+1] += p.first[at]
	}
	// Each entry is now the end of its group, and filling moves it to the start.
	p.edges = make([]graphEdge, p.first[len(p.Nodes)])
	for at := range slices.Backward(p.Nodes) {
		for from, data := range p.Nodes[at].awaited {
			e := graphEdge{to: at}
			if data && p.device[from] != p.device[at] {
				e.delay = p.CopyTime
			}
			p.first[from]--
			p.edges[p.first[from]] = e
		}
	}
}

// awaited yields the nodes that n waits for, and whether it reads their data.
func (n *Node) awaited(yield func(node int, data bool) bool) {
	for _, from := range n.Inputs {
		if !yield(from, true) {
			return
		}
	}
	for _, from := range n.After {
		if !yield(from, false) {
			return
		}
	}
}

// leaving returns the edges that leave a node.
func (p *graphPlan) leaving(node int) []graphEdge { return p.edges[p.first[node]:p.first[node+1]] }
