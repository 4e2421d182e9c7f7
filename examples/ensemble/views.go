package main

import (
	"math"

	"github.com/batching/batching/examples/internal/mnist"
)

// A view is the way in which one model sees images.
type view struct {
	name  string
	apply func(*mnist.Image) mnist.Image
}

var views = [2]view{{"upright", upright}, {"blurred", blurred}}

func (v view) applyToAll(s mnist.Set) mnist.Set {
	images := make([]mnist.Image, len(s.Images))
	for i := range images {
		images[i] = v.apply(&s.Images[i])
	}
	return mnist.Set{Images: images, Digits: s.Digits}
}

// pixel is black outside the image.
func pixel(img *mnist.Image, x, y int) float64 {
	if x < 0 || x >= mnist.Side || y < 0 || y >= mnist.Side {
		return 0
	}
	return float64(img[y*mnist.Side+x])
}

// blurred averages each pixel with its four neighbours.
func blurred(img *mnist.Image) (out mnist.Image) {
	for i := range out {
		x, y := i%mnist.Side, i/mnist.Side
		out[i] = uint8((pixel(img, x, y) + pixel(img, x-1, y) + pixel(img, x+1, y) + pixel(img, x, y-1) + pixel(img, x, y+1)) / 5)
	}
	return out
}

// upright slides the rows sideways until the ink has no slant. MNIST's digits have
// their centre of mass in the middle.
func upright(img *mnist.Image) (out mnist.Image) {
	const middle = mnist.Side / 2
	xy, yy := 0, 1
	for i, ink := range img {
		x, y := i%mnist.Side-middle, i/mnist.Side-middle
		xy, yy = xy+int(ink)*x*y, yy+int(ink)*y*y
	}
	for y := range mnist.Side {
		shift := float64(xy*(y-middle)) / float64(yy)
		whole := math.Floor(shift)
		for x := range mnist.Side {
			from, part := x+int(whole), shift-whole
			out[y*mnist.Side+x] = uint8((1-part)*pixel(img, from, y) + part*pixel(img, from+1, y))
		}
	}
	return out
}
