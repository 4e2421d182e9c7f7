package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"
)

// A churner closes lanes while they are in use, and opens others in their place.
type churner struct {
	soak     *soak
	rand     *rand.Rand
	draining sync.WaitGroup

	opened, restarts int
	aborted          atomic.Int64
}

// start fills every slot.
func (c *churner) start(s *soak) error {
	c.soak, c.rand = s, s.newRand(0)
	return c.openAll()
}

// run churns until ctx ends.
func (c *churner) run(ctx context.Context) {
	const restartEvery = 64
	for round := 1; pause(ctx, time.Duration(c.rand.Int64N(int64(100*time.Millisecond)))); round++ {
		var err error
		if round%restartEvery == 0 { // the workers stop with the last queue
			c.closeAll()
			c.restarts++
			err = c.openAll()
		} else {
			slot := c.rand.IntN(numLanes)
			c.retire(slot)
			pause(ctx, time.Millisecond) // calls race with the closing
			err = c.open(slot)
		}
		if err != nil {
			c.soak.faults.add("opening a queue: %v", err)
		}
	}
}

func (c *churner) open(slot int) error {
	l, err := c.soak.openLane(slot, c.rand)
	if err == nil {
		c.soak.lanes[slot].Store(l)
		c.opened++
	}
	return err
}

func (c *churner) openAll() error {
	for slot := range numLanes {
		if err := c.open(slot); err != nil {
			return err
		}
	}
	return nil
}

// retire begins to close the lane in a slot.
func (c *churner) retire(slot int) {
	l := c.soak.lanes[slot].Load()
	patience := oneOf(c.rand, -1, -1, 0, time.Millisecond, 20*time.Millisecond)
	c.draining.Go(func() {
		if patience >= 0 && !l.shutdown(patience) {
			c.aborted.Add(1)
		}
		l.close()
	})
}

// closeAll returns when the pool has no queue left.
func (c *churner) closeAll() {
	for slot := range numLanes {
		c.retire(slot)
	}
	c.draining.Wait()
}

func (c *churner) String() string {
	return fmt.Sprintf("%d opened and closed, %d of them aborted; the pool was emptied and refilled %d times",
		c.opened, c.aborted.Load(), c.restarts)
}

// retune reconfigures lanes until ctx ends.
func (s *soak) retune(ctx context.Context) {
	r := s.newRand(numCallers + 1)
	for pause(ctx, 5*time.Millisecond) {
		s.lanes[r.IntN(numLanes)].Load().reconfigure(r)
	}
}

// pause sleeps for d, and reports whether it got to the end before ctx.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}
