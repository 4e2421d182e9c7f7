package mnist

import (
	"math/rand/v2"
	"slices"
)

// Coordinates are fixed-point numbers, so that every machine computes the same
// pixels.
const (
	fractionBits = 8
	unit         = 1 << fractionBits
)

// Augment returns s followed by the given number of copies of it, in which
// each image is slightly stretched, slanted and moved at random. A model built
// on the result is larger and more accurate. The result depends only on the
// arguments.
func Augment(s Set, copies int) Set {
	images := make([]Image, len(s.Images)*(1+copies))
	rng := rand.New(rand.NewPCG(1, 2))
	for i := copy(images, s.Images); i < len(images); i++ {
		distort(&images[i], &s.Images[i%len(s.Images)], rng)
	}
	return Set{Images: images, Digits: slices.Repeat(s.Digits, 1+copies)}
}

// distort draws src on dst through a random affine map about the centre.
func distort(dst, src *Image, rng *rand.Rand) {
	const centre = Side / 2
	upTo := func(limit int) int { return rng.IntN(2*limit+1) - limit }
	scaleX, scaleY := unit+upTo(unit/10), unit+upTo(unit/10)
	slantX, slantY := upTo(unit/5), upTo(unit/10)
	originX, originY := centre*unit+upTo(unit), centre*unit+upTo(unit)

	for row := range Side {
		for col := range Side {
			x, y := col-centre, row-centre
			dst[row*Side+col] = src.interpolate(originX+scaleX*x+slantX*y, originY+slantY*x+scaleY*y)
		}
	}
}

// interpolate blends the four pixels around a fixed-point position, or returns
// black if they are not all inside img.
func (img *Image) interpolate(x, y int) uint8 {
	col, row := x>>fractionBits, y>>fractionBits
	if col < 0 || col >= Side-1 || row < 0 || row >= Side-1 {
		return 0
	}
	i, right, down := row*Side+col, x&(unit-1), y&(unit-1)
	upper := int(img[i])*(unit-right) + int(img[i+1])*right
	lower := int(img[i+Side])*(unit-right) + int(img[i+Side+1])*right
	return uint8((upper*(unit-down) + lower*down) >> (2 * fractionBits))
}
