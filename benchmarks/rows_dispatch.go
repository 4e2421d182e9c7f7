package main

import (
	"fmt"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/load"
)

const fewQueues, manyQueues = 10, 10_000

// dispatchRow compares a dispatch among many ready queues with one among few, and
// one on 64 devices with one on none.
func dispatchRow(name string, policy batching.Policy) contest.Row {
	row := contest.Row{
		Name:    "dispatch/" + name,
		Title:   fmt.Sprintf("A dispatch under %s, by ready queues and by their use of 64 devices", name),
		Metrics: []contest.Metric{load.NsPerBatch},
	}
	enter := func(queues int, placement load.Placement, busy bool) string {
		name := fmt.Sprintf("%d-%s", queues, placement)
		if busy {
			name += "-busy"
		}
		w := load.Dispatch{Policy: policy, Queues: queues, Placement: placement, Busy: busy}
		row.Contestants = append(row.Contestants, contest.Contestant{Name: name, Turn: w.Turn})
		return name
	}
	compare := func(over, under string) {
		target := contest.Target{Figure: contest.Ratio(load.NsPerBatch, over, under), Bound: contest.AtMost(3)}
		row.Targets = append(row.Targets, target)
	}

	many, few := enter(manyQueues, load.NoDevices, false), enter(fewQueues, load.NoDevices, false)
	compare(many, few)
	for _, placement := range []load.Placement{load.Anywhere, load.Pinned, load.Distinct} {
		placed := enter(manyQueues, placement, false)
		compare(placed, enter(fewQueues, placement, false))
		compare(placed, many)
	}
	if name == "FairTime" { // the rest would only take longer to show the same
		compare(enter(manyQueues, load.Distinct, true), many)
	}
	return row
}
