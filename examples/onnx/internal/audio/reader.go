// Package audio reads a WAV file or raw PCM as the model's frames, as they arrive
// and in constant memory.
package audio

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/batching/batching/examples/onnx/internal/silero"
)

// ErrFormat is wrapped by every error that is the fault of the audio itself.
var ErrFormat = errors.New("unsupported audio")

func formatError(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrFormat, fmt.Sprintf(format, args...))
}

// loudest is the largest sample accepted. Filters overshoot 1 a little; far more
// means floats that were never scaled.
const loudest = 8

// An encoding is how one sample of one channel is stored.
type encoding struct {
	float bool
	bytes int
}

var pcm16 = encoding{bytes: 2}

var decoders = map[encoding]func([]byte) float32{
	{bytes: 1}: func(b []byte) float32 { return (float32(b[0]) - 128) / (1 << 7) },
	{bytes: 2}: func(b []byte) float32 { return float32(int16(binary.LittleEndian.Uint16(b))) / (1 << 15) },
	{bytes: 3}: func(b []byte) float32 {
		return float32(int32(b[0])<<8|int32(b[1])<<16|int32(b[2])<<24) / (1 << 31)
	},
	{bytes: 4}:              func(b []byte) float32 { return float32(int32(binary.LittleEndian.Uint32(b))) / (1 << 31) },
	{float: true, bytes: 4}: func(b []byte) float32 { return math.Float32frombits(binary.LittleEndian.Uint32(b)) },
	{float: true, bytes: 8}: func(b []byte) float32 { return float32(math.Float64frombits(binary.LittleEndian.Uint64(b))) },
}

// A Reader cuts audio into frames, and mixes its channels into one.
type Reader struct {
	in       *bufio.Reader // holds a frame
	decode   func([]byte) float32
	width    int // of a sample, in bytes
	channels int
}

func newReader(r io.Reader, enc encoding, channels int) *Reader {
	return &Reader{
		in:       bufio.NewReaderSize(r, silero.FrameSamples*enc.bytes*channels),
		decode:   decoders[enc],
		width:    enc.bytes,
		channels: channels,
	}
}

// NewRaw reads mono, 16-bit, little-endian PCM of the given rate. It waits for the
// first four bytes, to refuse a file that is something else.
func NewRaw(r io.Reader, rate int) (*Reader, error) {
	if err := checkRate(rate); err != nil {
		return nil, err
	}
	raw := newReader(r, pcm16, 1)
	start, err := raw.in.Peek(4)
	switch kind := kindOf(start); {
	case errors.Is(err, io.EOF):
		return nil, formatError("there is no audio")
	case err != nil:
		return nil, err
	case kind != "":
		return nil, formatError("this is %s, not raw PCM", kind)
	}
	return raw, nil
}

func checkRate(rate int) error {
	if rate != silero.SampleRate {
		return formatError("the sample rate is %d Hz, want %d", rate, silero.SampleRate)
	}
	return nil
}

// Read waits for the next frame, and returns io.EOF after the last. That one is
// filled up with silence.
func (r *Reader) Read(f *silero.Frame) error {
	stride := r.width * r.channels
	// Unlike io.ReadFull, Peek tells the end of the audio from a broken connection.
	data, err := r.in.Peek(len(f) * stride)
	if err != nil && (!errors.Is(err, io.EOF) || len(data) < stride) {
		return err
	}
	samples := len(data) / stride
	for i := range samples {
		var sum float32
		for at := i * stride; at < (i+1)*stride; at += r.width {
			sum += r.decode(data[at:])
		}
		f[i] = sum / float32(r.channels)
		// One NaN would stay in the stream's state for ever.
		if inRange := f[i] >= -loudest && f[i] <= loudest; !inRange {
			return formatError("a sample is %v, want floats from -1 to 1", f[i])
		}
	}
	clear(f[samples:])
	_, err = r.in.Discard(len(data))
	return err
}
