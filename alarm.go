package batching

import (
	"time"

	"github.com/batching/batching/internal/core"
)

// An alarm is a pool's view of time, and its only timer. The pool's lock guards
// all but now.
type alarm struct {
	clock  Clock // nil for real time
	origin time.Time
	ring   func()

	at   core.Time   // when it will ring, or Never
	stop func() bool // cancels that, or is nil

	timer *time.Timer // for real time
	nudge nudge
}

func newAlarm(clock Clock, ring func()) alarm {
	a := alarm{clock: clock, origin: time.Now(), ring: ring, at: core.Never}
	if clock != nil {
		a.origin = clock.Now()
	}
	return a
}

func (a *alarm) now() core.Time {
	if a.clock == nil {
		return core.Time(time.Since(a.origin)) // reads one system clock where time.Now reads two
	}
	return min(core.Time(a.clock.Now().Sub(a.origin)), core.Never-1)
}

// ringBy makes sure that the alarm rings no later than t. Setting it costs a
// system call, so one that is set too early is left to ring for nothing.
func (a *alarm) ringBy(t core.Time) {
	if t >= a.at {
		return
	}
	a.at = t
	if a.clock != nil {
		a.cancel()
		a.stop = a.clock.At(a.origin.Add(time.Duration(t)), a.ring)
		return
	}
	d := t.Sub(a.now())
	if a.timer == nil {
		a.timer = time.AfterFunc(d, a.ring)
		a.stop = a.timer.Stop
	} else {
		a.timer.Reset(d)
	}
	if d > 0 {
		a.nudge.after(d) // set second, so that it finds the timer due
	}
}

// rang records that the alarm is no longer set.
func (a *alarm) rang() { a.at = core.Never }

func (a *alarm) cancel() {
	if a.stop != nil {
		a.stop()
	}
}

// release stops the alarm and frees what it holds. It can be set again.
func (a *alarm) release() {
	a.cancel()
	a.nudge.close()
	a.at, a.stop, a.timer = core.Never, nil, nil
}
