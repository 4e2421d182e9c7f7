package modeltest

import (
	"fmt"
	"slices"

	"github.com/batching/batching"
)

const memory = "memory"

func (d *drawer) poolSpec() poolSpec {
	if d.oneIn(2) {
		return poolSpec{
			Workers: d.between(1, 3),
			Policy:  oneOf(d, roundRobin, roundRobin, weighted, weighted, ranked, longTail, longestFirst, broken),
		}
	}
	spec := poolSpec{
		Workers: d.between(1, 5),
		Policy:  oneOf(d, roundRobin, roundRobin, ranked, longTail, longestFirst, broken),
		Devices: d.devices(2),
	}
	spec.Devices[0].Limits[memory] = int64(d.between(3, 6)) // so that the resource is known
	return spec
}

// devices draws one or two, with up to so many levels of parts.
func (d *drawer) devices(levels int) []batching.Device {
	devices := make([]batching.Device, d.between(1, 2))
	for i := range devices {
		dev := batching.Device{Name: fmt.Sprint("d", i), Limits: amounts{}}
		if !d.oneIn(3) {
			dev.Limits[batching.Slots] = int64(d.between(1, 4))
		}
		if d.oneIn(2) {
			dev.Limits[memory] = int64(d.between(2, 6))
		}
		if levels > 0 && d.oneIn(3) {
			dev.Parts = d.devices(levels - 1)
		}
		devices[i] = dev
	}
	return devices
}

// share draws a queue's part of the workers and devices. The weights are powers
// of two, which leave no rounding to break a tie.
func (d *drawer) share(m *model, opts *batching.QueueOptions) {
	opts.Weight = oneOf(d, 0, 1, 2, 4)
	if len(m.tree) == 0 {
		return
	}
	for range oneOf(d, 0, 0, 1, 1, 2) {
		opts.Devices = append(opts.Devices, oneOf(d, m.tree...).path)
	}
	opts.Needs = amounts{}
	if !d.oneIn(4) {
		opts.Needs[memory] = int64(d.between(0, 4))
	}
	if d.oneIn(6) {
		opts.Needs[batching.Slots] = 2
	}
}

func (d *drawer) setService(m *model) step {
	if len(m.tree) == 0 {
		return nil
	}
	if st := enableOne(m); st != nil && !d.oneIn(3) {
		return st
	}
	return setService{Device: oneOf(d, m.tree...).path, In: d.oneIn(8)}
}

// enableOne returns nil if no device is disabled.
func enableOne(m *model) step {
	if out := filter(m.tree, func(d device) bool { return m.disabled[d.path] }); len(out) > 0 {
		return setService{Device: out[0].path, In: true}
	}
	return nil
}

// racesForDevices reports whether a failure of the split could free several devices
// at once. Which batch then goes where depends on how goroutines are scheduled.
func racesForDevices(m *model, s *split) bool {
	holders := filter(m.running, func(b *batch) bool {
		return slices.ContainsFunc(b.entries, func(e entry) bool { return e.split == s })
	})
	return len(m.tree) > 0 && len(holders) > 1
}
