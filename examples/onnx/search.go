package main

import "math"

const (
	// requiredShare is the part of all frames that must be answered in time for a
	// number of streams to count as sustained.
	requiredShare = 0.99

	firstStep, leastStep = 0.12, 0.02
)

// A search looks for the most streams that are sustained. It steps up after a
// success and down after a failure, in smaller steps each time that it turns and
// larger ones while it does not. Unlike a bisection, it recovers from a trial that
// a busy machine has spoilt.
type search struct {
	streams int // to try next
	step    float64
	run     int   // successes in a row, or failures if negative
	best    trial // the largest that succeeded, or zero
}

func newSearch(guess float64) search {
	return search{streams: max(1, int(guess)), step: firstStep}
}

func (s *search) record(t trial) {
	direction := -1
	if t.inTime() >= requiredShare {
		direction = 1
		if t.streams > s.best.streams {
			s.best = t
		}
	}
	if s.run*direction < 0 {
		s.step, s.run = max(s.step/2, leastStep), 0
	}
	if s.run += direction; s.run*direction > 2 {
		s.step = min(s.step*2, 2*firstStep)
	}
	change := int(math.Ceil(float64(t.streams) * s.step))
	s.streams = max(t.streams+direction*change, s.best.streams+1)
}
