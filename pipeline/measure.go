package pipeline

import (
	"slices"
	"sync/atomic"
	"time"
)

// NodeInfo describes a node of a graph, and the work that it has done.
type NodeInfo struct {
	Name   string // unique in the graph
	Kind   Kind
	Inputs []int // positions in the same list, all earlier; for KindFit, what it is fitted on

	Calls  int64 // the chunks that it has worked on, or the times that it was fitted
	Rows   int64 // rows that reached it without an error
	Failed int64 // rows that it failed, also because their caller left

	// Time is the summed wall time of the calls, which may overlap. It includes the
	// wait in a stage's queue, but no wait for a worker or for rows.
	Time time.Duration
}

// Nodes returns the graph's nodes with their measurements so far. Each comes after
// its inputs: the graph's input is first, and its output last.
//
// The work of Prepare counts on the graph that it was called on, so the graph that
// it returns measures only serving.
func (g *Graph[In, Out]) Nodes() []NodeInfo {
	nodes := make([]NodeInfo, len(g.vertices))
	for at, v := range g.vertices {
		m := &g.meters[at]
		nodes[at] = NodeInfo{
			Name:   v.name,
			Kind:   v.def.kind,
			Inputs: slices.Clone(v.inputs),
			Calls:  m.calls.Load(),
			Rows:   m.rows.Load(),
			Failed: m.failed.Load(),
			Time:   time.Duration(m.time.Load()),
		}
	}
	return nodes
}

type meter struct{ calls, rows, failed, time atomic.Int64 }

func (m *meter) add(rows, failed int64, took time.Duration) {
	m.calls.Add(1)
	m.rows.Add(rows)
	m.time.Add(int64(took))
	if failed > 0 {
		m.failed.Add(failed)
	}
}

var epoch = time.Now()

// now reads only the monotonic clock, which is half the cost of time.Now.
func now() time.Duration { return time.Since(epoch) }
