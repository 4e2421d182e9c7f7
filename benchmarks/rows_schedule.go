package main

import (
	"fmt"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
	"github.com/batching/batching/benchmarks/internal/load"
)

const scheduleBatch = 64

var throughput = []contest.Metric{load.NsPerItem, load.MeanBatch, load.AllocsPerItem}

func enqueue(producers int, timeout time.Duration) load.Enqueue {
	return load.Enqueue{Producers: producers, BatchSize: scheduleBatch, Timeout: timeout}
}

func scheduleTitle(w load.Enqueue) string {
	return fmt.Sprintf("Schedule, %s, batch %d, timeout %v", count(w.Producers, "producer"), w.BatchSize, w.Timeout)
}

func scheduleRow(producers int, charted bool) contest.Row {
	w := enqueue(producers, time.Millisecond)
	return contest.Row{
		Name:        fmt.Sprintf("schedule/1ms/%d", producers),
		Title:       scheduleTitle(w),
		Metrics:     throughput,
		Contestants: sinks(entrant.All(), w.Turn),
		Targets: []contest.Target{
			{Figure: contest.Lead(load.NsPerItem, us, libraries), Bound: contest.AtLeast(3)},
			// A batch's few allocations are shared by its 64 tasks.
			{Figure: contest.Value(load.AllocsPerItem, us), Bound: contest.Below(0.1)},
			{Figure: contest.Ratio(load.NsPerItem, us, mutex)},
		},
		Charted: charted,
	}
}

func scheduleAtOnceRow(producers int) contest.Row {
	w := enqueue(producers, 0)
	return contest.Row{
		Name:        fmt.Sprintf("schedule/0s/%d", producers),
		Title:       scheduleTitle(w),
		Metrics:     throughput,
		Contestants: sinks(usAndMutex, w.Turn),
		Targets:     []contest.Target{{Figure: contest.Ratio(load.NsPerItem, us, mutex)}},
	}
}
