package mnist

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"image"
	"image/draw"
	"image/png"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestDecodePNGKeepsEveryPixel(t *testing.T) {
	_, queries := loadOnce()
	want := queries.Images[0]

	rgba := image.NewRGBA(want.gray().Rect)
	draw.Draw(rgba, rgba.Rect, want.gray(), image.Point{}, draw.Src)
	var colour bytes.Buffer
	require.NoError(t, png.Encode(&colour, rgba))

	for name, data := range map[string][]byte{"grey": want.PNG(), "colour": colour.Bytes()} {
		got, err := DecodePNG(data)
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestDecodePNGRefusesBadImages(t *testing.T) {
	valid := new(Image).PNG()
	declaring := func(width, height uint32) []byte {
		data := bytes.Clone(valid)
		binary.BigEndian.PutUint32(data[16:], width)
		binary.BigEndian.PutUint32(data[20:], height)
		binary.BigEndian.PutUint32(data[29:], crc32.ChecksumIEEE(data[12:29]))
		return data
	}
	for _, tc := range []struct {
		name string
		data []byte
		want string
	}{
		{"empty", nil, "PNG header"},
		{"text", []byte("the digit seven"), "not a PNG"},
		{"truncated", valid[:len(valid)-20], "PNG pixels"},
		{"short", declaring(28, 27), "image is 28x27, want 28x28"},
		{"huge", declaring(15000, 15000), "image is 15000x15000"},
	} {
		_, err := DecodePNG(tc.data)
		assert.ErrorContains(t, err, tc.want, tc.name)
	}
}
