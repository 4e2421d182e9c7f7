package core

import "slices"

// maxClaims is the number of waiting classes after which a leaf admits no more
// until one of them has run. It bounds a search by the number of leaves.
const maxClaims = 4

// A search is the working memory of Devices.place.
type search struct {
	number  uint64
	open    []openLeaf
	roomy   []*Device // the open leaves on which something may fit
	sites   []*site
	passed  []*class // taken out of their sites for the search
	claimed []claimed
}

// An openLeaf is in service and has a free slot at every level.
type openLeaf struct {
	*Device
	claims int
}

// A claimed is an amount that a search has set aside.
type claimed struct {
	from   *int64
	amount int64
}

// place returns the first ready seat, in the order of the policy, whose batch can
// start now, and where.
//
// A seat that is passed over claims its needs on one leaf, so that seats behind
// it cannot keep taking what it waits for; they can still have what is left there,
// and every other leaf. Claims last for one search. The next makes them again, on
// the same leaf, which therefore drains until the batch fits.
//
// Only sites that have an open leaf are looked at, and only the first seat of a
// class, so the cost does not grow with the number of waiting queues. If the first
// seat of all fits, there is no search.
func (t *Devices) place() (*Seat, *Device) {
	if len(t.ready) == 0 {
		return nil, nil
	}
	c := t.ready[0].val.ready[0].val
	if leaf := c.leastBusy(); leaf != nil {
		seat := c.ready[0].val
		if seat.account != nil {
			t.floor = seat.account.state.Rank
		}
		return seat, leaf
	}
	return t.search.run(&t.root)
}

// leastBusy returns the least busy leaf on which the class can start, or nil.
func (c *class) leastBusy() (best *Device) {
	for _, leaf := range c.site.leaves {
		if leaf.running == 0 && leaf.admits(c.needs) {
			return leaf
		}
	}
	for _, leaf := range c.site.leaves {
		if leaf.free[slots] > 0 && (best == nil || leaf.running < best.running) && leaf.admits(c.needs) {
			best = leaf
		}
	}
	return best
}

// admits reports whether d and all above it are in service and have the needs free.
func (d *Device) admits(needs []need) bool {
	for ; d.parent != nil; d = d.parent {
		if d.out || !covers(d.free, needs) {
			return false
		}
	}
	return true
}

func (s *search) run(root *Device) (*Seat, *Device) {
	defer s.end()
	for s.begin(root); len(s.roomy) > 0; {
		i := s.firstSite()
		if i < 0 {
			break
		}
		c := s.sites[i].ready[0].val
		leaf, first := s.choose(c)
		switch {
		case leaf != nil:
			seat := c.ready[0].val
			if seat.account != nil {
				s.raiseFloors(seat.account.state.Rank)
			}
			return seat, leaf
		case first < 0:
			s.sites = slices.Delete(s.sites, i, i+1)
		default:
			s.claim(c, first)
		}
	}
	return nil, nil
}

// begin finds the open leaves and their ready sites.
func (s *search) begin(root *Device) {
	s.number++
	s.findOpen(root)
	for _, leaf := range s.open {
		for _, site := range leaf.sites {
			if len(site.ready) > 0 && site.visited != s.number {
				site.visited = s.number
				s.sites = append(s.sites, site)
			}
		}
		if leaf.roomy() {
			s.roomy = append(s.roomy, leaf.Device)
		}
	}
}

// roomy reports whether the leaf has room for the least that a ready site needs.
func (d *Device) roomy() bool {
	return slices.ContainsFunc(d.sites, func(s *site) bool { return len(s.ready) > 0 && d.admits(s.least) })
}

// raiseFloors lets the open leaves that no lower rank wants keep up with the batch
// that starts. A queue that wakes there may be its rival for a worker or a host.
func (s *search) raiseFloors(rank float64) {
	for _, leaf := range s.open {
		wanted := func(c *class) bool { return c.site.has[leaf.index] }
		if leaf.floor < rank && !slices.ContainsFunc(s.passed, wanted) {
			leaf.floor = rank
		}
	}
}

func (s *search) findOpen(d *Device) {
	for _, part := range d.parts {
		switch {
		case part.out || part.free[slots] == 0:
		case len(part.parts) == 0:
			s.open = append(s.open, openLeaf{Device: part})
		default:
			s.findOpen(part)
		}
	}
}

// firstSite returns the index of the site whose seat comes first, or -1.
func (s *search) firstSite() int {
	first := -1
	for i, site := range s.sites {
		if len(site.ready) > 0 && (first < 0 || site.ready[0].key.less(s.sites[first].ready[0].key)) {
			first = i
		}
	}
	return first
}

// choose returns the least busy leaf on which the class fits. If there is none,
// it returns the index of its first open leaf, or -1.
func (s *search) choose(c *class) (best *Device, first int) {
	for _, leaf := range s.roomy {
		if c.site.has[leaf.index] && (best == nil || leaf.running < best.running) && leaf.admits(c.needs) {
			if best = leaf; best.running == 0 {
				break
			}
		}
	}
	return best, slices.IndexFunc(s.open, func(leaf openLeaf) bool { return c.site.has[leaf.index] })
}

// shortage returns the highest device, from d up, that lacks some of the needs.
func (d *Device) shortage(needs []need) (highest *Device) {
	for ; d != nil; d = d.parent {
		if !covers(d.free, needs) {
			highest = d
		}
	}
	return highest
}

// claim passes over a class, and sets its needs aside on open leaf i. The claim
// goes up only as far as something is short: a batch that waits for one device
// must not keep its neighbour from a slot of their host.
func (s *search) claim(c *class, i int) {
	c.site.ready.remove(&c.place)
	s.passed = append(s.passed, c)
	leaf := &s.open[i]
	for d, end := leaf.Device, leaf.shortage(c.needs).parent; d != end; d = d.parent {
		for _, n := range c.needs {
			if free := &d.free[n.resource]; *free > 0 {
				amount := min(*free, n.amount)
				*free -= amount
				s.claimed = append(s.claimed, claimed{free, amount})
			}
		}
	}
	leaf.claims++
	full := leaf.claims == maxClaims || leaf.free[slots] == 0
	if j := slices.Index(s.roomy, leaf.Device); j >= 0 && (full || !leaf.roomy()) {
		s.roomy = slices.Delete(s.roomy, j, j+1)
	}
	if full {
		s.open = slices.Delete(s.open, i, i+1)
	}
}

// end puts everything back.
func (s *search) end() {
	for _, c := range s.claimed {
		*c.from += c.amount
	}
	for _, c := range s.passed {
		c.refile()
	}
	s.open, s.roomy = s.open[:0], s.roomy[:0]
	s.sites, s.passed, s.claimed = s.sites[:0], s.passed[:0], s.claimed[:0]
}
