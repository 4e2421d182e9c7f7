package sim

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNodeSetTakesTheLowestFromANumberOn(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for _, n := range []int{1, 63, 64, 65, 4095, 4096, 4097, 262_143, 262_144, 262_145} {
		set, want := newNodeSet(n), []int{0, n - 1}
		for range 200 {
			want = append(want, r.IntN(n))
		}
		for _, i := range want {
			set.add(i)
		}
		slices.Sort(want)
		for want = slices.Compact(want); len(want) > 0; {
			from := r.IntN(want[len(want)-1] + 1)
			at, _ := slices.BinarySearch(want, from)
			require.Equal(t, want[at], set.take(from), "of %d, from %d", n, from)
			want = slices.Delete(want, at, at+1)
		}
		require.Equal(t, newNodeSet(n), set)
	}
}
