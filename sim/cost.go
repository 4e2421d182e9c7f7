package sim

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/batching/batching"
)

// A Cost says how long a batch holds its worker.
type Cost func(batching.BatchInfo) time.Duration

// Line is the cost perItem × n + perBatch, where n is the size with its padding.
func Line(perItem, perBatch time.Duration) Cost {
	return func(b batching.BatchInfo) time.Duration {
		return clamp(float64(perItem)*float64(b.Size+b.Padding) + float64(perBatch))
	}
}

// A Point is what a batch of one size takes.
type Point struct {
	Size int
	Time time.Duration
}

// Table is the cost that goes through the points, which may be in any order, by
// the size with its padding. Between points it is straight, below the first it is
// level, and past the last it goes on as between the last two, but never falls.
func Table(points []Point) (Cost, error) {
	points = slices.SortedFunc(slices.Values(points), func(a, b Point) int { return cmp.Compare(a.Size, b.Size) })
	if len(points) == 0 {
		return nil, errors.New("sim: a table of costs needs a point")
	}
	for i, p := range points {
		switch {
		case p.Size < 1 || p.Time < 0:
			return nil, fmt.Errorf("sim: a batch of size %d cannot take %v", p.Size, p.Time)
		case i > 0 && p.Size == points[i-1].Size:
			return nil, fmt.Errorf("sim: size %d is twice in the table of costs", p.Size)
		}
	}
	return func(b batching.BatchInfo) time.Duration {
		size := b.Size + b.Padding
		i, _ := slices.BinarySearchFunc(points, size, func(p Point, size int) int { return cmp.Compare(p.Size, size) })
		if i == 0 {
			return points[0].Time
		}
		var lo Point // a single point lies on a line through 0
		hi := points[min(i, len(points)-1)]
		if len(points) > 1 {
			lo = points[min(i, len(points)-1)-1]
		}
		slope := float64(hi.Time-lo.Time) / float64(hi.Size-lo.Size)
		if size > hi.Size {
			slope = max(slope, 0)
		}
		return clamp(float64(hi.Time) + slope*float64(size-hi.Size))
	}, nil
}

// maxTime bounds arrivals and costs, so that sums of them do not overflow at once.
const maxTime = 10 * 365 * 24 * time.Hour

// clamp keeps an absurd time in the range of a Duration, for [Run] to refuse.
func clamp(ns float64) time.Duration {
	return time.Duration(min(max(ns, -float64(maxTime)), 2*float64(maxTime)))
}

// Measure times a real model on batches of the given sizes, for [Table]. The
// batches are filled from samples, over and over. Each size runs once untimed,
// and then rounds times, in turn with the others so that a drift in the machine's
// speed touches all alike; its point is the mean of the middle half of those.
//
// Measure under the conditions of production: if several workers share the
// processors, run as many at once.
func Measure[In, Out any](ctx context.Context, fn batching.BatchFunc[In, Out], samples []In, sizes []int, rounds int) ([]Point, error) {
	switch {
	case fn == nil || len(samples) == 0 || len(sizes) == 0:
		return nil, errors.New("sim: Measure needs a function, a sample and a size")
	case slices.Min(sizes) < 1 || rounds < 1:
		return nil, fmt.Errorf("sim: Measure has sizes %v and %d rounds, and all must be at least 1", sizes, rounds)
	}
	times := make([][]time.Duration, len(sizes))
	next := 0
	for range 1 + rounds {
		for i, size := range sizes {
			if err := ctx.Err(); err != nil {
				return nil, err
			}
			in := make([]In, size)
			for j := range in {
				in[j], next = samples[next], (next+1)%len(samples)
			}
			start := time.Now()
			if _, err := fn(ctx, in); err != nil {
				return nil, fmt.Errorf("sim: a batch of %d: %w", size, err)
			}
			times[i] = append(times[i], time.Since(start))
		}
	}
	points := make([]Point, len(sizes))
	for i, size := range sizes {
		timed := times[i][1:]
		slices.Sort(timed)
		middle := timed[rounds/4 : rounds-rounds/4]
		var sum time.Duration
		for _, t := range middle {
			sum += t
		}
		points[i] = Point{size, sum / time.Duration(len(middle))}
	}
	return points, nil
}
