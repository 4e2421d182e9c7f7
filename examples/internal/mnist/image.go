package mnist

import (
	"bytes"
	"fmt"
	"image"
	"image/draw"
	"image/png"
	"sync"
)

// The dimensions of an [Image].
const (
	Side   = 28
	Pixels = Side * Side
)

// An Image is a digit in light ink on black, row by row from the top left.
type Image [Pixels]uint8

// DecodePNG converts a 28×28 PNG of any colour type to an Image. It refuses
// other dimensions before it allocates anything for the pixels.
func DecodePNG(data []byte) (Image, error) {
	config, err := png.DecodeConfig(bytes.NewReader(data))
	if err != nil {
		return Image{}, fmt.Errorf("reading PNG header: %w", err)
	}
	if config.Width != Side || config.Height != Side {
		return Image{}, fmt.Errorf("image is %dx%d, want %dx%d", config.Width, config.Height, Side, Side)
	}
	src, err := png.Decode(bytes.NewReader(data))
	if err != nil {
		return Image{}, fmt.Errorf("reading PNG pixels: %w", err)
	}
	var img Image
	draw.Draw(img.gray(), src.Bounds(), src, image.Point{}, draw.Src)
	return img, nil
}

// PNG encodes img as a greyscale PNG.
func (img *Image) PNG() []byte {
	var buf bytes.Buffer
	_ = encoder.Encode(&buf, img.gray()) // the size is valid and the writer cannot fail
	return buf.Bytes()
}

// encoder uses its compressors again, since making one costs more than an image.
var encoder = png.Encoder{BufferPool: new(encoderBuffers)}

type encoderBuffers struct{ pool sync.Pool }

func (e *encoderBuffers) Put(b *png.EncoderBuffer) { e.pool.Put(b) }

func (e *encoderBuffers) Get() *png.EncoderBuffer {
	b, _ := e.pool.Get().(*png.EncoderBuffer)
	return b
}

// gray returns a view that shares its pixels with img.
func (img *Image) gray() *image.Gray {
	return &image.Gray{Pix: img[:], Stride: Side, Rect: image.Rect(0, 0, Side, Side)}
}
