package entrant

import (
	"context"
	"slices"

	"github.com/graph-gophers/dataloader/v7"
)

// dataloader runs with its cache off, and the channel that it makes for each
// batch is cut from 1,000 slots to the batch size. It starts goroutines for each
// batch, without limit, and a waiting caller ignores its context. As a sink it
// shares one slice of empty results, and nobody calls its thunks.
var dataloaderEntrant = Entrant{
	Name: "dataloader",
	NewSink: func(c Config, process func([]*Task)) (Sink, error) {
		empty := slices.Repeat([]*dataloader.Result[struct{}]{{}}, c.BatchSize)
		l := newDataloader(c, func(_ context.Context, batch []*Task) []*dataloader.Result[struct{}] {
			process(batch)
			return empty[:len(batch)]
		})
		return loaderSink(c, func(t *Task) error {
			l.Load(context.Background(), t)
			return nil
		}), nil
	},
	NewService: func(c Config, f BatchFunc) (Service, error) {
		l := newDataloader(c, func(_ context.Context, in []uint64) []*dataloader.Result[uint64] {
			results := make([]dataloader.Result[uint64], len(in))
			pointers := make([]*dataloader.Result[uint64], len(in))
			for i, out := range f(in) {
				results[i].Data = out
				pointers[i] = &results[i]
			}
			return pointers
		})
		do := func(ctx context.Context, in uint64) (uint64, error) { return l.Load(ctx, in)() }
		return Service{Do: do, Close: nothing}, nil
	},
}

func newDataloader[K comparable, V any](c Config, f dataloader.BatchFunc[K, V]) *dataloader.Loader[K, V] {
	return dataloader.NewBatchedLoader(f,
		dataloader.WithCache[K, V](&dataloader.NoCache[K, V]{}),
		dataloader.WithBatchCapacity[K, V](c.BatchSize),
		dataloader.WithInputCapacity[K, V](c.BatchSize),
		dataloader.WithWait[K, V](c.Timeout),
	)
}
