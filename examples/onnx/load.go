package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batching/batching/examples/onnx/internal/silero"
)

// A load is some open streams, and the audio that they loop from different places.
type load struct {
	speakers []speaker
	audio    []silero.Frame
}

// each runs a goroutine for every stream, and returns the first error.
func (l load) each(run func(i int, sayNext func() (answered bool, err error)) error) error {
	errs := make([]error, len(l.speakers))
	var wg sync.WaitGroup
	for i, s := range l.speakers {
		wg.Go(func() {
			at := i
			errs[i] = run(i, func() (bool, error) {
				at++
				return s.say(&l.audio[at%len(l.audio)])
			})
		})
	}
	wg.Wait()
	if i := slices.IndexFunc(errs, func(err error) bool { return err != nil }); i >= 0 {
		return errs[i]
	}
	return nil
}

// flood sends frames as fast as they are answered, and returns the number of
// real-time streams that this comes to.
func (l load) flood(ctx context.Context, duration time.Duration) (float64, error) {
	var frames atomic.Int64
	start := time.Now()
	err := l.each(func(_ int, sayNext func() (bool, error)) error {
		for ctx.Err() == nil && time.Since(start) < duration {
			switch answered, err := sayNext(); {
			case err != nil:
				return err
			case answered:
				frames.Add(1)
			default:
				time.Sleep(time.Millisecond) // or refusals would take the CPU from the model
			}
		}
		return ctx.Err()
	})
	return float64(frames.Load()) * float64(silero.FrameTime) / float64(time.Since(start)), err
}

// A trial is what became of some streams in real time.
type trial struct {
	streams   int
	due       int             // frames
	latencies []time.Duration // of those answered in time, sorted
	meanBatch float64
}

func (t trial) inTime() float64 { return float64(len(t.latencies)) / float64(max(t.due, 1)) }

// pace has every stream send a frame each 32 ms, from a random phase, and counts
// the frames that follow the settling ones. A latency starts when the frame was due,
// so a stream that falls behind does not make its own load look lighter.
func (l load) pace(ctx context.Context, settling, counted int, within time.Duration) (trial, error) {
	start := time.Now()
	end := start.Add(time.Duration(settling+counted)*silero.FrameTime + within)
	phases := rand.New(rand.NewPCG(1, 2))
	first := make([]time.Time, len(l.speakers))
	for i := range first {
		first[i] = start.Add(time.Duration(phases.Int64N(int64(silero.FrameTime))))
	}
	latencies := make([][]time.Duration, len(l.speakers))
	err := l.each(func(i int, sayNext func() (bool, error)) error {
		latencies[i] = make([]time.Duration, 0, counted)
		for n := 0; n < settling+counted && ctx.Err() == nil && time.Now().Before(end); n++ {
			due := first[i].Add(time.Duration(n) * silero.FrameTime)
			time.Sleep(time.Until(due))
			answered, err := sayNext()
			if err != nil {
				return err
			}
			if took := time.Since(due); answered && took <= within && n >= settling {
				latencies[i] = append(latencies[i], took)
			}
		}
		return ctx.Err()
	})
	t := trial{streams: len(l.speakers), due: len(l.speakers) * counted, latencies: slices.Concat(latencies...)}
	slices.Sort(t.latencies)
	return t, err
}
