// Package diamond holds ways to run a graph of four trivial stages, in which
// the first feeds two others and the last joins them.
package diamond

// A Runner is one contestant's diamond. It has those of the functions that suit it.
type Runner struct {
	// Stream takes the items one by one, and puts their results in out, in order.
	Stream func(in, out []uint64) error
	// Many is given all the items at once.
	Many func(in []uint64) ([]uint64, error)
	// One answers a single request.
	One func(in uint64) (uint64, error)
	// Close may be nil.
	Close func() error
}

// A Maker sets up a Runner that works in chunks of the given size.
type Maker func(chunk int) (Runner, error)

func top(x uint64) uint64       { return x*3 + 1 }
func left(x uint64) uint64      { return x ^ x>>7 }
func right(x uint64) uint64     { return x * 5 }
func bottom(l, r uint64) uint64 { return l - r }

// Want returns the right result for an item.
func Want(x uint64) uint64 {
	t := top(x)
	return bottom(left(t), right(t))
}

// each is every contestant's stage: it returns a new slice.
func each(in []uint64, f func(uint64) uint64) []uint64 {
	out := make([]uint64, len(in))
	for i, x := range in {
		out[i] = f(x)
	}
	return out
}

func tops(in []uint64) []uint64   { return each(in, top) }
func lefts(in []uint64) []uint64  { return each(in, left) }
func rights(in []uint64) []uint64 { return each(in, right) }

func bottoms(l, r []uint64) []uint64 {
	out := make([]uint64, len(l))
	for i := range out {
		out[i] = bottom(l[i], r[i])
	}
	return out
}

// oneOf answers a request with a function of chunks.
func oneOf(many func([]uint64) ([]uint64, error)) func(uint64) (uint64, error) {
	return func(in uint64) (uint64, error) {
		out, err := many([]uint64{in})
		if err != nil {
			return 0, err
		}
		return out[0], nil
	}
}
