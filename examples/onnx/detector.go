package main

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

// maxBatch is where larger batches stop being cheaper by the frame on a CPU.
const maxBatch = 64

// A detector gathers the frames of all streams into batches, and runs each batch
// on a free device. It keeps nothing of any stream: a frame brings its state
// along, so it can join any batch on any device.
type detector struct {
	pool    *batching.Pool
	batcher *batching.Batcher[*silero.Input, silero.Output]
}

// queueOptions returns the options for answering so many streams within a time.
func queueOptions(batch, streams int, within time.Duration) batching.QueueOptions {
	return batching.QueueOptions{
		Name:         "silero",
		MaxBatchSize: batch,
		// The rest is for the time that a frame spends outside the queue.
		LatencyTarget: within * 3 / 4,
		// A stream has one frame here at a time, and the first and the last batch
		// may be part full.
		MaxEnqueuedBatches: streams/batch + 2,
	}
}

// newDetector returns once the model has run on every device.
func newDetector(ctx context.Context, sessions devices, opts batching.QueueOptions) (*detector, error) {
	// A device has one slot by default, so no two batches share a session.
	var list []batching.Device
	for _, name := range slices.Sorted(maps.Keys(sessions)) {
		list = append(list, batching.Device{Name: name})
	}
	pool, err := batching.NewPool(batching.Options{Name: "onnx", Devices: list})
	if err != nil {
		return nil, err
	}
	batcher, err := batching.NewBatcher(pool, opts, func(ctx context.Context, in []*silero.Input) ([]silero.Output, error) {
		info, _ := batching.BatchInfoFromContext(ctx)
		return sessions[info.Device].Run(in)
	})
	if err == nil {
		// A session's first run is slow, and a file that is some other model fails here.
		err = batcher.WarmUp(ctx, new(silero.Input))
	}
	if err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return &detector{pool: pool, batcher: batcher}, nil
}

// close returns when all admitted frames are answered, and no session is in use.
func (d *detector) close() error { return d.pool.Close() }
