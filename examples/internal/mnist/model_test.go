package mnist

import (
	"bytes"
	"context"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var kernels = map[string]kernel{"fastest": fastestKernel(), "portable": portableKernel}

// nearest is the definition that Classify must agree with.
func nearest(exemplars Set, img *Image) Match {
	best := Match{Distance: math.MaxInt32}
	for e := range exemplars.Images {
		var distance int32
		for i, pixel := range &exemplars.Images[e] {
			d := int32(pixel) - int32(img[i])
			distance += d * d
		}
		if distance < best.Distance {
			best = Match{Digit: exemplars.Digits[e], Distance: distance}
		}
	}
	return best
}

func TestEveryKernelIsExactAtEveryBatchSize(t *testing.T) {
	exemplars, queries := loadOnce()
	exemplars = exemplars.head(blockLen + 3) // ends in a partial block
	exemplars.Images, exemplars.Digits = slices.Clone(exemplars.Images), slices.Clone(exemplars.Digits)

	// The largest sums, and a tie between the first and last blocks.
	white := Image(bytes.Repeat([]byte{255}, Pixels))
	exemplars.Images[0], exemplars.Digits[0] = white, 1
	exemplars.Images[blockLen+2], exemplars.Digits[blockLen+2] = white, 2
	images := append([]Image{white, white, {}}, queries.Images[:2*lanes]...)

	want := make([]Match, len(images))
	for i := range images {
		want[i] = nearest(exemplars, &images[i])
	}
	for name, k := range kernels {
		model := NewModel(exemplars)
		model.kernel = k
		for n := range len(images) + 1 {
			got, err := model.Classify(t.Context(), images[:n])
			require.NoError(t, err)
			assert.Equal(t, want[:n], got, "%s kernel, batch of %d", name, n)
		}
	}
}

func TestAccuracy(t *testing.T) {
	exemplars, queries := loadOnce()
	const every = 5
	var images []Image
	for i := 0; i < len(queries.Images); i += every {
		images = append(images, queries.Images[i])
	}
	right := func(exemplars Set) (n int) {
		matches, err := NewModel(exemplars).Classify(t.Context(), images)
		require.NoError(t, err)
		for i, match := range matches {
			if match.Digit == queries.Digits[i*every] {
				n++
			}
		}
		return n
	}
	assert.GreaterOrEqual(t, right(exemplars), 186, "of 200")
	few := exemplars.head(200)
	assert.Greater(t, right(Augment(few, 7)), right(few), "augmenting helps")
}

func TestClassifyStopsWhenItsContextEnds(t *testing.T) {
	exemplars, queries := loadOnce()
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err := NewModel(exemplars.head(1)).Classify(ctx, queries.Images[:1])
	assert.ErrorIs(t, err, context.Canceled)
}

func BenchmarkClassify(b *testing.B) {
	exemplars, queries := loadOnce()
	for _, copies := range []int{0, 7} {
		model := NewModel(Augment(exemplars, copies))
		for _, n := range []int{1, 8, 32} {
			b.Run(fmt.Sprintf("exemplars=%d/batch=%d", len(model.norms), n), func(b *testing.B) {
				for b.Loop() {
					_, err := model.Classify(b.Context(), queries.Images[:n])
					require.NoError(b, err)
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/image")
			})
		}
	}
}
