package core

import (
	"math"
	"time"
)

// Time is an instant, in nanoseconds from an origin of the driver's choice.
type Time int64

// Never is later than every instant.
const Never Time = math.MaxInt64

// distant is the latest time for which anything waits. No clock reaches it.
const distant = Never - 1

// Last is the latest time that a driver may give.
const Last = distant - 1

// Two times that precede every instant, so that they need no clock to compare.
const (
	always Time = math.MinInt64 // the batch has no reason to wait
	atOnce Time = always + 1    // the batch has a timeout of 0, and could still grow
)

// Add returns t+d for a d that is not negative, saturating at [Never].
func (t Time) Add(d time.Duration) Time {
	if sum := t + Time(d); sum >= t {
		return sum
	}
	return Never
}

// Sub returns the time from u to t, or 0 if t is the earlier.
func (t Time) Sub(u Time) time.Duration {
	return time.Duration(max(t-u, 0))
}
