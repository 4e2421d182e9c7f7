package batching

import (
	"maps"
	"runtime/pprof"
	"slices"
	"time"
)

// A Snapshot is the state of an observed pool, for exporters that read on demand.
type Snapshot struct {
	Workers int
	Total   Stats // as from [Pool.Stats]

	// Queues has the names that have an open or draining queue. Queues of one name are
	// summed, without Costs, and one that closes stays in the sum until the last does:
	// no count falls while its name is here.
	Queues map[string]Stats

	Devices []DeviceUse // those without parts, on which batches run
	Dropped int64       // batches that Observer.Batch was too far behind to hear of
}

// DeviceUse describes a device of an observed pool.
type DeviceUse struct {
	DeviceStats
	RunTime time.Duration // summed over the batches that finished there since Observe
}

// Snapshot reads the pool's state. After [Observation.Stop] it has no queues.
func (o *Observation) Snapshot() Snapshot {
	p := o.pool
	s := Snapshot{Workers: p.opts.Workers, Total: p.Stats(), Dropped: o.dropped.Load()}
	p.mu.Lock()
	s.Total.Running = p.sched.Running() // a sum over queues may meet one worker twice
	names := slices.Collect(maps.Keys(o.families))
	for _, d := range p.devices.All() {
		if d.IsLeaf() {
			s.Devices = append(s.Devices, DeviceUse{p.deviceStatsLocked(d), o.deviceTime[d]})
		}
	}
	p.mu.Unlock()

	s.Queues = make(map[string]Stats, len(names))
	for _, name := range names { // with a pause for the workers after each
		p.mu.Lock()
		if f := o.families[name]; f != nil {
			s.Queues[name] = f.statsLocked()
		}
		p.mu.Unlock()
	}
	return s
}

// A family is the queues of one name. It is guarded by pool.mu.
type family struct {
	open      map[*station]struct{}
	retired   Stats          // without the faults in latest
	latest    *faultCounters // of the queue that retired last, whose callers count theirs as they wake
	labels    innerContext   // the pool's profile labels, and the name
	announced bool           // the observer has been sent a batch
}

// retiredLocked returns the sum for the queues that have drained.
func (f *family) retiredLocked() (sum Stats) {
	if f.latest != nil {
		f.latest.read(&sum)
	}
	sum.addWithFaults(f.retired)
	return sum
}

func (f *family) statsLocked() Stats {
	sum := f.retiredLocked()
	for s := range f.open {
		s.mu.Lock()
		sum.addWithFaults(s.statsLocked())
		s.mu.Unlock()
	}
	return sum
}

func (o *Observation) openedLocked(s *station) {
	if s.isTrial() {
		return
	}
	f := o.families[s.name]
	if f == nil {
		f = &family{open: map[*station]struct{}{}}
		f.labels.Context = pprof.WithLabels(o.pool.labels, pprof.Labels("batching.queue", s.name))
		o.families[s.name] = f
	}
	f.open[s] = struct{}{}
}

func (o *Observation) retiredLocked(s *station, last Stats) {
	if s.isTrial() {
		return
	}
	f := o.families[s.name]
	if delete(f.open, s); len(f.open) > 0 {
		s.faults.CompareAndSwap(nil, new(faultCounters))
		f.retired, f.latest = f.retiredLocked(), s.faults.Load()
		f.retired.add(last)
		return
	}
	delete(o.families, s.name)
	if f.announced && o.observer.Closed != nil {
		o.postLocked(&notice{closed: true, Queue: s.name})
	}
}
