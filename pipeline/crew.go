package pipeline

import (
	"context"
	"runtime/pprof"
	"sync"
)

// A crew is the goroutines that run the tasks of one call.
//
// A task never waits for another to finish: while any is in line, one goroutine is
// on its way, and that calls the next before it begins. Slow tasks thus each get a
// goroutine, and quick ones share one.
type crew struct {
	labels context.Context // for profiles; new members would inherit a worker's
	// keeps says that members wait for more tasks, since growing a new goroutine's
	// stack costs more than a batcher's round trip.
	keeps   bool
	members sync.WaitGroup

	mu          sync.Mutex
	wake        sync.Cond
	first, last *task // the line, linked by task.behind
	idle        int   // goroutines waiting on wake
	called      bool  // one is on its way
	dismissed   bool
}

// assign has another goroutine run t. It never blocks.
func (c *crew) assign(t *task) {
	c.mu.Lock()
	if c.first == nil {
		c.first = t
	} else {
		c.last.behind = t
	}
	c.last = t
	c.unlock()
}

// unlock releases c.mu, and calls a goroutine if the line needs one.
func (c *crew) unlock() {
	if c.first == nil || c.called {
		c.mu.Unlock()
		return
	}
	c.called = true
	if c.idle > 0 {
		c.mu.Unlock()
		c.wake.Signal()
		return
	}
	c.members.Add(1)
	c.mu.Unlock()
	go func() {
		defer c.members.Done()
		growStack()
		pprof.SetGoroutineLabels(c.labels)
		c.serve(c.keeps)
	}()
}

// serve is for the goroutine that was called. It runs tasks until the line is empty
// or, if it stays, until the crew is dismissed.
func (c *crew) serve(stay bool) {
	c.mu.Lock()
	for c.called = false; c.first != nil || stay && !c.dismissed; {
		if t := c.first; t != nil {
			c.first, t.behind = t.behind, nil
			c.unlock()
			t.work()
			c.mu.Lock()
		} else {
			c.idle++
			c.wake.Wait()
			c.idle--
			c.called = false
		}
	}
	c.mu.Unlock()
}

// dismiss lets the goroutines go, once there will be no more tasks.
func (c *crew) dismiss() {
	c.mu.Lock()
	c.dismissed = true
	c.mu.Unlock()
	c.wake.Broadcast()
}

// reset undoes dismiss, once the members have gone. It leaves the lock and wake
// alone: the last to assign a task may yet signal, which can only wake a goroutine
// for nothing.
func (c *crew) reset() {
	c.labels, c.keeps, c.last, c.called, c.dismissed = nil, false, nil, false, false
}

// growStack makes room for a call of a batcher while the stack is nearly empty.
// Moving it later costs time for each frame.
//
//go:noinline
func growStack() {
	var frame [2500]byte
	keepFrame(&frame[0])
}

//go:noinline
func keepFrame(*byte) {}
