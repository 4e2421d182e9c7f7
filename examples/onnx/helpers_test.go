package main

import (
	"errors"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/onnx/internal/install"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// patient has a target that no machine is too slow for.
var patient = queueOptions(maxBatch, 100, time.Hour)

// installed returns the fetched files. Without them the test skips, or fails where
// they are required.
func installed(t *testing.T) install.Files {
	t.Helper()
	files, err := locate(install.Files{})
	if err != nil && os.Getenv("BATCHING_REQUIRE_TOOLS") != "1" {
		t.Skip(err)
	}
	require.NoError(t, err)
	return files
}

func realDevices(t *testing.T, n int) devices {
	t.Helper()
	d, err := openDevices(installed(t), n)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, d.close()) })
	return d
}

func startDetector(t *testing.T, d devices, opts batching.QueueOptions) *detector {
	t.Helper()
	det, err := newDetector(t.Context(), d, opts)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, det.close()) })
	return det
}

func sample(t *testing.T) []silero.Frame {
	t.Helper()
	frames, err := sampleFrames()
	require.NoError(t, err)
	return frames
}

// alone returns the answers for a stream that has a session to itself, and no batcher.
func alone(t *testing.T, s session, frames []silero.Frame) []float32 {
	t.Helper()
	var in silero.Input
	var speech []float32
	for _, in.Frame = range frames {
		out, err := s.Run([]*silero.Input{&in})
		require.NoError(t, err)
		in.State = out[0].State
		speech = append(speech, out[0].Speech)
	}
	return speech
}

// A stub is a session for tests that need no runtime. It answers a frame with its
// first sample.
type stub struct {
	mu     sync.Mutex
	seen   []silero.Input
	before func() error // each batch, if not nil
}

func (s *stub) Run(in []*silero.Input) ([]silero.Output, error) {
	s.mu.Lock()
	before := s.before
	out := make([]silero.Output, len(in))
	for i, in := range in {
		s.seen = append(s.seen, *in)
		out[i].Speech = in.Frame[0]
		out[i].State.Skip(&in.Frame)
	}
	s.mu.Unlock()
	if before != nil {
		return out, before()
	}
	return out, nil
}

func (*stub) Close() error { return nil }

func (s *stub) set(before func() error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.before = before
}

func (s *stub) inputs() []silero.Input {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.seen
}

// hold makes batches wait for release. The channel is closed once one waits.
func (s *stub) hold() (running <-chan struct{}, release func()) {
	started, released := make(chan struct{}), make(chan struct{})
	start := sync.OnceFunc(func() { close(started) })
	s.set(func() error {
		start()
		<-released
		return nil
	})
	return started, sync.OnceFunc(func() { close(released) })
}

var errBroken = errors.New("the device is broken")

// level returns a frame whose samples are all v.
func level(v float32) *silero.Frame {
	var f silero.Frame
	for i := range f {
		f[i] = v
	}
	return &f
}
