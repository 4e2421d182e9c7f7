package diamond

import (
	"runtime"
	"time"

	"github.com/destel/rill"
)

// Rill sends the items through Batch, from a channel with room for a chunk, and
// the chunks through four ordered stages. The two branches are stages in a row,
// which spares it a fork and a join.
func Rill(chunk int) (Runner, error) {
	type sides struct{ top, left, right []uint64 }
	n := runtime.GOMAXPROCS(0)
	return Runner{Stream: func(in, out []uint64) error {
		items := make(chan rill.Try[uint64], chunk)
		go func() {
			defer close(items)
			for _, x := range in {
				items <- rill.Try[uint64]{Value: x}
			}
		}()
		a := rill.OrderedMap(rill.Batch(items, chunk, time.Millisecond), n,
			func(in []uint64) (sides, error) { return sides{top: tops(in)}, nil })
		b := rill.OrderedMap(a, n, func(s sides) (sides, error) { return sides{top: s.top, left: lefts(s.top)}, nil })
		c := rill.OrderedMap(b, n, func(s sides) (sides, error) { return sides{left: s.left, right: rights(s.top)}, nil })
		d := rill.OrderedMap(c, n, func(s sides) ([]uint64, error) { return bottoms(s.left, s.right), nil })
		return rill.ForEach(d, 1, func(results []uint64) error {
			out = out[copy(out, results):]
			return nil
		})
	}}, nil
}
