package mnist

var portableKernel = kernel{narrow: narrowPortable, wide: widePortable}

func narrowPortable(query *Image) multiplier {
	return func(block []Image, dots []int32) {
		for e := range block {
			dots[e] = dot(query, &block[e])
		}
	}
}

// widePortable puts two queries in each 64-bit word, so that one multiplication
// serves both. A dot product is below 2³², so the halves never mix.
func widePortable(queries []Image) multiplier {
	var packed [Pixels][lanes / 2]uint64
	for q := range queries {
		for i, pixel := range &queries[q] {
			packed[i][q/2] |= uint64(pixel) << (q % 2 * 32)
		}
	}
	return func(block []Image, dots []int32) {
		for e := range block {
			for i, pair := range dotPairs(&packed, &block[e]) {
				dots[e*lanes+2*i], dots[e*lanes+2*i+1] = int32(pair), int32(pair>>32)
			}
		}
	}
}

func dotPairs(packed *[Pixels][lanes / 2]uint64, exemplar *Image) [lanes / 2]uint64 {
	var s0, s1, s2, s3 uint64
	for i, pixel := range exemplar {
		x, pairs := uint64(pixel), &packed[i]
		s0 += x * pairs[0]
		s1 += x * pairs[1]
		s2 += x * pairs[2]
		s3 += x * pairs[3]
	}
	return [...]uint64{s0, s1, s2, s3}
}

func dot(a, b *Image) int32 {
	var sum int32
	for i := 0; i <= Pixels-4; i += 4 {
		sum += int32(a[i])*int32(b[i]) + int32(a[i+1])*int32(b[i+1]) +
			int32(a[i+2])*int32(b[i+2]) + int32(a[i+3])*int32(b[i+3])
	}
	return sum
}
