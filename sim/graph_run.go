package sim

import (
	"slices"
	"time"
)

// A graphRun is a graph on its way through virtual time. A node passes from due to
// ready to running, and is known throughout by its rank.
type graphRun struct {
	*graphPlan
	graphRanking
	result  *Schedule
	waits   []nodeWait // by rank
	devices []graphDevice
	now     time.Duration
	due     nodeHeap // by when they are ready
	ready   nodeSet
	running nodeHeap // by when they end
	changed []int32  // devices that gained a free slot or a ready node in this instant
}

type nodeWait struct {
	edges int           // from nodes that have not started
	until time.Duration // for the others
}

type graphDevice struct {
	free  int
	first int // the lowest rank of its nodes
	ready int // how many of them are in graphRun.ready
}

// run fills in the starts and the total of s, which must have its latest starts.
func (p *graphPlan) run(s *Schedule) error {
	r := &graphRun{
		graphPlan:    p,
		graphRanking: p.rank(s.Nodes),
		result:       s,
		ready:        newNodeSet(len(p.Nodes)),
		waits:        make([]nodeWait, len(p.Nodes)),
		devices:      make([]graphDevice, len(p.slots)),
	}
	for device, slots := range p.slots {
		r.devices[device].free = slots
	}
	for node, n := range slices.Backward(r.ranked) {
		r.devices[n.device].first = node
	}
	for at := range p.Nodes {
		r.waits[r.ranks[at]].edges = p.degree(at)
	}
	for node, w := range r.waits {
		if w.edges == 0 {
			r.due.push(nodeEvent{node: node})
		}
	}
	for r.advance() {
		if err := r.applyEvents(); err != nil {
			return err
		}
		if err := r.fillSlots(); err != nil {
			return err
		}
	}
	s.Total = r.now
	return nil
}

// advance moves to the next instant at which something happens, if there is one.
func (r *graphRun) advance() bool {
	switch {
	case len(r.due) > 0 && (len(r.running) == 0 || r.due[0].at < r.running[0].at):
		r.now = r.due[0].at
	case len(r.running) > 0:
		r.now = r.running[0].at
	default:
		return false
	}
	return true
}

// applyEvents applies all that happens now. That includes the nodes that cost
// nothing, so that those behind them compete for this instant's slots.
func (r *graphRun) applyEvents() error {
	for len(r.running) > 0 && r.running[0].at == r.now {
		r.change(r.running.pop()).free++
	}
	for len(r.due) > 0 && r.due[0].at == r.now {
		node := r.due.pop()
		if r.slotOn[node] != noDevice {
			r.ready.add(node)
			r.change(node).ready++
		} else if _, err := r.start(node); err != nil {
			return err
		}
	}
	return nil
}

// change returns the device of a node, and notes it for fillSlots.
func (r *graphRun) change(node int) *graphDevice {
	device := r.slotOn[node]
	if len(r.changed) == 0 || r.changed[len(r.changed)-1] != device {
		r.changed = append(r.changed, device)
	}
	return &r.devices[device]
}

// fillSlots gives out the free slots. What it starts ends later than now, so the
// order of the devices makes no difference.
func (r *graphRun) fillSlots() error {
	for _, device := range r.changed {
		for d := &r.devices[device]; d.free > 0 && d.ready > 0; d.free, d.ready = d.free-1, d.ready-1 {
			node := r.ready.take(d.first)
			end, err := r.start(node)
			if err != nil {
				return err
			}
			r.running.push(nodeEvent{at: end, node: node})
		}
	}
	r.changed = r.changed[:0]
	return nil
}

// start starts a node now, and returns when it ends. The nodes for which it is the last
// to start become due.
func (r *graphRun) start(node int) (time.Duration, error) {
	n := &r.ranked[node]
	position := int(n.position)
	r.result.Nodes[position].Start = r.now
	end, err := r.add(r.now, n.cost, position, "Cost")
	if err != nil {
		return 0, err
	}
	for _, e := range r.leaving(node) {
		arrival := end
		if e.copied {
			if arrival, err = r.add(end, r.CopyTime, position, "CopyTime"); err != nil {
				return 0, err
			}
		}
		w := &r.waits[e.to]
		w.until = max(w.until, arrival)
		if w.edges--; w.edges == 0 {
			r.due.push(nodeEvent{w.until, int(e.to)})
		}
	}
	return end, nil
}
