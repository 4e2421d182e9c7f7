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

	// For real time.
	timer   *time.Timer
	nudge   nudge
	firesAt core.Time     // at, less the lead
	lead    time.Duration // how late the timer has been of late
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
	return min(core.Time(a.clock.Now().Sub(a.origin)), core.Last)
}

// wallOrigin returns the origin by the wall clock as it is set now.
func (a *alarm) wallOrigin() time.Time {
	if a.clock != nil {
		return a.origin
	}
	now := time.Now()
	return now.Add(a.origin.Sub(now))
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
	now := a.now()
	d := t.Sub(now)
	d -= min(a.lead, d/4)
	a.firesAt = now.Add(d)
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

// rang records that the alarm is no longer set, and returns the time, which
// may be up to maxLead ahead, for which it was.
//
// Waking an idle processor takes tens of microseconds. The real timer is set
// early by what that has taken, and awaitLead sits out the little that is left.
func (a *alarm) rang() core.Time {
	const maxStep, maxLead = 4 * time.Microsecond, 50 * time.Microsecond
	at, now := a.at, a.now()
	a.at = core.Never
	if a.clock != nil || at == core.Never || now < a.firesAt { // the last two are leftover rings
		return now
	}
	step := (now.Sub(a.firesAt) - a.lead) / 2
	a.lead = min(a.lead+min(max(step, -maxStep), maxStep), maxLead)
	return at
}

// awaitLead spins until the time that rang returned.
func (a *alarm) awaitLead(t core.Time) {
	for a.clock == nil && a.now() < t { //nolint:revive // the condition is the work
	}
}

func (a *alarm) cancel() {
	if a.stop != nil {
		a.stop()
	}
}

// release stops the alarm and frees what it holds. It can be set again.
func (a *alarm) release() {
	a.cancel()
	a.nudge.close()
	a.at, a.stop, a.timer, a.lead = core.Never, nil, nil, 0
}
