package batching

import (
	"fmt"
	"slices"

	"github.com/batching/batching/internal/core"
)

// Slots names the resource that counts batches. A device without parts has one,
// and a batch needs one, unless Limits or Needs gives another number.
const Slots = core.Slots

// A Device is a host, an accelerator or a partition of one. Batches run on the
// devices that have no parts, and count against the limits of all above those.
// Options and callbacks refer to a device by its path, as in "host1/gpu0".
//
// A pool can have 4,096 devices in 16 levels.
type Device struct {
	// Name is unique among its siblings, and has no slash.
	Name string

	// Limits caps the summed needs of the batches that run here at once, by the
	// name of the resource: [Slots], or any other in a unit of your choice.
	Limits map[string]int64

	Parts []Device
}

func (d Device) describe() (string, map[string]int64, []Device) { return d.Name, d.Limits, d.Parts }

// DeviceStats describes a device at one moment.
type DeviceStats struct {
	Path      string
	InService bool             // neither it nor one above it is disabled
	Running   int              // batches on it and its parts
	Free      map[string]int64 // of the resources that it limits
}

// Devices describes the pool's devices, each before its parts.
func (p *Pool) Devices() []DeviceStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	var all []DeviceStats
	for _, d := range p.devices.All() {
		all = append(all, p.deviceStatsLocked(d))
	}
	return all
}

func (p *Pool) deviceStatsLocked(d *core.Device) DeviceStats {
	return DeviceStats{d.Path(), d.InService(), d.Running(), p.devices.Free(d)}
}

// DisableDevice takes a device and its parts out of service. No batch starts there
// any more; those that are running finish, and then the channel is closed. Waiting
// batches go to other devices, or wait for [Pool.EnableDevice]. It does not wait,
// so a callback may call it for its own device.
//
// Close does not wait for a device that may never come back. If a queue has none
// in service, Close treats its waiting work as a Shutdown does that has run out of
// time, and returns [ErrAborted]: Process gets those batches with a cancelled
// context and no device. To wait, use Shutdown with a context that can end.
func (p *Pool) DisableDevice(path string) (idle <-chan struct{}, err error) {
	d, err := p.devices.Find(path)
	if err != nil {
		return nil, fmt.Errorf("batching: %w", err)
	}
	p.mu.Lock()
	defer p.unlock()
	p.sched.SetInService(d, false)
	for _, s := range slices.Clone(p.stations) {
		if s.closing {
			s.mu.Lock()
			s.strandLocked()
			p.updateLocked(s)
		}
	}
	i := slices.IndexFunc(p.draining, func(w drainingDevice) bool { return w.device == d })
	if i < 0 {
		i, p.draining = len(p.draining), append(p.draining, drainingDevice{d, make(chan struct{})})
	}
	idle = p.draining[i].idle
	p.noteIdleLocked()
	return idle, nil
}

// EnableDevice undoes [Pool.DisableDevice] for the same path. If the channel from
// that is still open, it is closed when the device is next idle.
func (p *Pool) EnableDevice(path string) error {
	d, err := p.devices.Find(path)
	if err != nil {
		return fmt.Errorf("batching: %w", err)
	}
	p.mu.Lock()
	defer p.unlock()
	p.sched.SetInService(d, true)
	return nil
}

// A drainingDevice was disabled while batches ran on it.
type drainingDevice struct {
	device *core.Device
	idle   chan struct{}
}

// noteIdleLocked announces the draining devices on which nothing runs any more.
func (p *Pool) noteIdleLocked() {
	p.draining = slices.DeleteFunc(p.draining, func(w drainingDevice) bool {
		if w.device.Running() > 0 {
			return false
		}
		close(w.idle)
		return true
	})
}

// strandLocked gives up the waiting work of a closed queue that has no device in
// service, unless all who closed it are willing to wait. Both locks are held.
func (s *station) strandLocked() {
	if s.impatient && !s.backlog.Drained() && s.seat.Stranded() {
		s.stranded = true
		s.front.abortLocked()
		s.seat.Unplace()
	}
}
