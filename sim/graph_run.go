package sim

import (
	"math"
	"time"
)

// A graphRun is a graph on its way through virtual time. A node passes from due to
// its device's ready to running.
type graphRun struct {
	*graphFront
	times   []NodeTimes
	devices []graphDevice
	now     time.Duration
	due     nodeHeap // by when they are ready
	running nodeHeap // by when they end
	changed []int    // devices that gained a free slot or a ready node in this instant
}

type graphDevice struct {
	free  int
	ready nodeHeap // by priority and latest start
}

// run fills in the starts and the total of s, which must have its latest starts.
func (p *graphPlan) run(s *Schedule) error {
	r := &graphRun{times: s.Nodes, devices: make([]graphDevice, len(p.slots))}
	for device, slots := range p.slots {
		r.devices[device].free = slots
	}
	r.graphFront = p.newFront(func(node int, at time.Duration) { r.due.push(nodeEntry{at: at, node: node}) })
	for r.advance() {
		if err := r.applyEvents(); err != nil {
			return err
		}
		if err := r.fillSlots(); err != nil {
			return err
		}
	}
	s.Total = r.lastEnd
	return nil
}

// advance moves to the next instant at which something happens, if there is one.
func (r *graphRun) advance() bool {
	r.now = math.MaxInt64
	if len(r.due) > 0 {
		r.now = r.due[0].at
	}
	if len(r.running) > 0 {
		r.now = min(r.now, r.running[0].at)
	}
	return len(r.due)+len(r.running) > 0
}

// applyEvents applies all that happens now. That includes the nodes that cost
// nothing, so that those behind them compete for this instant's slots.
func (r *graphRun) applyEvents() error {
	for len(r.running) > 0 && r.running[0].at == r.now {
		r.change(r.running.pop()).free++
	}
	for len(r.due) > 0 && r.due[0].at == r.now {
		node := r.due.pop()
		if n := &r.Nodes[node]; n.Cost > 0 {
			r.change(node).ready.push(nodeEntry{n.Priority, r.times[node].Latest, node})
		} else if _, err := r.startNow(node); err != nil {
			return err
		}
	}
	return nil
}

// change returns the device of a node, and notes it for fillSlots.
func (r *graphRun) change(node int) *graphDevice {
	r.changed = append(r.changed, r.device[node])
	return &r.devices[r.device[node]]
}

// fillSlots gives out the free slots. What it starts ends later than now, so the
// order of the devices makes no difference.
func (r *graphRun) fillSlots() error {
	for _, device := range r.changed {
		for d := &r.devices[device]; d.free > 0 && len(d.ready) > 0; d.free-- {
			node := d.ready.pop()
			end, err := r.startNow(node)
			if err != nil {
				return err
			}
			r.running.push(nodeEntry{at: end, node: node})
		}
	}
	r.changed = r.changed[:0]
	return nil
}

func (r *graphRun) startNow(node int) (end time.Duration, err error) {
	r.times[node].Start = r.now
	return r.start(node, r.now)
}
