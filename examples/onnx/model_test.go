package main

import (
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

// Batched and single runs use different kernels, which round differently.
const tolerance = 1e-4

// variant returns the sample from another frame on, and at another volume.
func variant(frames []silero.Frame, n int) []silero.Frame {
	at := 7 * n % len(frames)
	frames = slices.Concat(frames[at:], frames[:at])
	for i := range frames {
		for j := range frames[i] {
			frames[i][j] /= float32(1 + n%5)
		}
	}
	return frames
}

func TestBatchedAndSingleOutputsAgree(t *testing.T) {
	const streams = 24
	sessions, frames := realDevices(t, 2), sample(t)
	var audio [streams][]silero.Frame
	var want, got [streams][]float32
	for i := range streams {
		// Streams end at different times, so that batches have many sizes.
		audio[i] = variant(frames, i)[:len(frames)-i]
		want[i] = alone(t, sessions["cpu0"], audio[i])
	}

	for name, opts := range map[string]batching.QueueOptions{
		"with a target":  patient,
		"with a timeout": {MaxBatchSize: 10, BatchTimeout: 5 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			d := startDetector(t, sessions, opts)
			var wg sync.WaitGroup
			for i := range streams {
				got[i] = nil
				wg.Go(func() {
					s := stream{detector: d}
					for _, *s.frame() = range audio[i] {
						speech, err := s.hear()
						assert.NoError(t, err)
						got[i] = append(got[i], speech)
					}
				})
			}
			wg.Wait()
			for i := range streams {
				assert.InDeltaSlice(t, want[i], got[i], tolerance, "stream %d", i)
			}
			if opts.BatchTimeout > 0 {
				assert.Positive(t, d.batcher.Stats().Batches.Full)
			}
		})
	}
}

func TestEveryBatchSizeAgrees(t *testing.T) {
	s, frames := realDevices(t, 1)["cpu0"], sample(t)
	var in []*silero.Input
	var want []float32
	var state silero.State
	for _, f := range frames[:maxBatch] {
		next := &silero.Input{Frame: f, State: state}
		out, err := s.Run([]*silero.Input{next})
		require.NoError(t, err)
		in, want, state = append(in, next), append(want, out[0].Speech), out[0].State
	}
	for n := maxBatch; n > 0; n-- {
		out, err := s.Run(in[maxBatch-n:])
		require.NoError(t, err)
		for i := range out {
			require.InDelta(t, want[maxBatch-n+i], out[i].Speech, tolerance, "item %d of %d", i, n)
		}
	}
	_, err := s.Run(append(in, in[0]))
	assert.ErrorContains(t, err, "65 frames, want 1 to 64")
}

// Without this, the tests of agreement could pass with all state lost.
func TestStateChangesTheAnswers(t *testing.T) {
	s, frames := realDevices(t, 1)["cpu0"], sample(t)
	var most float32
	var in silero.Input
	for i, want := range alone(t, s, frames) {
		in.Frame = frames[i]
		out, err := s.Run([]*silero.Input{&in})
		require.NoError(t, err)
		in.State.Skip(&in.Frame) // keeps the context, and forgets the rest
		most = max(most, want-out[0].Speech)
	}
	assert.Greater(t, most, float32(0.3))
}

// assertSentenceFound checks answers for the sample, whose sentence lasts from 500
// to 2,280 ms. The model dips at a hiss within it.
func assertSentenceFound(t *testing.T, speechByMs map[int64]float32) {
	t.Helper()
	var spoken, found float64
	for ms, speech := range speechByMs {
		switch {
		case ms < 450 || ms > 2600:
			assert.Less(t, speech, float32(0.2), "at %d ms", ms)
		case ms > 550 && ms < 2250:
			if spoken++; speech > 0.5 {
				found++
			}
		}
	}
	assert.Greater(t, found, 0.85*spoken)
}

func TestSpeechIsToldFromSilence(t *testing.T) {
	url, _ := startServer(t, startDetector(t, realDevices(t, 1), patient), 1)
	answers := make(map[int64]float32)
	for _, l := range post(t, url, sampleWAV).lines(t) {
		require.NotNil(t, l.Speech)
		answers[l.Start] = *l.Speech
	}
	assert.Len(t, answers, len(sample(t)))
	assertSentenceFound(t, answers)
}

func TestSpeechIsStillFoundWithSkippedFrames(t *testing.T) {
	s := stream{detector: startDetector(t, realDevices(t, 1), patient)}
	answers := make(map[int64]float32)
	for i, f := range sample(t) {
		if *s.frame() = f; i%10 == 9 {
			s.skip()
			continue
		}
		speech, err := s.hear()
		require.NoError(t, err)
		answers[int64(i)*silero.FrameTime.Milliseconds()] = speech
	}
	assertSentenceFound(t, answers)
}

func TestAFileThatIsNoModelIsNamed(t *testing.T) {
	files := installed(t)
	files.Model = filepath.Join(t.TempDir(), "junk.onnx")
	require.NoError(t, os.WriteFile(files.Model, []byte("junk"), 0o600))
	_, err := openDevices(files, 1)
	assert.ErrorContains(t, err, "junk.onnx as a model")
}
