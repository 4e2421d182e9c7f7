package main

import (
	"fmt"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/load"
)

// targetRow times the bookkeeping of a latency target that is too loose to refuse
// anything, against the timeout of 0 that it then acts like.
func targetRow() contest.Row {
	const callers, plain, target = 512, "timeout-0", "latency-target"
	with := func(target time.Duration) load.Targeted {
		return load.Targeted{Callers: callers, BatchSize: doBatch, Target: target, Policy: batching.RoundRobin()}
	}
	byDeadline := with(10 * time.Second)
	byDeadline.Policy = batching.EarliestDeadline()
	return contest.Row{
		Name:    "target",
		Title:   fmt.Sprintf("Do with a latency target, %d callers, batch %d", callers, doBatch),
		Metrics: throughput,
		Contestants: []contest.Contestant{
			{Name: plain, Turn: with(0).Turn},
			{Name: target, Turn: with(byDeadline.Target).Turn},
			{Name: target + "-by-deadline", Turn: byDeadline.Turn},
		},
		Targets: []contest.Target{
			{Figure: contest.Ratio(load.NsPerItem, target, plain)},
			{Figure: contest.Ratio(load.NsPerItem, target+"-by-deadline", plain)},
		},
	}
}
