package main

import (
	"fmt"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

// rows returns the whole table, in the order that it runs.
func rows() []contest.Row {
	return []contest.Row{
		scheduleRow(1, charted),
		scheduleRow(2, uncharted),
		scheduleRow(8, uncharted),
		scheduleRow(64, charted),
		scheduleRow(256, uncharted),
		scheduleAtOnceRow(1),
		scheduleAtOnceRow(64),
		doAtOnceRow(64, charted),
		doAtOnceRow(512, uncharted),
		doFullRow(64, charted),
		doFullRow(512, uncharted),
		doSparseRow(),
		loneRow(),
		latenessRow(100*time.Microsecond, charted),
		latenessRow(500*time.Microsecond, uncharted),
		crowdedLoneRow(),
		crowdedScheduleRow(1),
		crowdedScheduleRow(64),
		crowdedDoRow(0),
		crowdedDoRow(time.Millisecond),
		idleSpeedRow(),
		idleRestRow(),
		busyQueuesRow(1),
		busyQueuesRow(scheduleBatch),
		dispatchRow("RoundRobin", batching.RoundRobin()),
		dispatchRow("Weighted", batching.Weighted()),
		dispatchRow("FairTime", batching.FairTime()),
		dispatchRow("Ranked", batching.Ranked()),
		dispatchRow("LongTail", batching.LongTail()),
		dispatchRow("Randomized", batching.Randomized(1)),
		splitRow(),
		doManyRow(),
		keysRow(),
		shapesRow(),
		targetRow(),
		observedRow(1, 0, contest.Bound{}),
		observedRow(64, time.Millisecond, contest.AtMost(1.15)),
		observedRow(512, time.Millisecond, contest.AtMost(1.15)),
		pipelineStreamRow(5000, 5),
		pipelineStreamRow(64, 2.5),
		pipelineManyRow(5000),
		pipelineManyRow(64),
		pipelineRequestRow(),
	}
}

const charted, uncharted = true, false

var (
	us         = entrant.Batching.Name
	mutex      = entrant.Mutex.Name
	libraries  = names(entrant.Libraries())
	others     = names(entrant.All()[1:])
	usAndMutex = []entrant.Entrant{entrant.Batching, entrant.Mutex}
)

func names(entrants []entrant.Entrant) []string {
	var names []string
	for _, e := range entrants {
		names = append(names, e.Name)
	}
	return names
}

// sinks enters those entrants that have a sink.
func sinks(entrants []entrant.Entrant, turn func(entrant.SinkMaker) contest.Turn) []contest.Contestant {
	var contestants []contest.Contestant
	for _, e := range entrants {
		if e.NewSink != nil {
			contestants = append(contestants, contest.Contestant{Name: e.Name, Turn: turn(e.NewSink)})
		}
	}
	return contestants
}

// services enters those entrants that can keep to the timeout.
func services(entrants []entrant.Entrant, timeout time.Duration, turn func(entrant.ServiceMaker) contest.Turn) []contest.Contestant {
	var contestants []contest.Contestant
	for _, e := range entrants {
		if timeout == 0 || !e.NoTimeout {
			contestants = append(contestants, contest.Contestant{Name: e.Name, Turn: turn(e.NewService)})
		}
	}
	return contestants
}

// slug spells d for a row's name, in characters that are easy to type.
func slug(d time.Duration) string {
	if d > 0 && d < time.Millisecond {
		return fmt.Sprintf("%dus", d.Microseconds())
	}
	return d.String()
}

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
