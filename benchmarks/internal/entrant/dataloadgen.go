package entrant

import (
	"context"

	"github.com/vikstrous/dataloadgen"
)

// dataloadgen runs with its cache off. It starts a goroutine for each batch,
// without limit, and a waiting caller ignores its context. As a sink it has
// results of no size, and nobody calls its thunks.
var dataloadgenEntrant = Entrant{
	Name: "dataloadgen",
	NewSink: func(c Config, process func([]*Task)) (Sink, error) {
		l := newDataloadgen(c, func(batch []*Task) []struct{} {
			process(batch)
			return make([]struct{}, len(batch))
		})
		return loaderSink(c, func(t *Task) error {
			l.LoadThunk(context.Background(), t)
			return nil
		}), nil
	},
	NewService: func(c Config, f BatchFunc) (Service, error) {
		return Service{Do: newDataloadgen(c, f).Load, Close: nothing}, nil
	},
}

func newDataloadgen[K comparable, V any](c Config, f func([]K) []V) *dataloadgen.Loader[K, V] {
	return dataloadgen.NewLoader(
		func(_ context.Context, keys []K) ([]V, []error) { return f(keys), nil },
		dataloadgen.WithoutCache(),
		dataloadgen.WithBatchCapacity(c.BatchSize),
		dataloadgen.WithWait(c.Timeout),
	)
}
