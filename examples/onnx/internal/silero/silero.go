// Package silero runs the Silero voice-activity model on ONNX Runtime. It knows
// nothing of batching: a [Session] takes a slice of inputs, whoever gathered them.
package silero

import "time"

const (
	// SampleRate is the number of samples in a second of audio.
	SampleRate = 16000
	// FrameSamples is the number of samples that get one answer.
	FrameSamples = 512
	// FrameTime is how long a frame lasts: 32 ms.
	FrameTime = FrameSamples * time.Second / SampleRate

	contextSamples = 64
	windowSamples  = contextSamples + FrameSamples
	lstmWidth      = 128
)

// A Frame is mono audio, with samples from -1 to 1.
type Frame [FrameSamples]float32

// A State is what the model remembers of one stream. Streams start with the zero
// value.
type State struct {
	lstm    [2][lstmWidth]float32   // hidden state and cell state
	context [contextSamples]float32 // the end of the frame before
}

// Skip moves s past a frame that the model has not heard. The LSTM keeps what it
// had, and the next frame still joins the samples that really came before it.
func (s *State) Skip(f *Frame) {
	copy(s.context[:], f[FrameSamples-contextSamples:])
}

// An Input is a frame, and the state of its stream before it.
type Input struct {
	Frame Frame
	State State
}

// An Output is the answer for a frame, and the state of its stream after it.
type Output struct {
	Speech float32 // a probability
	State  State
}
