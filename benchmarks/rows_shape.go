package main

import (
	"fmt"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/load"
)

// keysRow has each caller go round the keys, so that every key has a batch filling
// and one call seldom has the key of the one before.
func keysRow() contest.Row {
	// Larger batches need so many callers that a turn would time their start.
	const liveKeys, batchSize = 1000, 8
	none := load.Shaped{Callers: liveKeys * batchSize, BatchSize: batchSize}
	keyed := none
	keyed.Item = batching.WithKey(func(in uint64) uint64 { return in % liveKeys })
	noKeys := us + "-no-keys"
	return contest.Row{
		Name:    "shape/keys",
		Title:   fmt.Sprintf("Do with %d live keys, %d callers, batch %d", liveKeys, none.Callers, batchSize),
		Metrics: throughput,
		Contestants: []contest.Contestant{
			{Name: us, Turn: load.Longer(6, keyed.Turn)},
			{Name: noKeys, Turn: load.Longer(6, none.Turn)},
		},
		Targets: []contest.Target{{Figure: contest.Ratio(load.NsPerItem, us, noKeys), Bound: contest.AtMost(1.5)}},
	}
}

// shapesRow switches on one feature at a time. No batch fails, and none is padded
// before the turn is over.
func shapesRow() contest.Row {
	type options = batching.QueueOptions
	const callers, longest, plain = 512, 256, "plain"
	lengths := batching.WithSize(func(in uint64) int { return 1 + int(in%longest) })
	capItems := func(o *options) { o.MaxBatchItems, o.MaxBatchSize = doBatch, doBatch*longest }
	allow := func(o *options) { o.AllowedSizes = []int{1, doBatch / 4, doBatch} }
	priorities := func(in uint64) batching.Priority { return batching.Priority(in % 3) }

	row := contest.Row{
		Name:    "shape/features",
		Title:   fmt.Sprintf("Do with each way to shape a batch, %d callers, batch %d", callers, doBatch),
		Metrics: throughput,
	}
	enter := func(name string, w load.Shaped) {
		w.Callers, w.BatchSize = callers, doBatch
		row.Contestants = append(row.Contestants, contest.Contestant{Name: name, Turn: w.Turn})
		if name != plain {
			row.Targets = append(row.Targets, contest.Target{Figure: contest.Ratio(load.NsPerItem, name, plain)})
		}
	}
	enter(plain, load.Shaped{})
	enter("allowed-sizes", load.Shaped{Options: allow})
	enter("cheapest", load.Shaped{Options: func(o *options) { allow(o); o.Rounding = batching.Cheapest }})
	enter("item-cap", load.Shaped{Item: lengths, Options: capItems})
	enter("pad-to-longest", load.Shaped{Item: lengths, Options: func(o *options) { capItems(o); o.PadToLongest = true }})
	enter("buckets", load.Shaped{Item: lengths, Options: func(o *options) { capItems(o); o.BucketByLength = true }})
	enter("priorities", load.Shaped{Priority: priorities})
	enter("priorities-apart", load.Shaped{Priority: priorities, Options: func(o *options) { o.SeparatePriorities = true }})
	enter("isolation", load.Shaped{Options: func(o *options) { o.IsolateFailures = true }})
	return row
}
