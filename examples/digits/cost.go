package main

import (
	"context"
	"slices"
	"time"

	"github.com/batching/batching/examples/internal/mnist"
)

// Package sim does this in general, with Measure and Table. Importing it would add
// two seconds to the demo's first build.

// timedSizes are the batch sizes at which the model is timed.
var timedSizes = [...]int{1, 8, 32, 64}

// A costCurve has what a batch of each of timedSizes takes.
type costCurve [len(timedSizes)]time.Duration

// largestBatch times the model, and returns the largest batch that takes at most
// limit, or 1, and what that takes.
func (d demo) largestBatch(ctx context.Context, limit time.Duration) (size int, took time.Duration, err error) {
	const most = 128
	costs, err := d.timeModel(ctx)
	if err != nil {
		return 0, 0, err
	}
	for size = most; size > 1 && costs.at(size) > limit; {
		size--
	}
	return size, max(costs.at(size), 1), nil
}

// timeModel runs the sizes in turn, and takes the median of four runs after a first.
func (d demo) timeModel(ctx context.Context) (costs costCurve, err error) {
	var times [len(timedSizes)][5]time.Duration
	for run := range len(times[0]) {
		for i, size := range timedSizes {
			batch := make([]mnist.Image, size)
			copy(batch, d.queries.Images) // the cost does not depend on the pixels
			start := time.Now()
			if _, err := d.versions[d.version](ctx, batch); err != nil {
				return costs, err
			}
			times[i][run] = time.Since(start)
		}
	}
	for i := range times {
		sorted := slices.Sorted(slices.Values(times[i][1:]))
		costs[i] = (sorted[1] + sorted[2]) / 2
	}
	return costs, nil
}

// at reads the curve along straight lines. Past its end it never falls.
func (c costCurve) at(size int) time.Duration {
	i, _ := slices.BinarySearch(timedSizes[:], size)
	i = min(max(i, 1), len(c)-1)
	slope := (c[i] - c[i-1]) / time.Duration(timedSizes[i]-timedSizes[i-1])
	if size > timedSizes[i] {
		slope = max(slope, 0)
	}
	return c[i] + slope*time.Duration(size-timedSizes[i])
}
