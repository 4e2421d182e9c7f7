package load

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/diamond"
)

// A DiamondCall puts the results for in into out, or into a slice of its own, and
// returns them.
type DiamondCall func(r diamond.Runner, in, out []uint64) ([]uint64, error)

// Streamed feeds the items one by one.
func Streamed(r diamond.Runner, in, out []uint64) ([]uint64, error) { return out, r.Stream(in, out) }

// AllAtOnce hands over all the items.
func AllAtOnce(r diamond.Runner, in, _ []uint64) ([]uint64, error) { return r.Many(in) }

// Requested makes a request of each item, and waits for it before the next.
func Requested(r diamond.Runner, in, out []uint64) (_ []uint64, err error) {
	for i := 0; i < len(in) && err == nil; i++ {
		out[i], err = r.One(in[i])
	}
	return out, err
}

// Diamond is one caller that runs the same items through a diamond again and again.
// Checking the results is not timed.
type Diamond struct {
	Call  DiamondCall
	Chunk int
	Items int // in a round; 0 means the budget's
}

// Turn returns the turn of a contestant.
func (w Diamond) Turn(newRunner diamond.Maker) contest.Turn {
	return func(b contest.Budget) (_ contest.Sample, err error) {
		r, err := newRunner(w.Chunk)
		if err != nil {
			return nil, err
		}
		if r.Close != nil {
			defer func() { err = errors.Join(err, r.Close()) }()
		}
		in := make([]uint64, cmp.Or(w.Items, b.Items))
		for i := range in {
			in[i] = rand.Uint64()
		}
		out := make([]uint64, len(in))

		var m meter
		allocs := mallocs()
		err = repeat(b.Time, func() error {
			clear(out)
			start := time.Now()
			results, err := w.Call(r, in, out)
			m.elapsed += time.Since(start)
			m.items += int64(len(in))
			if err != nil {
				return err
			}
			return checkDiamond(in, results)
		})
		m.allocs = mallocs() - allocs
		return m.sample(), err
	}
}

func checkDiamond(in, results []uint64) error {
	if len(results) != len(in) {
		return fmt.Errorf("got %d results for %d items", len(results), len(in))
	}
	for i, x := range in {
		if want := diamond.Want(x); results[i] != want {
			return fmt.Errorf("wrong result for item %d: got %#x, want %#x", i, results[i], want)
		}
	}
	return nil
}
