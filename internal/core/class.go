package core

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"
)

// A site is a set of leaves, shared by all the queues that may run on just those.
type site struct {
	id      string
	leaves  []*Device
	has     []bool        // by Device.index
	ready   heap[*class]  // by their first seats
	place   member[*site] // in Devices.ready
	devices *Devices
	classes int
	least   []need // no class needs less
	visited uint64 // search.number, when the search last met it
	changes uint64 // how often one of its leaves has left or entered service
}

// A class is the queues of one site that have the same needs. If the first of
// them cannot be placed, none can.
type class struct {
	id    classID
	site  *site // nil for seats that need no device
	needs []need
	ready heap[*Seat]
	place member[*class] // in site.ready
	seats int
}

type classID struct {
	site  *site
	needs string
}

func encode(needs []need) string {
	var b []byte
	for _, n := range needs {
		b = binary.AppendVarint(binary.AppendVarint(b, int64(n.resource)), n.amount)
	}
	return string(b)
}

// join returns the class for a queue that may run on or below the paths, or nil
// if there are no devices.
func (t *Devices) join(paths []string, amounts map[string]int64) (*class, error) {
	needs, err := t.parseNeeds(amounts)
	if err != nil {
		return nil, fmt.Errorf("QueueOptions.Needs: %w", err)
	}
	var tops []*Device
	for _, path := range paths {
		d, err := t.Find(path)
		if err != nil {
			return nil, fmt.Errorf("QueueOptions.Devices: %w", err)
		}
		tops = append(tops, d)
	}
	if t == nil {
		return nil, nil
	}
	leaves := t.leavesFor(tops, needs)
	if len(leaves) == 0 {
		return nil, fmt.Errorf("QueueOptions.Needs is %v, which is over the limits of every device that the queue may use", amounts)
	}

	s := t.site(leaves)
	id := classID{s, encode(needs)}
	c := t.classes[id]
	if c == nil {
		c = &class{id: id, site: s, needs: needs}
		c.place.val, t.classes[id] = c, c
		s.admit(needs)
	}
	c.seats++
	return c, nil
}

func (t *Devices) parseNeeds(amounts map[string]int64) ([]need, error) {
	if t == nil && len(amounts) > 0 {
		return nil, errors.New("the pool has no devices")
	}
	needs := []need{{slots, 1}}
	for _, resource := range slices.Sorted(maps.Keys(amounts)) {
		n := need{slices.Index(t.resources, resource), amounts[resource]}
		switch err := checkAmount(resource, n.amount); {
		case n.resource < 0:
			return nil, fmt.Errorf("no device limits %q; the resources are %q", resource, t.resources)
		case err != nil:
			return nil, err
		case n.resource == slots:
			needs[0] = n
		default:
			needs = append(needs, n)
		}
	}
	return needs, nil
}

// leavesFor returns the leaves on or below tops, or anywhere if there are none,
// on which the needs fit when nothing runs.
func (t *Devices) leavesFor(tops []*Device, needs []need) []*Device {
	leaves := make([]*Device, 0, len(t.all))
	var visit func(parent *Device, allowed bool)
	visit = func(parent *Device, allowed bool) {
		for _, d := range parent.parts {
			switch allowed := allowed || slices.Contains(tops, d); {
			case !covers(d.limit, needs):
			case len(d.parts) > 0:
				visit(d, allowed)
			case allowed:
				leaves = append(leaves, d)
			}
		}
	}
	visit(&t.root, len(tops) == 0)
	return leaves
}

// site returns the one site with these leaves.
func (t *Devices) site(leaves []*Device) *site {
	id := make([]byte, 0, 2*len(leaves))
	for _, d := range leaves {
		id = append(id, byte(d.index>>8), byte(d.index))
	}
	if s := t.sites[string(id)]; s != nil {
		return s
	}
	s := &site{id: string(id), leaves: slices.Clone(leaves), has: make([]bool, len(t.all)), devices: t}
	s.place.val, t.sites[s.id] = s, s
	for _, d := range leaves {
		s.has[d.index], d.sites = true, append(d.sites, s)
	}
	return s
}

// admit counts a new class with these needs.
func (s *site) admit(needs []need) {
	if s.classes++; s.classes == 1 {
		s.least = slices.Clone(needs)
	}
	for i, least := range s.least {
		j := slices.IndexFunc(needs, func(n need) bool { return n.resource == least.resource })
		if j < 0 {
			s.least[i].amount = 0
		} else {
			s.least[i].amount = min(least.amount, needs[j].amount)
		}
	}
}

// leave undoes join.
func (t *Devices) leave(c *class) {
	if c.seats--; c.seats > 0 {
		return
	}
	delete(t.classes, c.id)
	s := c.site
	if s.classes--; s.classes > 0 {
		return
	}
	delete(t.sites, s.id)
	for _, d := range s.leaves {
		i := slices.Index(d.sites, s)
		d.sites = slices.Delete(d.sites, i, i+1)
	}
}

// refile follows a change of the class's ready seats.
func (c *class) refile() {
	if s := c.site; s != nil {
		follow(&s.ready, &c.place, c.ready)
		follow(&s.devices.ready, &s.place, s.ready)
	}
}

// floor returns the rank at which a queue that wakes here has no credit on any
// leaf. Ranks on leaves that share no queue drift apart, so the pool's will not do.
func (s *site) floor() float64 {
	floor := s.devices.floor
	for _, d := range s.leaves {
		if d.floor > floor && d.InService() {
			floor = d.floor
		}
	}
	return floor
}

// Leaves returns the devices on which the seat's batches can run.
func (seat *Seat) Leaves() []*Device {
	if seat.class.site == nil {
		return nil
	}
	return seat.class.site.leaves
}

// Stranded reports whether the seat needs a device, and has none in service.
func (seat *Seat) Stranded() bool {
	return seat.class.site != nil && !slices.ContainsFunc(seat.Leaves(), (*Device).InService)
}

// Unplace lets the seat's batches start without a device from now on. The queue
// must report.
func (seat *Seat) Unplace() {
	seat.unlist()
	if s := seat.sched; seat.class != &s.unplaced {
		s.devices.leave(seat.class)
		seat.class = &s.unplaced
	}
}
