// Package mnist gives the examples a real model to serve: handwritten digits,
// and an exact nearest-neighbour classifier for them.
//
// The embedded digits are the test set of the MNIST database, by Yann LeCun,
// Corinna Cortes and Christopher J. C. Burges, licensed under CC BY-SA 3.0.
// See data/README.md.
package mnist

import (
	"bytes"
	"compress/gzip"
	_ "embed"
	"io"
)

var (
	//go:embed data/t10k-images-idx3-ubyte.gz
	imageFile []byte
	//go:embed data/t10k-labels-idx1-ubyte.gz
	labelFile []byte
)

// The lengths of the headers of the IDX files, in bytes.
const (
	imageHeader = 16
	labelHeader = 8
)

// A Set holds labelled images: Images[i] shows Digits[i].
type Set struct {
	Images []Image
	Digits []uint8
}

// Load unpacks the embedded digits and divides them into 9,000 exemplars to
// build models from and 1,000 other images to query them with.
func Load() (exemplars, queries Set) {
	pixels := unpack(imageFile)[imageHeader:]
	for i, digit := range unpack(labelFile)[labelHeader:] {
		set := &exemplars
		if i%10 == 0 {
			set = &queries
		}
		set.Images = append(set.Images, Image(pixels[i*Pixels:]))
		set.Digits = append(set.Digits, digit)
	}
	return exemplars, queries
}

// unpack decompresses an embedded file. Only a broken build can make it panic.
func unpack(file []byte) []byte {
	r, err := gzip.NewReader(bytes.NewReader(file))
	if err != nil {
		panic(err)
	}
	data, err := io.ReadAll(r)
	if err != nil {
		panic(err)
	}
	return data
}
