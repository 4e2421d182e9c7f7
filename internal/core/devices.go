package core

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Slots is the resource of which every batch needs, and every leaf has, one
// unless it is told otherwise.
const Slots = "slots"

// Limits on a tree of devices, far above any machine.
const (
	maxDevices = 4096
	maxDepth   = 16
)

const (
	slots     = 0 // the index of Slots
	unlimited = -1
)

// Devices is a tree of hosts, accelerators and partitions, and what is free on
// them. Batches run on its leaves.
type Devices struct {
	root      Device
	all       []*Device // parents first, without the root
	byPath    map[string]*Device
	resources []string // their names, by index

	sites   map[string]*site
	classes map[classID]*class
	ready   heap[*site] // by their first seats
	floor   float64     // the rank of the latest batch that was the first of all
	search  search
}

// A Device is a node of the tree.
type Device struct {
	path    string
	parent  *Device
	parts   []*Device
	limit   []int64 // by resource, or unlimited
	free    []int64 // the same
	running int     // on it and below it
	out     bool    // of service

	// For a leaf.
	index int     // in Devices.all
	sites []*site // that include it
	floor float64 // the rank of the latest batch to start on it, or while it stood open
}

// NewDevices builds the tree whose nodes describe describes. It returns nil if
// there are none.
func NewDevices[D any](roots []D, describe func(D) (name string, limits map[string]int64, parts []D)) (*Devices, error) {
	if len(roots) == 0 {
		return nil, nil
	}
	t := &Devices{
		byPath: map[string]*Device{}, resources: []string{Slots},
		sites: map[string]*site{}, classes: map[classID]*class{},
	}
	var add func(parent *Device, nodes []D) error
	add = func(parent *Device, nodes []D) error {
		for _, node := range nodes {
			name, limits, parts := describe(node)
			d, err := t.add(parent, name, limits, len(parts) == 0)
			if err != nil {
				return fmt.Errorf("Options.Devices: %w", err)
			}
			if err := add(d, parts); err != nil {
				return err
			}
		}
		return nil
	}
	if err := add(&t.root, roots); err != nil {
		return nil, err
	}
	for _, d := range append(t.all, &t.root) {
		d.extendLimits(len(t.resources))
		d.free = slices.Clone(d.limit)
	}
	return t, nil
}

func (t *Devices) add(parent *Device, name string, limits map[string]int64, leaf bool) (*Device, error) {
	d := &Device{path: strings.TrimPrefix(parent.path+"/", "/") + name, parent: parent, index: len(t.all)}
	switch {
	case name == "" || strings.Contains(name, "/"):
		return nil, fmt.Errorf("the name %q is empty or has a slash", name)
	case t.byPath[d.path] != nil:
		return nil, fmt.Errorf("%q appears twice", d.path)
	case len(t.all) == maxDevices || strings.Count(d.path, "/") == maxDepth:
		return nil, fmt.Errorf("%q is past the limit of %d devices in %d levels", d.path, maxDevices, maxDepth)
	}
	if leaf {
		d.limit = []int64{slots: 1}
	}
	for _, resource := range slices.Sorted(maps.Keys(limits)) {
		if err := checkAmount(resource, limits[resource]); err != nil {
			return nil, fmt.Errorf("%q: %w", d.path, err)
		}
		if !slices.Contains(t.resources, resource) {
			t.resources = append(t.resources, resource)
		}
		d.extendLimits(len(t.resources))
		d.limit[slices.Index(t.resources, resource)] = limits[resource]
	}
	parent.parts, t.all, t.byPath[d.path] = append(parent.parts, d), append(t.all, d), d
	return d, nil
}

func checkAmount(resource string, n int64) error {
	least := int64(0)
	if resource == Slots {
		least = 1
	}
	if n < least {
		return fmt.Errorf("%q is %d, and must be at least %d", resource, n, least)
	}
	return nil
}

func (d *Device) extendLimits(resources int) {
	for len(d.limit) < resources {
		d.limit = append(d.limit, unlimited)
	}
}

// Concurrency returns the number of batches that can run at once, up to most.
func (t *Devices) Concurrency(most int) int { return int(t.root.concurrency(int64(most))) }

func (d *Device) concurrency(most int64) int64 {
	if d.limit[slots] != unlimited {
		most = min(most, d.limit[slots])
	}
	if len(d.parts) == 0 {
		return most
	}
	var sum int64
	for _, part := range d.parts {
		sum += part.concurrency(most)
	}
	return min(sum, most)
}

// Find returns the device with the path. t may be nil.
func (t *Devices) Find(path string) (*Device, error) {
	if t == nil || t.byPath[path] == nil {
		return nil, fmt.Errorf("the pool has no device %q", path)
	}
	return t.byPath[path], nil
}

// All returns the devices, parents first. t may be nil.
func (t *Devices) All() []*Device {
	if t == nil {
		return nil
	}
	return t.all
}

// Free returns what is free of the resources that d limits.
func (t *Devices) Free(d *Device) map[string]int64 {
	free := map[string]int64{}
	for i, n := range d.free {
		if n != unlimited {
			free[t.resources[i]] = n
		}
	}
	return free
}

// Path returns the names from the root to d, with slashes, or "" if d is nil.
func (d *Device) Path() string {
	if d == nil {
		return ""
	}
	return d.path
}

// Running returns the number of batches on d and its parts.
func (d *Device) Running() int { return d.running }

// IsLeaf reports whether the device has no parts, so that batches run on it.
func (d *Device) IsLeaf() bool { return len(d.parts) == 0 }

// SetInService says whether batches may start on d and its parts.
func (s *Scheduler) SetInService(d *Device, in bool) {
	if d.out == !in {
		return
	}
	d.out = !in
	if s.ranking != nil {
		s.restartAccounts(d)
	}
}

// InService reports whether d and all above it are in service.
func (d *Device) InService() bool { return d == nil || !d.out && d.parent.InService() }

// within reports whether d is top or below it.
func (d *Device) within(top *Device) bool { return d != nil && (d == top || d.parent.within(top)) }

// A need is an amount of one resource.
type need struct {
	resource int
	amount   int64
}

// covers reports whether a device's limits, or what is free, suffice.
func covers(have []int64, needs []need) bool {
	for _, n := range needs {
		if h := have[n.resource]; h != unlimited && h < n.amount {
			return false
		}
	}
	return true
}

// occupy takes the needs of one batch at every level from d up, or with -1 gives
// them back.
func (d *Device) occupy(needs []need, batches int) {
	for ; d != nil; d = d.parent {
		d.running += batches
		for _, n := range needs {
			if d.limit[n.resource] != unlimited {
				d.free[n.resource] -= int64(batches) * n.amount
			}
		}
	}
}
