package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/examples/onnx/internal/silero"
)

// startServer returns the server's URL, and a function that starts its shutdown.
func startServer(t *testing.T, d *detector, maxStreams int) (url string, stop func()) {
	t.Helper()
	ln, err := net.Listen("tcp", anyLoopbackPort)
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, newServer(d, maxStreams).serve(ctx, ln)) })
	t.Cleanup(wg.Wait)
	return streamURL(ln), stop
}

func startStubServer(t *testing.T, maxStreams int) (model *stub, url string, stop func()) {
	t.Helper()
	model = new(stub)
	url, stop = startServer(t, startDetector(t, devices{"cpu0": model}, patient), maxStreams)
	return model, url, stop
}

// pcm returns a frame of raw audio for each level.
func pcm(levels ...float32) []byte {
	var data []byte
	for _, v := range levels {
		sample := binary.LittleEndian.AppendUint16(nil, uint16(int16(v*(1<<15))))
		data = append(data, bytes.Repeat(sample, silero.FrameSamples)...)
	}
	return data
}

type response struct {
	status int
	body   string
}

func post(t *testing.T, url string, body []byte) response {
	t.Helper()
	return postAs(t, url, "", body)
}

func postAs(t *testing.T, url, contentType string, body []byte) response {
	t.Helper()
	resp, err := http.Post(url, contentType, bytes.NewReader(body))
	require.NoError(t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	require.NoError(t, err)
	return response{resp.StatusCode, string(text)}
}

func (r response) lines(t *testing.T) []line {
	t.Helper()
	require.Equal(t, http.StatusOK, r.status, r.body)
	var lines []line
	for text := range strings.Lines(r.body) {
		var l line
		require.NoError(t, json.Unmarshal([]byte(text), &l))
		lines = append(lines, l)
	}
	return lines
}

func open(t *testing.T, url string) *httpSpeaker {
	t.Helper()
	s, err := dial(context.WithoutCancel(t.Context()), url)
	require.NoError(t, err)
	t.Cleanup(s.hangUp)
	return s
}

func TestEachFrameGetsALine(t *testing.T) {
	_, url, _ := startStubServer(t, 1)
	got := post(t, url+"?rate=16000", pcm(0, 0.25, 0.5)[:2100])
	assert.Equal(t, response{http.StatusOK, `{"ms":0,"speech":0}
{"ms":32,"speech":0.25}
{"ms":64,"speech":0.5}
`}, got)
}

func TestBadRequestsAreExplained(t *testing.T) {
	_, url, _ := startStubServer(t, 10)
	cd := slices.Clone(sampleWAV[:2000])
	binary.LittleEndian.PutUint32(cd[24:], 44100)
	for _, c := range []struct {
		query, contentType string
		body               []byte
		status             int
		cause              string
	}{
		{"", "", nil, 415, "there is no audio"},
		{"", "", cd, 415, "44100 Hz, want 16000"},
		{"", "", pcm(0), 415, "?rate=16000"},
		{"", "multipart/form-data; boundary=x", []byte("--x"), 415, "the body is a form"},
		{"?rate=8000", "", pcm(0), 415, "8000 Hz, want 16000"},
		{"?rate=16000", "", cd, 415, "this is WAV, not raw PCM"},
		{"?rate=16k", "", pcm(0), 400, `rate is "16k"`},
		{"?refused=wait", "", cd, 400, "want skip or retry"},
	} {
		got := postAs(t, url+c.query, c.contentType, c.body)
		assert.Equal(t, c.status, got.status, c.cause)
		assert.Contains(t, got.body, c.cause)
	}
}

func TestStreamsAreLimited(t *testing.T) {
	_, url, _ := startStubServer(t, 2)
	first := open(t, url)
	open(t, url)
	assert.Equal(t, response{429, "the server has its limit of 2 streams\n"}, post(t, url+"?rate=16000", pcm(0)))
	first.hangUp()
	assert.Len(t, post(t, url+"?rate=16000", pcm(0)).lines(t), 1)
}

func TestAFailedBatchEndsItsStreamOnly(t *testing.T) {
	model, url, _ := startStubServer(t, 2)
	unlucky, other := open(t, url), open(t, url)
	model.set(func() error { return errBroken })
	_, err := unlucky.say(level(0))
	assert.ErrorContains(t, err, errBroken.Error())

	model.set(nil)
	answered, err := other.say(level(0))
	assert.NoError(t, err)
	assert.True(t, answered)
}

func TestShutdownAnswersTheFrameUnderWay(t *testing.T) {
	model, url, stop := startStubServer(t, 2)
	busy, idle := open(t, url), open(t, url)
	running, release := model.hold()
	defer release()
	_, err := busy.audio.Write(pcm(0.5, 0.25))
	require.NoError(t, err)
	<-running

	stop()
	_, err = idle.listen()
	assert.EqualError(t, err, errShuttingDown.Error())

	release()
	answer, err := busy.listen()
	require.NoError(t, err)
	assert.InDelta(t, 0.5, *answer.Speech, 0)
	_, err = busy.listen()
	assert.EqualError(t, err, errShuttingDown.Error())
}
