package mnist

import (
	"context"
	"math"
)

// blockLen is how many exemplars are compared with a whole batch before the
// search moves on: few enough to stay in the processor's cache meanwhile.
const blockLen = 64

// A Model classifies an image as the digit of its nearest exemplar. The search
// is exact and in integers, so an answer depends on neither the batch nor the
// machine. A Model is safe for concurrent use.
//
// A Model gains from batching as a large neural network does: it reads all its
// data from memory once a call, however many images the call brings.
type Model struct {
	exemplars Set
	norms     []int32 // the squared length of each exemplar
	kernel    kernel
}

// A Match describes the exemplar nearest to an image. Of several that are
// equally near, it is the first.
type Match struct {
	Digit    uint8 `json:"digit"`
	Distance int32 `json:"distance"` // squared Euclidean
}

// NewModel returns a model that searches exemplars, which must not be empty or
// change afterwards.
func NewModel(exemplars Set) *Model {
	norms := make([]int32, len(exemplars.Images))
	for i := range norms {
		norms[i] = dot(&exemplars.Images[i], &exemplars.Images[i])
	}
	return &Model{exemplars: exemplars, norms: norms, kernel: fastestKernel()}
}

// Classify returns the match of each image. It fails only if ctx ends.
func (m *Model) Classify(ctx context.Context, images []Image) ([]Match, error) {
	matches := make([]Match, len(images))
	norms := make([]int32, len(images))
	for i := range images {
		matches[i].Distance = math.MaxInt32
		norms[i] = dot(&images[i], &images[i])
	}

	groups := m.kernel.groups(images)
	dots := make([]int32, blockLen*lanes)
	for start := 0; start < len(m.norms); start += blockLen {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		end := min(start+blockLen, len(m.norms))
		for _, g := range groups {
			g.multiply(m.exemplars.Images[start:end], dots)
			for lane := range g.size {
				best, norm := &matches[g.first+lane], norms[g.first+lane]
				for e, exemplarNorm := range m.norms[start:end] {
					// |a−b|² = |a|² + |b|² − 2a·b, and 2 × 784 × 255² fits an int32.
					if d := norm + exemplarNorm - 2*dots[e*g.stride+lane]; d < best.Distance {
						*best = Match{Digit: m.exemplars.Digits[start+e], Distance: d}
					}
				}
			}
		}
	}
	return matches, nil
}
