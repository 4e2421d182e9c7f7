package main

import (
	"fmt"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
	"github.com/batching/batching/benchmarks/internal/load"
)

const doBatch = 32

var percentiles = []contest.Metric{load.P50, load.P99}

func roundTrip(callers int, timeout time.Duration) load.RoundTrip {
	return load.RoundTrip{Callers: callers, BatchSize: doBatch, Timeout: timeout}
}

func doTitle(w load.RoundTrip) string {
	return fmt.Sprintf("Do, %s, batch %d, timeout %v", count(w.Callers, "caller"), w.BatchSize, w.Timeout)
}

func doRow(w load.RoundTrip, charted bool, targets []contest.Target) contest.Row {
	return contest.Row{
		Name:        fmt.Sprintf("do/%s/%d", slug(w.Timeout), w.Callers),
		Title:       doTitle(w),
		Metrics:     throughput,
		Contestants: services(entrant.All(), w.Timeout, w.Turn),
		Targets:     targets,
		Charted:     charted,
	}
}

func doAtOnceRow(callers int, charted bool) contest.Row {
	return doRow(roundTrip(callers, 0), charted, []contest.Target{
		{Figure: contest.Lead(load.NsPerItem, us, libraries), Bound: contest.Above(1)},
		{Figure: contest.Value(load.MeanBatch, us), Bound: contest.AtLeast(16)},
		{Figure: contest.Ratio(load.NsPerItem, us, mutex)},
	})
}

// doFullRow has callers enough to fill every batch before its timeout.
func doFullRow(callers int, charted bool) contest.Row {
	return doRow(roundTrip(callers, time.Millisecond), charted, []contest.Target{
		{Figure: contest.Lead(load.NsPerItem, us, libraries), Bound: contest.Above(1)},
		{Figure: contest.Ratio(load.NsPerItem, us, mutex), Bound: contest.AtMost(1.2)},
		{Figure: contest.Ratio(load.NsPerItem, us, entrant.MutexNoCancel.Name)},
	})
}

// doSparseRow has too few callers to fill a batch, so every batch times out.
func doSparseRow() contest.Row {
	return doRow(roundTrip(8, 100*time.Microsecond), charted, []contest.Target{
		{Figure: contest.Lead(load.NsPerItem, us, libraries), Bound: contest.AtLeast(5)},
	})
}

// loneRow tells a call's allocations from its batch's by also running full
// batches: what those allocate beyond a batch of one is due to their other calls.
func loneRow() contest.Row {
	full := contest.Contestant{
		Name: us + "-full-batches",
		Turn: roundTrip(doBatch, time.Millisecond).Turn(entrant.Batching.NewService),
	}
	beyondBatch := func(m contest.Medians) (string, float64, bool) {
		one, many := m[us], m[full.Name]
		perCall := (many[load.AllocsPerBatch] - one[load.AllocsPerBatch]) / (many[load.MeanBatch] - 1)
		return "allocs/item beyond its batch's, " + us, max(perCall, 0), one != nil && many != nil
	}
	row := doRow(roundTrip(1, 0), uncharted, []contest.Target{
		{Figure: beyondBatch, Bound: contest.Below(0.1)},
		{Figure: contest.Ratio(load.AllocsPerBatch, us, mutex)},
		{Figure: contest.Ratio(load.NsPerItem, us, mutex)},
	})
	row.Metrics = []contest.Metric{load.NsPerItem, load.MeanBatch, load.AllocsPerBatch}
	row.Contestants = append(row.Contestants, full)
	return row
}

func latenessRow(timeout time.Duration, charted bool) contest.Row {
	w := load.Lone{BatchSize: doBatch, Timeout: timeout}
	return contest.Row{
		Name:    "late/" + slug(timeout),
		Title:   fmt.Sprintf("Lateness of a lone Do, timeout %v", timeout),
		Metrics: percentiles,
		Contestants: services(entrant.All(), timeout, func(s entrant.ServiceMaker) contest.Turn {
			return load.Longer(2, w.Turn(s)) // a p99 needs over 100 calls, of about 1 ms
		}),
		Targets: []contest.Target{
			{Figure: contest.Lead(load.P50, us, others), Bound: contest.AtLeast(20)},
			{Figure: contest.Lead(load.P99, us, others), Bound: contest.AtLeast(5)},
		},
		Charted: charted,
	}
}
