package main

import (
	"context"
	"errors"
	"strconv"
	"time"

	"github.com/batching/batching"
)

// With one device out, the others still have a slot for each worker.
const (
	numDevices   = 3
	deviceSlots  = numWorkers / (numDevices - 1)
	deviceMemory = 8
	memory       = "memory"
)

// devices are named by their numbers.
func devices() []batching.Device {
	all := make([]batching.Device, numDevices)
	for i := range all {
		all[i] = batching.Device{
			Name:   strconv.Itoa(i),
			Limits: map[string]int64{batching.Slots: deviceSlots, memory: deviceMemory},
		}
	}
	return all
}

// holdMemory checks that a batch has room on its device, and takes it.
func (l *lane) holdMemory(ctx context.Context) (release func()) {
	info, _ := batching.BatchInfoFromContext(ctx)
	i, err := strconv.Atoi(info.Device)
	if err != nil {
		l.soak.faults.add("%v: a batch on the device %q", l, info.Device)
	}
	held, need := &l.soak.memory[i], l.opts.Needs[memory]
	if n := held.Add(need); n > deviceMemory {
		l.soak.faults.add("%v: %d of memory held on device %d", l, n, i)
	}
	return func() { held.Add(-need) }
}

// repair takes one device after another out of service, until ctx ends.
func (s *soak) repair(ctx context.Context) {
	for i := 0; pause(ctx, 20*time.Millisecond); i = (i + 1) % numDevices {
		idle, err := s.pool.DisableDevice(strconv.Itoa(i))
		if err == nil {
			<-idle
			pause(ctx, 5*time.Millisecond)
			if n := s.memory[i].Load(); n != 0 {
				s.faults.add("%d of memory held on device %d, which is out of service", n, i)
			}
		}
		if err := errors.Join(err, s.pool.EnableDevice(strconv.Itoa(i))); err != nil {
			s.faults.add("repairing a device: %v", err)
		}
	}
}
