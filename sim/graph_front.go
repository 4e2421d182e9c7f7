package sim

import (
	"math"
	"time"
)

// A graphFront follows which nodes become ready, and when, as others start.
type graphFront struct {
	*graphPlan
	waits   []nodeWait // by node
	ready   func(node int, at time.Duration)
	lastEnd time.Duration
}

type nodeWait struct {
	edges int           // from nodes that have not started
	until time.Duration // for the others
}

// newFront returns a front at which nothing has started. It calls ready for each
// node as soon as its time is known: at once for those that wait for nothing.
func (p *graphPlan) newFront(ready func(node int, at time.Duration)) *graphFront {
	f := &graphFront{graphPlan: p, waits: make([]nodeWait, len(p.Nodes)), ready: ready}
	for at, n := range p.Nodes {
		f.waits[at].edges = len(n.Inputs) + len(n.After)
		if f.waits[at].edges == 0 {
			ready(at, 0)
		}
	}
	return f
}

// start notes that a node starts, and returns when it ends.
func (f *graphFront) start(node int, at time.Duration) (time.Duration, error) {
	const limit = time.Duration(math.MaxInt64)
	cost := f.Nodes[node].Cost
	if cost > limit-at {
		return 0, f.blame(node, "its start of %v plus its Cost of %v overflows a time.Duration", at, cost)
	}
	end := at + cost
	f.lastEnd = max(f.lastEnd, end)
	for _, e := range f.leaving(node) {
		if e.delay > limit-end {
			return 0, f.blame(node, "its end of %v plus the CopyTime of %v overflows a time.Duration", end, e.delay)
		}
		w := &f.waits[e.to]
		w.until = max(w.until, end+e.delay)
		if w.edges--; w.edges == 0 {
			f.ready(e.to, w.until)
		}
	}
	return end, nil
}
