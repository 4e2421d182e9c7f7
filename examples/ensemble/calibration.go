package main

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"

	"github.com/batching/batching/examples/internal/mnist"
)

const bands = 8

// A trial is a model's match for an image whose digit is known.
type trial struct {
	distance int32
	right    bool
}

func judge(m mnist.Match, label uint8) (trial, error) {
	return trial{m.Distance, m.Digit == label}, nil
}

// A calibration says how often a model is right at each distance, from near to far.
type calibration []band

type band struct {
	upTo     int32
	accuracy float64
}

// calibrate sorts the trials by distance, into bands of equally many.
func calibrate(_ context.Context, rows iter.Seq[trial]) (calibration, error) {
	trials := slices.SortedStableFunc(rows, func(a, b trial) int { return cmp.Compare(a.distance, b.distance) })
	if len(trials) < bands {
		return nil, fmt.Errorf("%d images are too few for %d bands", len(trials), bands)
	}
	var c calibration
	for part := range slices.Chunk(trials, (len(trials)+bands-1)/bands) {
		var s score
		for _, t := range part {
			s.add(t.right)
		}
		c = append(c, band{part[len(part)-1].distance, float64(s.right) / float64(s.of)})
	}
	return c, nil
}

func (c calibration) answer(m mnist.Match) (answer, error) {
	i, _ := slices.BinarySearchFunc(c, m.Distance, func(b band, d int32) int { return cmp.Compare(b.upTo, d) })
	return answer{m.Digit, c[min(i, len(c)-1)].accuracy}, nil
}
