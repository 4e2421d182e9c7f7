package entrant

import (
	"context"
	"reflect"
	"slices"

	"gocloud.dev/pubsub/batcher"
)

// The Go CDK's batcher runs up to Config.Workers handlers, and has no timeout.
// Its Add waits for the handler or the context, so a request only has to carry
// the result.
//
// As a sink it has a minimum batch size, which saves it from starting a goroutine
// for every few tasks, and no maximum: its handler cuts up what it is given. With
// a maximum, each batch allocates room for the whole backlog, and a task costs
// several times as much.
var gocloudEntrant = Entrant{
	Name:      "gocloud",
	NoTimeout: true,
	NewSink: func(c Config, process func([]*Task)) (Sink, error) {
		options := &batcher.Options{MaxHandlers: c.Workers, MinBatchSize: c.BatchSize}
		b := newGocloud(options, func(tasks []*Task) {
			for batch := range slices.Chunk(tasks, c.BatchSize) {
				process(batch)
			}
		})
		add := func(t *Task) error {
			b.AddNoWait(t)
			return nil
		}
		return Sink{Add: add, Flush: infallible(b.Shutdown), Close: nothing}, nil
	},
	NewService: func(c Config, f BatchFunc) (Service, error) {
		options := &batcher.Options{MaxHandlers: c.Workers, MaxBatchSize: c.BatchSize}
		b := newGocloud(options, func(batch []*request) { compute(batch, f) })
		do := func(ctx context.Context, in uint64) (uint64, error) {
			r := newRequest(in)
			if err := b.Add(ctx, r); err != nil {
				return 0, err
			}
			return r.release(), nil
		}
		return Service{Do: do, Close: infallible(b.Shutdown)}, nil
	},
}

func newGocloud[T any](options *batcher.Options, process func([]T)) *batcher.Batcher {
	return batcher.New(reflect.TypeFor[T](), options, func(batch any) error {
		process(batch.([]T))
		return nil
	})
}
