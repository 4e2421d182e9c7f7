package main

import (
	"fmt"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
	"github.com/batching/batching/benchmarks/internal/load"
)

// The rows in this file show what yielding, spinning or backing off costs when no
// CPU is free.

const crowd = ", beside CPU-bound goroutines"

func crowded[M entrant.SinkMaker | entrant.ServiceMaker](turn func(M) contest.Turn) func(M) contest.Turn {
	return func(maker M) contest.Turn { return load.Crowded(turn(maker)) }
}

func crowdedLoneRow() contest.Row {
	return contest.Row{
		Name:        "crowded/do/0s/1",
		Title:       doTitle(roundTrip(1, 0)) + crowd,
		Metrics:     []contest.Metric{load.P50, load.P99, load.NsPerItem},
		Contestants: services(usAndMutex, 0, crowded(load.Lone{BatchSize: doBatch}.Turn)),
		Targets: []contest.Target{
			{Figure: contest.Ratio(load.P50, us, mutex), Bound: contest.AtMost(2)},
			{Figure: contest.Ratio(load.P99, us, mutex), Bound: contest.AtMost(2)},
			{Figure: contest.Ratio(load.NsPerItem, us, mutex)},
		},
	}
}

func crowdedScheduleRow(producers int) contest.Row {
	w := enqueue(producers, time.Millisecond)
	return contest.Row{
		Name:        fmt.Sprintf("crowded/schedule/1ms/%d", producers),
		Title:       scheduleTitle(w) + crowd,
		Metrics:     throughput,
		Contestants: sinks(usAndMutex, crowded(w.Turn)),
		Targets:     []contest.Target{{Figure: contest.Ratio(load.NsPerItem, us, mutex)}},
	}
}

func crowdedDoRow(timeout time.Duration) contest.Row {
	w := roundTrip(64, timeout)
	return contest.Row{
		Name:        fmt.Sprintf("crowded/do/%s/%d", slug(timeout), w.Callers),
		Title:       doTitle(w) + crowd,
		Metrics:     throughput,
		Contestants: services(usAndMutex, timeout, crowded(w.Turn)),
		Targets:     []contest.Target{{Figure: contest.Ratio(load.NsPerItem, us, mutex)}},
	}
}
