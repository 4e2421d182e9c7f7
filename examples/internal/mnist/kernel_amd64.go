//go:build !purego

package mnist

import "golang.org/x/sys/cpu"

// step is how many pixels fill a vector register, once widened to 16 bits.
const step = 16

func fastestKernel() kernel {
	if cpu.X86.HasAVX2 {
		return kernel{narrow: narrowAVX2, wide: wideAVX2}
	}
	return portableKernel
}

func narrowAVX2(query *Image) multiplier {
	var widened [Pixels]int16
	for i, pixel := range query {
		widened[i] = int16(pixel)
	}
	return func(block []Image, dots []int32) { dot1(&widened, block, dots[:len(block)]) }
}

// wideAVX2 interleaves the queries in the order in which dot8 reads them.
func wideAVX2(queries []Image) multiplier {
	var interleaved [Pixels / step][lanes][step]int16
	for q := range queries {
		for i, pixel := range &queries[q] {
			interleaved[i/step][q][i%step] = int16(pixel)
		}
	}
	return func(block []Image, dots []int32) { dot8(&interleaved, block, dots[:len(block)*lanes]) }
}

//go:noescape
func dot1(query *[Pixels]int16, block []Image, dots []int32)

//go:noescape
func dot8(queries *[Pixels / step][lanes][step]int16, block []Image, dots []int32)
