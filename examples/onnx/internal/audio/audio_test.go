package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/examples/onnx/internal/silero"
)

func encode(values ...any) []byte {
	var data []byte
	for _, v := range values {
		data, _ = binary.Append(data, binary.LittleEndian, v)
	}
	return data
}

func chunk(id string, body []byte) []byte {
	return slices.Concat([]byte(id), encode(uint32(len(body))), body, make([]byte, len(body)%2))
}

func format(tag, channels uint16, rate uint32, bits uint16, extension ...any) []byte {
	align := channels * bits / 8
	return chunk("fmt ", append(encode(tag, channels, rate, rate*uint32(align), align, bits), encode(extension...)...))
}

func wav(chunks ...[]byte) []byte {
	return chunk("RIFF", append([]byte("WAVE"), slices.Concat(chunks...)...))
}

// data holds a frame and one more sample, all alike.
func data(sample ...any) []byte {
	return chunk("data", bytes.Repeat(encode(sample...), silero.FrameSamples+1))
}

func readAll(in io.Reader) ([]silero.Frame, error) {
	r, err := NewWAV(in)
	var frames []silero.Frame
	for f := (silero.Frame{}); err == nil; {
		if err = r.Read(&f); err == nil {
			frames = append(frames, f)
		}
	}
	if errors.Is(err, io.EOF) {
		return frames, nil
	}
	return frames, err
}

var mono16 = format(tagPCM, 1, 16000, 16)

func TestWAVsAreReadAsTheyAreSaved(t *testing.T) {
	half := data(int16(-1 << 14))
	piped := func(length uint32) []byte { return wav(mono16, slices.Concat(half[:4], encode(length), half[8:])) }
	want := make([]silero.Frame, 2)
	for i := range want[0] {
		want[0][i] = -0.5
	}
	want[1][0] = -0.5

	for name, file := range map[string][]byte{
		"8 bits":         wav(format(tagPCM, 1, 16000, 8), data(uint8(64))),
		"16 bits":        wav(mono16, half),
		"24 bits":        wav(format(tagPCM, 1, 16000, 24), data([3]byte{0, 0, 0xc0})),
		"32 bits":        wav(format(tagPCM, 1, 16000, 32), data(int32(-1<<30))),
		"floats":         wav(format(tagFloat, 1, 16000, 32, uint16(0)), chunk("fact", encode(uint32(513))), data(float32(-0.5))),
		"doubles":        wav(format(tagFloat, 1, 16000, 64), data(-0.5)),
		"extensible":     wav(format(tagExtensible, 1, 16000, 32, [8]byte{22}, [16]byte{tagFloat}), data(float32(-0.5))),
		"stereo":         wav(format(tagPCM, 2, 16000, 16), data(int16(0), int16(-1<<15))),
		"tags":           wav(chunk("JUNK", []byte("odd")), mono16, chunk("LIST", []byte("INFO")), half, chunk("id3 ", []byte("title"))),
		"no length":      piped(0),
		"largest length": piped(math.MaxUint32),
	} {
		got, err := readAll(iotest.OneByteReader(bytes.NewReader(file)))
		require.NoError(t, err, name)
		assert.Equal(t, want, got, name)
	}
}

func TestRefusalsNameTheCause(t *testing.T) {
	floats := format(tagFloat, 1, 16000, 32)
	for cause, file := range map[string][]byte{
		"there is no audio":      nil,
		"there is no WAV header": make([]byte, 100),
		"this is FLAC":           []byte("fLaC and so on"),
		"this is MP3":            []byte("ID3\x04 and so on"),
		"cut short":              wav(mono16)[:30],
		"no fmt chunk":           wav(data(int16(0))),
		"fmt chunk has 2 bytes":  wav(chunk("fmt ", []byte{1, 0})),
		"header is over":         wav(chunk("JUNK", make([]byte, maxHeaderBytes))),
		"48000 Hz":               wav(format(tagPCM, 1, 48000, 16)),
		"compressed (format 7)":  wav(format(7, 1, 16000, 8)),
		"12 bits":                wav(format(tagPCM, 1, 16000, 12)),
		"0 channels":             wav(format(tagPCM, 0, 16000, 16)),
		"9 channels":             wav(format(tagPCM, 9, 16000, 16)),
		"a sample is NaN":        wav(floats, data(float32(math.NaN()))),
		"a sample is 20000":      wav(floats, data(float32(20000))),
	} {
		_, err := readAll(bytes.NewReader(file))
		assert.ErrorIs(t, err, ErrFormat, cause)
		assert.ErrorContains(t, err, cause)
	}
}

func TestABrokenConnectionIsNotTheEnd(t *testing.T) {
	start := bytes.NewReader(wav(mono16, data(int16(0)))[:100])
	frames, err := readAll(io.MultiReader(start, iotest.ErrReader(io.ErrUnexpectedEOF)))
	assert.ErrorIs(t, err, io.ErrUnexpectedEOF)
	assert.Empty(t, frames)
}

func FuzzWAVGivesSamplesOrACause(f *testing.F) {
	f.Add(wav(mono16, chunk("data", encode(int16(1)))))
	f.Add(wav(format(tagExtensible, 2, 16000, 32, [8]byte{22}, [16]byte{tagFloat}), chunk("data", encode(0.5))))
	f.Fuzz(func(t *testing.T, file []byte) {
		if _, err := readAll(bytes.NewReader(file)); err != nil {
			require.ErrorIs(t, err, ErrFormat)
		}
	})
}
