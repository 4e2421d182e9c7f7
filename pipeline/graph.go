package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
)

// A Graph computes an Out for each In. It is safe for concurrent use, holds no
// goroutines between calls, and needs no closing. Its stages remain the caller's
// to close.
type Graph[In, Out any] struct {
	opts     Options
	vertices []vertex // each after its inputs; the graph's input is first
	out      int      // in vertices
	meters   []meter  // like vertices
	phases   []phase  // of Prepare

	fitted  map[*node]anyColumn
	serving *plan // nil until every fitted node has its value
}

// inputVertex is the position of the input in a graph, and in each plan that
// reads it.
const inputVertex = 0

// A vertex is a node's place in one graph.
type vertex struct {
	def    *node
	name   string
	inputs []int // in Graph.vertices
}

func (v *vertex) blame(err error) error { return &NodeError{Node: v.name, Err: err} }

// Build returns the graph that computes out from in, which must come from
// [Input]. Nodes that out does not depend on are left out. If there are fitted
// nodes, the graph must be prepared before it can run.
//
// The error names the option or node at fault. Names must differ within a graph.
func Build[In, Out any](in Node[In], out Node[Out], opts Options) (*Graph[In, Out], error) {
	opts, err := opts.resolve()
	switch {
	case err != nil:
		return nil, err
	case in.def == nil || in.def.kind != KindInput:
		return nil, errors.New("pipeline: the input given to Build does not come from Input")
	case out.def == nil:
		return nil, errors.New("pipeline: the output given to Build is the zero Node")
	}
	w := walk{position: make(map[*node]int)}
	w.visit(in.def)
	last := w.visit(out.def)
	if err := check(w.vertices); err != nil {
		return nil, err
	}
	g := &Graph[In, Out]{
		opts:     opts,
		vertices: w.vertices,
		out:      last,
		meters:   make([]meter, len(w.vertices)),
		phases:   schedule(w.vertices),
	}
	if err := g.checkSpills(); err != nil {
		return nil, err
	}
	if len(g.phases) == 0 {
		return g.with(nil), nil
	}
	return g, nil
}

// with returns a copy of g that is ready to serve, and has measured nothing.
func (g Graph[In, Out]) with(fitted map[*node]anyColumn) *Graph[In, Out] {
	g.fitted, g.meters = fitted, make([]meter, len(g.vertices))
	g.serving = newPlan(g.vertices, g.meters, fitted, []int{inputVertex, g.out}, nil)
	g.serving.out = g.serving.position[g.out]
	return &g
}

// A walk lists nodes, each once and after its inputs. Nodes cannot form a cycle,
// since each is made from nodes that already exist.
type walk struct {
	vertices []vertex
	position map[*node]int
}

const zeroNode = -1 // in place of an input's position

func (w *walk) visit(def *node) int {
	if def == nil {
		return zeroNode
	}
	if at, ok := w.position[def]; ok {
		return at
	}
	var inputs []int
	for _, input := range def.inputs {
		inputs = append(inputs, w.visit(input))
	}
	at := len(w.vertices)
	w.position[def] = at
	w.vertices = append(w.vertices, vertex{def, cmp.Or(def.name, fmt.Sprint(def.kind, "", at)), inputs})
	return at
}

func check(vertices []vertex) error {
	named := make(map[string]bool, len(vertices))
	for at, v := range vertices {
		var fault string
		switch {
		case slices.Contains(v.inputs, zeroNode):
			fault = "one of its inputs is the zero Node"
		case v.def.missing && v.def.kind == KindVia:
			fault = "its stage is nil"
		case v.def.missing:
			fault = "its function is nil"
		case v.def.kind == KindInput && at != inputVertex:
			fault = "it is an Input, but not the one given to Build"
		case named[v.name]:
			fault = "another node has the same name"
		default:
			named[v.name] = true
			continue
		}
		return v.blame(errors.New(fault))
	}
	return nil
}
