package diamond

import (
	"errors"
	"slices"

	"github.com/batching/batching/pipeline"
)

// Pipeline is this library: three batchers on one pool, and a Join. All options
// but the sizes of chunks and batches are the defaults.
func Pipeline(chunk int) (Runner, error) {
	s, err := newStages(chunk)
	if err != nil {
		return Runner{}, err
	}
	in := pipeline.Input[uint64]()
	t := pipeline.Via(in, s.top)
	out := pipeline.Join(pipeline.Via(t, s.left), pipeline.Via(t, s.right),
		func(l, r uint64) (uint64, error) { return bottom(l, r), nil })
	g, err := pipeline.Build(in, out, pipeline.Options{ChunkSize: chunk})
	if err != nil {
		return Runner{}, errors.Join(err, s.close())
	}
	return Runner{
		Stream: func(in, out []uint64) error {
			i := 0
			for result, err := range g.Stream(s.ctx, slices.Values(in)) {
				if err != nil {
					return err
				}
				out[i] = result
				i++
			}
			return nil
		},
		Many:  func(in []uint64) ([]uint64, error) { return g.DoMany(s.ctx, in) },
		One:   func(in uint64) (uint64, error) { return g.Do(s.ctx, in) },
		Close: s.close,
	}, nil
}
