package pipeline

import "sync"

// A crew is the goroutines of a call with many chunks. One that runs out of tasks
// waits for the next, since growing a new goroutine's stack costs more than a
// batcher's round trip. A task never waits for a goroutine: if none is idle, it
// gets a new one.
//
// The nil crew, for a single chunk, starts a goroutine each time.
type crew struct {
	idle    chan *task
	members sync.WaitGroup
}

func newCrew() *crew { return &crew{idle: make(chan *task)} }

// assign has another goroutine run t.
func (c *crew) assign(t *task) {
	if c == nil {
		go func() {
			growStack()
			t.work()
		}()
		return
	}
	select {
	case c.idle <- t:
	default:
		c.members.Go(func() {
			growStack()
			for next := t; next != nil; next = <-c.idle {
				next.work()
			}
		})
	}
}

// dismiss ends the goroutines, once all their chunks are done.
func (c *crew) dismiss() {
	if c != nil {
		close(c.idle)
		c.members.Wait()
	}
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
