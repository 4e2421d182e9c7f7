package main

import (
	"bytes"
	"context"
	_ "embed"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/batching/batching/examples/onnx/internal/audio"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

//go:embed testdata/speech.wav
var sampleWAV []byte

// sampleFrames returns three seconds of audio: silence, a sentence and silence.
func sampleFrames() ([]silero.Frame, error) {
	source, err := audio.NewWAV(bytes.NewReader(sampleWAV))
	var frames []silero.Frame
	for err == nil {
		var f silero.Frame
		if err = source.Read(&f); err == nil {
			frames = append(frames, f)
		}
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	return frames, nil
}

// A speaker is the client's end of a stream.
type speaker interface {
	// say sends a frame, and waits to hear whether it was answered or skipped.
	say(*silero.Frame) (answered bool, err error)
	hangUp()
}

// A localSpeaker uses a stream as the server's handler does.
type localSpeaker struct{ stream }

func (s *localSpeaker) say(f *silero.Frame) (bool, error) {
	*s.frame() = *f
	_, err := s.hear()
	if refused(err) {
		s.skip()
		return false, nil
	}
	return err == nil, err
}

func (*localSpeaker) hangUp() {}

// An httpSpeaker sends raw PCM to a server.
type httpSpeaker struct {
	audio    *io.PipeWriter
	response io.ReadCloser
	lines    *json.Decoder
	pcm      []byte
}

// dial opens a stream. The server answers a request once audio has begun, so dial
// sends one frame of silence.
func dial(ctx context.Context, url string) (*httpSpeaker, error) {
	rest, sink := io.Pipe()
	silence := make([]byte, 2*silero.FrameSamples)
	body := struct {
		io.Reader
		io.Closer
	}{io.MultiReader(bytes.NewReader(silence), rest), rest}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url+"?rate=16000", body)
	if err != nil {
		return nil, err
	}
	// The client does not give up on a request while it waits for the body.
	defer context.AfterFunc(ctx, func() { sink.Close() })()
	resp, err := http.DefaultClient.Do(req) //nolint:bodyclose // by hangUp
	if err != nil {
		return nil, err
	}
	s := &httpSpeaker{audio: sink, response: resp.Body, lines: json.NewDecoder(resp.Body)}
	if resp.StatusCode != http.StatusOK {
		err = fmt.Errorf("the server answered %s", resp.Status)
	} else {
		_, err = s.listen()
	}
	if err != nil {
		s.hangUp()
		return nil, err
	}
	return s, nil
}

func (s *httpSpeaker) say(f *silero.Frame) (bool, error) {
	s.pcm = s.pcm[:0]
	for _, sample := range f {
		s.pcm = binary.LittleEndian.AppendUint16(s.pcm, uint16(int16(sample*(1<<15))))
	}
	if _, err := s.audio.Write(s.pcm); err != nil {
		return false, err
	}
	answer, err := s.listen()
	return answer.Speech != nil, err
}

func (s *httpSpeaker) listen() (line, error) {
	var answer line
	if err := s.lines.Decode(&answer); err != nil {
		return line{}, err
	}
	if answer.Error != "" {
		return line{}, errors.New(answer.Error)
	}
	return answer, nil
}

func (s *httpSpeaker) hangUp() {
	s.audio.Close()
	_, _ = io.Copy(io.Discard, s.response) // until the server has let the stream go
	s.response.Close()
}
