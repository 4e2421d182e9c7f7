package main

import (
	"bytes"
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/onnx/internal/audio"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

func TestEveryDeviceIsWarmedAndUsed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, b := new(stub), new(stub)
		d := startDetector(t, devices{"a": a, "b": b}, patient)
		assert.Len(t, a.inputs(), 1)
		assert.Len(t, b.inputs(), 1)

		_, releaseA := a.hold()
		_, releaseB := b.hold()
		defer releaseA()
		defer releaseB()
		for range 3 {
			hearLater(d)
		}
		assert.Len(t, a.inputs(), 2)
		assert.Len(t, b.inputs(), 2)
	})
}

func TestAFailedWarmUpNamesItsDevice(t *testing.T) {
	broken := &stub{before: func() error { return errBroken }}
	_, err := newDetector(t.Context(), devices{"cpu0": new(stub), "cpu1": broken}, patient)
	assert.ErrorIs(t, err, errBroken)
	assert.ErrorContains(t, err, "cpu1")
}

// hearLater returns when another stream's frame is running or waiting.
func hearLater(d *detector) {
	go func() { _, _ = (&stream{detector: d}).hear() }()
	synctest.Wait()
}

// overloads are the two ways in which a queue refuses, once its device is stuck.
var overloads = map[string]struct {
	opts    batching.QueueOptions
	waiting int // frames of other streams
	want    error
}{
	"too late": {queueOptions(maxBatch, 100, silero.FrameTime), 0, batching.ErrTooLate},
	"full":     {batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1}, 1, batching.ErrQueueFull},
}

func TestARefusedFrameLeavesTheStateSound(t *testing.T) {
	for name, overload := range overloads {
		for _, retry := range []bool{false, true} {
			t.Run(name+map[bool]string{false: ", skipped", true: ", retried"}[retry], func(t *testing.T) {
				synctest.Test(t, func(t *testing.T) {
					model := new(stub)
					s := &stream{detector: startDetector(t, devices{"cpu0": model}, overload.opts)}
					source, err := audio.NewRaw(bytes.NewReader(pcm(0.125, 0.25, 0.5)), silero.SampleRate)
					require.NoError(t, err)
					_, err = next(t.Context(), source, s, retry)
					require.NoError(t, err)

					_, release := model.hold()
					for range 1 + overload.waiting {
						hearLater(s.detector)
					}
					time.AfterFunc(time.Second, release)
					before := s.next.State
					_, err = s.hear()
					assert.ErrorIs(t, err, overload.want)
					assert.Equal(t, before, s.next.State)

					answer, err := next(t.Context(), source, s, retry)
					require.NoError(t, err)
					assert.Equal(t, !retry, answer.Skipped)
					if retry {
						assert.Contains(t, model.inputs(), silero.Input{Frame: *level(0.25), State: before})
					}

					time.Sleep(2 * time.Second)
					_, err = next(t.Context(), source, s, retry)
					require.NoError(t, err)
					want := silero.Input{Frame: *level(0.5)}
					want.State.Skip(level(0.25))
					assert.Contains(t, model.inputs(), want)
				})
			})
		}
	}
}

func TestRetriesEndAtShutdown(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := new(stub)
		d := startDetector(t, devices{"cpu0": model}, overloads["full"].opts)
		_, release := model.hold()
		defer release()
		hearLater(d)
		hearLater(d)
		source, err := audio.NewRaw(bytes.NewReader(pcm(0)), silero.SampleRate)
		require.NoError(t, err)
		serving, stop := context.WithTimeout(t.Context(), time.Minute)
		defer stop()
		_, err = next(serving, source, &stream{detector: d}, true)
		assert.ErrorIs(t, explain(serving, err), errShuttingDown)
	})
}
