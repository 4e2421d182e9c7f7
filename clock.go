package batching

import (
	"slices"
	"sync"
	"time"
)

// A Clock is a pool's source of time. Its methods are called concurrently and
// with the pool's locks held, so they must return promptly and not use the pool.
type Clock interface {
	Now() time.Time

	// At calls f once t is reached, but never inside At. The function that it
	// returns prevents the call if it can, and reports whether it did.
	At(t time.Time, f func()) (stop func() bool)
}

// A FakeClock is a [Clock] for tests, which moves only when told to.
type FakeClock struct {
	mu     sync.Mutex
	now    time.Time
	timers []*fakeTimer // by time, then by age
}

type fakeTimer struct {
	at time.Time
	f  func()
}

// NewFakeClock returns a clock that stands at midnight UTC on 1 January 2000.
func NewFakeClock() *FakeClock {
	return &FakeClock{now: time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)}
}

// Now returns the clock's time.
func (c *FakeClock) Now() time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.now
}

// At has [FakeClock.Advance] call f when it reaches t. If t has been reached
// already, f is called on a new goroutine.
func (c *FakeClock) At(t time.Time, f func()) (stop func() bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !t.After(c.now) {
		go f()
		return func() bool { return false }
	}
	timer := &fakeTimer{t, f}
	i, _ := slices.BinarySearchFunc(c.timers, t, func(other *fakeTimer, t time.Time) int {
		if other.at.After(t) {
			return 1
		}
		return -1
	})
	c.timers = slices.Insert(c.timers, i, timer)
	return func() bool {
		c.mu.Lock()
		defer c.mu.Unlock()
		i := slices.Index(c.timers, timer)
		if i >= 0 {
			c.timers = slices.Delete(c.timers, i, i+1)
		}
		return i >= 0
	}
}

// Advance moves the clock on by d in one step, and returns once every batch that
// became due is ready. It does not wait for those batches to run. A negative d
// counts as 0.
func (c *FakeClock) Advance(d time.Duration) {
	c.mu.Lock()
	c.now = c.now.Add(max(d, 0))
	for len(c.timers) > 0 && !c.timers[0].at.After(c.now) {
		f := c.timers[0].f
		c.timers[0], c.timers = nil, c.timers[1:]
		c.mu.Unlock()
		f()
		c.mu.Lock()
	}
	c.mu.Unlock()
}
