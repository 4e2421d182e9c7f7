package pipeline

import (
	"slices"
	"sync"
)

// A plan is the part of a graph that runs on each chunk, in serving or in one
// phase of Prepare. It does not change once made.
type plan struct {
	steps    []step      // each after its inputs
	position map[int]int // in steps, by vertex
	roots    []int       // computed steps that wait for no other
	sinks    int         // computed steps for which no other waits
	rowwise  int         // computed steps that need a worker
	batchers bool        // some step can be submitted
	adjacent bool        // one such reads another, or two read the same
	out      int         // in serving, the step of the graph's output
	idle     sync.Pool   // of *chunk
}

// A step is a vertex in a plan. Unless it is computed, its column is filled before
// the chunk starts.
type step struct {
	*vertex
	meter    *meter
	constant anyColumn // of a fitted node
	computed bool
	reads    []int // in plan.steps, like vertex.inputs
	waits    int32 // entries of reads that are computed
	wakes    []int // steps that read this one, once for each time that they do
}

// newPlan returns the plan that yields the target vertices. It does not look
// beyond fitted nodes, nor beyond the vertices that are given.
func newPlan(vertices []vertex, meters []meter, fitted map[*node]anyColumn, targets, given []int) *plan {
	p := &plan{position: make(map[int]int)}
	place := func(v int, s step) int {
		s.vertex, s.meter, s.constant = &vertices[v], &meters[v], fitted[vertices[v].def]
		p.position[v] = len(p.steps)
		p.steps = append(p.steps, s)
		return p.position[v]
	}
	var visit func(v int) int
	visit = func(v int) int {
		if at, ok := p.position[v]; ok {
			return at
		}
		s := step{computed: vertices[v].def.compute != nil}
		if s.computed {
			for _, input := range vertices[v].inputs {
				s.reads = append(s.reads, visit(input))
			}
		}
		return place(v, s)
	}
	for _, v := range given {
		place(v, step{})
	}
	for _, v := range targets {
		visit(v)
	}
	p.link()
	p.findBatchers()
	return p
}

// link works out who waits for whom.
func (p *plan) link() {
	for at := range slices.Backward(p.steps) {
		s := &p.steps[at]
		if !s.computed {
			continue
		}
		for _, from := range s.reads {
			if input := &p.steps[from]; input.computed {
				input.wakes = append(input.wakes, at)
				s.waits++
			}
		}
		if s.waits == 0 {
			p.roots = append(p.roots, at)
		}
		if len(s.wakes) == 0 {
			p.sinks++
		}
		if s.def.kind.rowwise() {
			p.rowwise++
		}
	}
	slices.Reverse(p.roots)
}

func (p *plan) findBatchers() {
	near := make([]bool, len(p.steps)) // is a batcher, or is read by one
	for at, s := range p.steps {
		if s.computed && s.def.submit != nil {
			from := s.reads[0]
			p.batchers, p.adjacent = true, p.adjacent || near[from]
			near[at], near[from] = true, true
		}
	}
}
