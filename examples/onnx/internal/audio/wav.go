package audio

import (
	"bytes"
	"encoding/binary"
	"errors"
	"io"
)

const (
	maxHeaderBytes = 1 << 20
	maxChannels    = 8

	// A program that writes to a pipe cannot know the length of its audio, and
	// claims 0 or at least this.
	unknownLength = 0x7fff0000

	tagPCM        = 1
	tagFloat      = 3
	tagExtensible = 0xfffe // the real tag follows at byte 24
)

// NewWAV reads the header of a WAV file, up to its first sample.
func NewWAV(r io.Reader) (*Reader, error) {
	header := &io.LimitedReader{R: r, N: maxHeaderBytes}
	enc, channels, length, err := readHeader(header)
	switch ended := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF); {
	case ended && header.N == maxHeaderBytes:
		return nil, formatError("there is no audio")
	case ended && header.N == 0:
		return nil, formatError("the WAV header is over %d bytes", maxHeaderBytes)
	case ended:
		return nil, formatError("the WAV header is cut short")
	case err != nil:
		return nil, err
	}
	if length > 0 && length < unknownLength {
		r = io.LimitReader(r, length) // tags may follow
	}
	return newReader(r, enc, channels), nil
}

func readHeader(r io.Reader) (enc encoding, channels int, length int64, err error) {
	var riff [12]byte
	if _, err := io.ReadFull(r, riff[:]); err != nil {
		return enc, 0, 0, err
	}
	switch kind := kindOf(riff[:]); {
	case kind != "" && kind != "WAV":
		return enc, 0, 0, formatError("this is %s, not WAV", kind)
	case kind == "" || string(riff[8:]) != "WAVE":
		return enc, 0, 0, formatError("there is no WAV header")
	}
	for {
		var chunk [8]byte
		if _, err := io.ReadFull(r, chunk[:]); err != nil {
			return enc, 0, 0, err
		}
		size := int64(binary.LittleEndian.Uint32(chunk[4:]))
		skip := size + size%2
		switch string(chunk[:4]) {
		case "data":
			if channels == 0 {
				return enc, 0, 0, formatError("the WAV header has no fmt chunk before its data")
			}
			return enc, channels, size, nil
		case "fmt ":
			format := make([]byte, min(size, 26))
			if _, err := io.ReadFull(r, format); err != nil {
				return enc, 0, 0, err
			}
			if enc, channels, err = parseFormat(format); err != nil {
				return enc, 0, 0, err
			}
			skip -= int64(len(format))
		}
		if _, err := io.CopyN(io.Discard, r, skip); err != nil {
			return enc, 0, 0, err
		}
	}
}

func parseFormat(b []byte) (enc encoding, channels int, err error) {
	if len(b) < 16 {
		return enc, 0, formatError("the WAV fmt chunk has %d bytes, want at least 16", len(b))
	}
	field := func(at int) int { return int(binary.LittleEndian.Uint16(b[at:])) }
	tag, channels, bits := field(0), field(2), field(14)
	if tag == tagExtensible && len(b) >= 26 {
		tag = field(24)
	}
	enc = encoding{float: tag == tagFloat, bytes: bits / 8}
	switch {
	case tag != tagPCM && tag != tagFloat:
		return enc, 0, formatError("the WAV is compressed (format %d), want PCM or floats", tag)
	case bits%8 != 0 || decoders[enc] == nil:
		return enc, 0, formatError("samples have %d bits, want PCM of 8, 16, 24 or 32, or floats of 32 or 64", bits)
	case channels < 1 || channels > maxChannels:
		return enc, 0, formatError("there are %d channels, want 1 to %d", channels, maxChannels)
	}
	return enc, channels, checkRate(int(binary.LittleEndian.Uint32(b[4:])))
}

// kindOf names the kind of file that starts so, or returns "".
func kindOf(start []byte) string {
	for magic, kind := range map[string]string{
		"RIFF": "WAV", "RF64": "RF64", "FORM": "AIFF", "fLaC": "FLAC", "OggS": "Ogg",
		"ID3\x03": "MP3", "ID3\x04": "MP3", "\x1a\x45\xdf\xa3": "WebM",
	} {
		if bytes.HasPrefix(start, []byte(magic)) {
			return kind
		}
	}
	return ""
}
