package main

import (
	"fmt"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
	"github.com/batching/batching/benchmarks/internal/load"
)

// The rows in this file measure what no peer offers, against a baseline of this
// library's own.

const idleQueues, busyQueues = 10_000, 1_000

// plainSchedule is one producer of size-1 tasks.
var plainSchedule = contest.Contestant{
	Name: us + "-schedule-size-1",
	Turn: enqueue(1, time.Millisecond).Turn(entrant.Batching.NewSink),
}

func idle(queues int) load.Idle {
	return load.Idle{Queues: queues, BatchSize: scheduleBatch, Timeout: time.Millisecond}
}

func idleSpeedRow() contest.Row {
	w := enqueue(1, time.Millisecond)
	alone := us + "-alone"
	return contest.Row{
		Name:    "queues/idle/speed",
		Title:   fmt.Sprintf("%s, beside %d idle queues", scheduleTitle(w), idleQueues),
		Metrics: throughput,
		Contestants: []contest.Contestant{
			{Name: us, Turn: idle(idleQueues).Beside(w)},
			{Name: alone, Turn: idle(0).Beside(w)},
		},
		Targets: []contest.Target{{Figure: contest.Ratio(load.NsPerItem, us, alone), Bound: contest.AtMost(1.2)}},
	}
}

func idleRestRow() contest.Row {
	return contest.Row{
		Name:    "queues/idle/rest",
		Title:   fmt.Sprintf("A pool of %d idle queues", idleQueues),
		Metrics: []contest.Metric{load.Wakeups, load.BytesPerQueue},
		Contestants: []contest.Contestant{
			{Name: us, Turn: load.Longer(3, idle(idleQueues).Rest)},
			{Name: us + "-no-queues", Turn: load.Longer(3, idle(0).Rest)},
		},
		Targets: []contest.Target{
			{Figure: contest.Value(load.Wakeups, us), Bound: contest.AtMost(0)},
			{Figure: contest.Value(load.BytesPerQueue, us), Bound: contest.Below(1024)},
		},
	}
}

// busyQueuesRow has a timeout that never expires, so that batches are full with
// any number of queues. With batches of 1, it times little but dispatch.
func busyQueuesRow(batchSize int) contest.Row {
	w := load.Enqueue{Producers: 1, BatchSize: batchSize, Timeout: time.Minute, Queues: busyQueues}
	one := us + "-one-queue"
	return contest.Row{
		Name:    fmt.Sprintf("queues/busy/%d", batchSize),
		Title:   fmt.Sprintf("Schedule to %d queues in turn, batch %d", busyQueues, batchSize),
		Metrics: []contest.Metric{load.NsPerBatch, load.MeanBatch, load.AllocsPerBatch},
		Contestants: []contest.Contestant{
			{Name: us, Turn: w.Turn(entrant.Spread(busyQueues))},
			{Name: one, Turn: w.Turn(entrant.Spread(1))},
		},
		Targets: []contest.Target{{Figure: contest.Ratio(load.NsPerBatch, us, one), Bound: contest.AtMost(2)}},
	}
}

func splitRow() contest.Row {
	w := enqueue(1, time.Millisecond)
	w.TaskSize = 100
	eager, lazy := us+"-eager", us+"-lazy"
	return contest.Row{
		Name:    "split",
		Title:   fmt.Sprintf("%s, tasks of size %d", scheduleTitle(w), w.TaskSize),
		Metrics: throughput,
		Contestants: []contest.Contestant{
			{Name: eager, Turn: w.Turn(entrant.Splitting(false))},
			{Name: lazy, Turn: w.Turn(entrant.Splitting(true))},
			plainSchedule,
		},
		Targets: []contest.Target{
			{Figure: contest.Ratio(load.NsPerItem, eager, plainSchedule.Name), Bound: contest.AtMost(12)},
			{Figure: contest.Ratio(load.NsPerItem, lazy, plainSchedule.Name), Bound: contest.AtMost(12)},
		},
	}
}

func doManyRow() contest.Row {
	w := load.Many{Inputs: 5000, BatchSize: 1000, Timeout: time.Millisecond}
	return contest.Row{
		Name:        "many",
		Title:       fmt.Sprintf("DoMany of %d, batch %d, timeout %v", w.Inputs, w.BatchSize, w.Timeout),
		Metrics:     throughput,
		Contestants: []contest.Contestant{{Name: us, Turn: w.Turn}, plainSchedule},
		Targets:     []contest.Target{{Figure: contest.Ratio(load.NsPerItem, us, plainSchedule.Name), Bound: contest.AtMost(0.2)}},
	}
}
