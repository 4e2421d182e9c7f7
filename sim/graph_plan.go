package sim

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"time"
)

// A graphPlan is a checked Graph, with its devices numbered and its nodes in order.
type graphPlan struct {
	Graph
	slots  []int   // by device
	device []int32 // by node
	order  []int   // each node after those that it waits for
}

func newGraphPlan(g Graph) (*graphPlan, error) {
	if g.CopyTime < 0 {
		return nil, fmt.Errorf("sim: CopyTime is %v, and must not be negative", g.CopyTime)
	}
	p := &graphPlan{Graph: g}
	if err := p.checkSize(); err != nil {
		return nil, err
	}
	if err := p.checkNodes(); err != nil {
		return nil, err
	}
	if err := p.place(); err != nil {
		return nil, err
	}
	if err := p.sort(); err != nil {
		return nil, err
	}
	return p, nil
}

// checkSize lets tables count in int32. A large graph's time goes on cache misses, so
// smaller tables are faster.
func (p *graphPlan) checkSize() error {
	size := int64(len(p.Slots))
	for at := range p.Nodes {
		size += 1 + int64(p.degree(at))
	}
	if size > math.MaxInt32 {
		return fmt.Errorf("sim: the graph has %d nodes, edges and devices, and the limit is %d", size, math.MaxInt32)
	}
	return nil
}

func (p *graphPlan) checkNodes() error {
	var names map[string]struct{}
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
		if names == nil {
			names = make(map[string]struct{}, len(p.Nodes)-at)
		}
		known := len(names)
		if names[n.Name] = struct{}{}; len(names) == known {
			first := slices.IndexFunc(p.Nodes, func(other Node) bool { return other.Name == n.Name })
			return fmt.Errorf("sim: nodes %d and %d are both named %q", first, at, n.Name)
		}
	}
	return nil
}

// place numbers the devices, and finds that of each node.
func (p *graphPlan) place() error {
	numbers := make(map[string]int32, len(p.Slots))
	for _, name := range slices.Sorted(maps.Keys(p.Slots)) { // sorted, for the same error every time
		slots := p.Slots[name]
		if slots < 1 {
			return fmt.Errorf("sim: device %q has %d slots, and needs at least 1", name, slots)
		}
		numbers[name] = int32(len(p.slots))
		p.slots = append(p.slots, slots)
	}
	p.device = make([]int32, len(p.Nodes))
	for at, n := range p.Nodes {
		device, ok := numbers[n.Device]
		if !ok {
			return p.blame(at, "unknown device %q: it is not in Slots", n.Device)
		}
		p.device[at] = device
	}
	return nil
}

// degree returns the number of edges that lead to a node.
func (p *graphPlan) degree(node int) int { return len(p.Nodes[node].Inputs) + len(p.Nodes[node].After) }

// source returns where the ith edge to a node comes from.
func (p *graphPlan) source(node, i int) int {
	n := &p.Nodes[node]
	if i < len(n.Inputs) {
		return n.Inputs[i]
	}
	return n.After[i-len(n.Inputs)]
}

// edge returns the source of an edge, and how long its copy takes.
func (p *graphPlan) edge(node, i int) (from int, delay time.Duration) {
	from = p.source(node, i)
	if i < len(p.Nodes[node].Inputs) && p.device[from] != p.device[node] {
		delay = p.CopyTime
	}
	return from, delay
}

// add returns at + d, or an error that blames a node and the field that d is from.
// Neither is negative.
func (p *graphPlan) add(at, d time.Duration, node int, field string) (time.Duration, error) {
	if d > math.MaxInt64-at {
		return 0, p.blame(node, "%v plus a %s of %v overflows a time.Duration", at, field, d)
	}
	return at + d, nil
}
