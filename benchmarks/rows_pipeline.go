package main

import (
	"fmt"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/diamond"
	"github.com/batching/batching/benchmarks/internal/load"
)

// diamondRow sets a pipeline against one rival, and against its own batchers called
// by hand, which tells their cost from the graph's.
func diamondRow(name, title string, w load.Diamond, rival string, newRival diamond.Maker, target contest.Target) contest.Row {
	const bare = "batchers alone"
	return contest.Row{
		Name:    "pipeline/" + name,
		Title:   "A diamond of four stages, " + title,
		Metrics: []contest.Metric{load.NsPerItem, load.AllocsPerItem},
		Contestants: []contest.Contestant{
			{Name: us, Turn: w.Turn(diamond.Pipeline)},
			{Name: rival, Turn: w.Turn(newRival)},
			{Name: bare, Turn: w.Turn(diamond.Batchers)},
		},
		Targets: []contest.Target{target, {Figure: contest.Ratio(load.NsPerItem, us, bare)}},
	}
}

func pipelineStreamRow(chunk int, lead float64) contest.Row {
	const rival = "rill"
	return diamondRow(fmt.Sprint("stream/", chunk), fmt.Sprint("items fed one by one, chunks of ", chunk),
		load.Diamond{Call: load.Streamed, Chunk: chunk}, rival, diamond.Rill,
		contest.Target{Figure: contest.Ratio(load.NsPerItem, rival, us), Bound: contest.AtLeast(lead)})
}

func pipelineManyRow(chunk int) contest.Row {
	const rival = "errgroup"
	return diamondRow(fmt.Sprint("many/", chunk), fmt.Sprint("all items at once, chunks of ", chunk),
		load.Diamond{Call: load.AllAtOnce, Chunk: chunk}, rival, diamond.Errgroup,
		contest.Target{Figure: contest.Ratio(load.NsPerItem, us, rival), Bound: contest.AtMost(2)})
}

func pipelineRequestRow() contest.Row {
	const rival = "eino"
	return diamondRow("request", "one request at a time",
		load.Diamond{Call: load.Requested, Chunk: 5000, Items: 256}, rival, diamond.Eino,
		contest.Target{Figure: contest.Ratio(load.NsPerItem, rival, us), Bound: contest.AtLeast(8)})
}
