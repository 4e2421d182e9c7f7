package main

import (
	"context"
	"errors"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

// A stream is one source of audio, and owns the model's memory of it. A frame needs
// the state that the one before it leaves, so a stream has one frame under way at
// a time, and batches form across streams.
type stream struct {
	detector *detector
	next     silero.Input
}

// frame returns where to put the audio for hear.
func (s *stream) frame() *silero.Frame { return &s.next.Frame }

// hear returns the probability that the frame is speech. The state moves on only
// with an answer, so after a refusal the caller may try again, or skip.
func (s *stream) hear() (float32, error) {
	// The latency target bounds the wait. With a context that could end, TryDo
	// could return while a batch is still reading s.next.
	out, err := s.detector.batcher.TryDo(context.Background(), &s.next)
	if err != nil {
		return 0, err
	}
	s.next.State = out.State
	return out.Speech, nil
}

// skip gives up on a frame that was refused.
func (s *stream) skip() { s.next.State.Skip(&s.next.Frame) }

// refused reports whether err means that there was no time or room for a frame.
func refused(err error) bool {
	return errors.Is(err, batching.ErrTooLate) || errors.Is(err, batching.ErrQueueFull)
}
