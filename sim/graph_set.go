package sim

import "math/bits"

// A nodeSet is a set of small numbers, as a tree of bitmaps. Level 0 has a bit for each
// number, and the levels above a bit for each word below that is not zero. Four levels
// hold 16 million numbers in 2 MB, where a heap would miss the cache on every take.
type nodeSet [][]uint64

// newNodeSet returns an empty set for the numbers below n.
func newNodeSet(n int) nodeSet {
	var s nodeSet
	for ; n > 0; n /= 64 {
		s = append(s, make([]uint64, n/64+1))
	}
	return s
}

func (s nodeSet) add(i int) {
	for _, level := range s {
		level[i/64] |= 1 << (i % 64)
		i /= 64
	}
}

// take removes and returns the lowest number from i on. There must be one.
func (s nodeSet) take(i int) int {
	level := 0
	for ; s[level][i/64]>>(i%64) == 0; level++ {
		i = i/64 + 1
	}
	i += bits.TrailingZeros64(s[level][i/64] >> (i % 64))
	for level--; level >= 0; level-- {
		i = i*64 + bits.TrailingZeros64(s[level][i])
	}
	s.remove(i)
	return i
}

func (s nodeSet) remove(i int) {
	for _, level := range s {
		if level[i/64] &^= 1 << (i % 64); level[i/64] != 0 {
			return
		}
		i /= 64
	}
}
