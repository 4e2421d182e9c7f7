package modeltest

import (
	"maps"
	"slices"

	"github.com/batching/batching"
)

// maxClaims is the number of waiting batches after which a device admits no more.
const maxClaims = 4

// A ledger has what is free, by the path of the device.
type ledger map[string]amounts

// free returns the limits less the needs of the running batches.
func (m *model) free() ledger {
	free := m.tree.limits()
	for _, b := range m.running {
		for _, d := range m.tree.above(b.device) {
			free.take(d, needsOf(b.queue.Options))
		}
	}
	return free
}

// take takes as much of the needs as d has.
func (l ledger) take(d device, needs amounts) {
	for resource, n := range l[d.path] {
		l[d.path][resource] = max(0, n-needs[resource])
	}
}

// short returns the highest of the devices that lacks some of the needs, by its
// index, or -1.
func (l ledger) short(devices []device, needs amounts) int {
	return slices.IndexFunc(devices, func(d device) bool {
		for resource, n := range l[d.path] {
			if n < needs[resource] {
				return true
			}
		}
		return false
	})
}

// leavesFor returns the devices on which a batch could run if nothing else did.
func (m *model) leavesFor(opts batching.QueueOptions) []string {
	var paths []string
	for _, d := range m.tree {
		if d.leaf && allows(opts, d.path) && m.tree.limits().short(m.tree.above(d.path), needsOf(opts)) < 0 {
			paths = append(paths, d.path)
		}
	}
	return paths
}

func (m *model) inService(path string) bool {
	return !slices.ContainsFunc(m.tree.above(path), func(d device) bool { return m.disabled[d.path] })
}

func (m *model) runningOn(path string) int {
	return len(filter(m.running, func(b *batch) bool { return isWithin(b.device, path) }))
}

// place returns the first of the queues whose batch can start, and where: on the
// least busy device that has room for it.
//
// A batch that fits nowhere claims its needs on its first device with a free slot,
// up to the highest level that is short. Batches like it claim nothing more.
func (m *model) place(queues []*queue) (*queue, string) {
	if q := find(queues, func(q *queue) bool { return q.stranded || len(m.tree) == 0 }); q != nil {
		return q, ""
	}
	free, claims := m.free(), map[string]int{}
	var claimants []*queue
	for _, q := range queues {
		needs, leaves := needsOf(q.Options), m.leavesFor(q.Options)
		open := filter(leaves, func(path string) bool {
			return m.inService(path) && claims[path] < maxClaims && free[path][batching.Slots] > 0 &&
				m.free().short(m.tree.above(path), amounts{batching.Slots: 1}) < 0
		})
		if fit := filter(open, func(path string) bool { return free.short(m.tree.above(path), needs) < 0 }); len(fit) > 0 {
			return q, slices.MinFunc(fit, func(a, b string) int { return m.runningOn(a) - m.runningOn(b) })
		}
		alike := func(other *queue) bool {
			return maps.Equal(needsOf(other.Options), needs) && slices.Equal(m.leavesFor(other.Options), leaves)
		}
		if len(open) > 0 && !slices.ContainsFunc(claimants, alike) {
			levels := m.tree.above(open[0])
			for _, d := range levels[free.short(levels, needs):] {
				free.take(d, needs)
			}
			claims[open[0]]++
			claimants = append(claimants, q)
		}
	}
	return nil, ""
}

func (m *model) setService(st setService) {
	m.disabled[st.Device] = !st.In
	if !st.In {
		m.draining = append(m.draining, st.Device)
	}
}

// drainOne announces a disabled device on which nothing runs any more.
func (m *model) drainOne() bool {
	i := slices.IndexFunc(m.draining, func(path string) bool { return m.runningOn(path) == 0 })
	if i >= 0 {
		m.note(drained{m.draining[i]})
		m.draining = slices.Delete(m.draining, i, i+1)
	}
	return i >= 0
}

// strandOne gives up the waiting work of a queue that has no device in service,
// if somebody would otherwise wait for it without a limit.
func (m *model) strandOne() bool {
	q := find(m.queues, func(q *queue) bool {
		return len(m.tree) > 0 && q.impatient && !q.stranded && len(q.batches) > 0 &&
			!slices.ContainsFunc(m.leavesFor(q.Options), m.inService)
	})
	if q == nil {
		return false
	}
	q.stranded = true
	for _, c := range m.calls {
		if c.queue == q && q.Front.isBatcher() && (len(c.outside) > 0 || q.waiting(func(e entry) bool { return e.call == c })) {
			m.abortCall(c)
		}
	}
	return true
}

func (m *model) deviceFacts() (facts []fact) {
	free := m.free()
	for _, d := range m.tree {
		facts = append(facts, batching.DeviceStats{
			Path: d.path, InService: m.inService(d.path), Running: m.runningOn(d.path), Free: free[d.path],
		})
	}
	return facts
}
