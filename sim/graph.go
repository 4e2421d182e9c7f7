package sim

import (
	"fmt"
	"strconv"
	"time"
)

// A Graph is work that runs once: nodes that depend on each other, and the devices
// that run them.
type Graph struct {
	// Nodes may be in any order. They refer to each other by position.
	Nodes []Node

	// Slots lists the devices by name, with how many nodes each runs at once.
	Slots map[string]int

	// CopyTime is how long data takes from one device to another. Copies take no
	// slot, and any number run at once.
	CopyTime time.Duration
}

// A Node is a piece of work in a [Graph].
type Node struct {
	Name   string // for errors; unique in the graph, or empty
	Device string // a key of Graph.Slots

	// Cost is how long the node holds a slot. A node that costs nothing needs no
	// slot: it runs the instant that it is ready.
	Cost time.Duration

	// Inputs are the nodes whose data this one reads, and After those that it merely
	// follows. It is ready once all have ended and the data is on its device.
	// Naming a node twice adds nothing.
	Inputs, After []int

	// Priority decides which ready node gets a free slot: the highest. Among equals
	// it is the one whose latest start is earliest, then the first in Graph.Nodes.
	Priority int
}

// A Schedule says when the nodes of a [Graph] run. Its times count from 0.
type Schedule struct {
	Nodes []NodeTimes   // like Graph.Nodes
	Total time.Duration // when the last node ends

	// CriticalPath is a longest chain of nodes, as positions in the order that they
	// run. CriticalTime is its length with its copies, which is what Total would be
	// with unlimited slots.
	CriticalPath []int
	CriticalTime time.Duration
}

// NodeTimes says when a [Node] starts, and when it could.
type NodeTimes struct {
	Start time.Duration // with the graph's slots

	// Earliest and Latest bound the start if slots are unlimited, and the graph is
	// to end at its CriticalTime.
	Earliest, Latest time.Duration
}

// Slack returns how long the node can be put off without lengthening the critical
// path.
func (t NodeTimes) Slack() time.Duration { return t.Latest - t.Earliest }

// Schedule runs the graph in virtual time. No slot stays free while a node is ready
// for it, and a node that has started runs to its end. All that happens in one
// instant is applied before a slot is given out. The result depends on nothing but
// the graph, which is left as it is.
//
// The error names the field, device or node at fault, or the nodes of a cycle.
func (g Graph) Schedule() (*Schedule, error) {
	p, err := newGraphPlan(g)
	if err != nil {
		return nil, err
	}
	s := &Schedule{Nodes: make([]NodeTimes, len(g.Nodes))}
	if err := p.bound(s); err != nil {
		return nil, err
	}
	if err := p.run(s); err != nil {
		return nil, err
	}
	return s, nil
}

// label returns what errors call a node: its quoted name, or else its position.
func (g Graph) label(node int) string {
	if name := g.Nodes[node].Name; name != "" {
		return strconv.Quote(name)
	}
	return strconv.Itoa(node)
}

// blame returns an error about a node.
func (g Graph) blame(node int, format string, args ...any) error {
	return fmt.Errorf("sim: node %s: %s", g.label(node), fmt.Sprintf(format, args...))
}
