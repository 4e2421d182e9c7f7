package diamond

import (
	"context"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
)

// Errgroup is plain Go: a goroutine for each stage, and channels of chunks between
// them that hold as many as a pipeline has in flight. It can be cancelled, but has
// no batchers and no errors by row.
func Errgroup(chunk int) (Runner, error) {
	many := func(in []uint64) ([]uint64, error) {
		g, ctx := errgroup.WithContext(context.Background())
		link := func() chan []uint64 { return make(chan []uint64, 2*runtime.GOMAXPROCS(0)) }
		send := func(c chan<- []uint64, vals []uint64) {
			select {
			case c <- vals:
			case <-ctx.Done():
			}
		}
		toLeft, toRight, fromLeft, fromRight := link(), link(), link(), link()
		g.Go(func() error {
			defer close(toLeft)
			defer close(toRight)
			for part := range slices.Chunk(in, chunk) {
				t := tops(part)
				send(toLeft, t)
				send(toRight, t)
			}
			return ctx.Err()
		})
		side := func(f func([]uint64) []uint64, from <-chan []uint64, to chan<- []uint64) {
			g.Go(func() error {
				defer close(to)
				for t := range from {
					send(to, f(t))
				}
				return ctx.Err()
			})
		}
		side(lefts, toLeft, fromLeft)
		side(rights, toRight, fromRight)
		out := make([]uint64, 0, len(in))
		for l := range fromLeft {
			out = append(out, bottoms(l, <-fromRight)...)
		}
		return out, g.Wait()
	}
	return Runner{Many: many, One: oneOf(many)}, nil
}
