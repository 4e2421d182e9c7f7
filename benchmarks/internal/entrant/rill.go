package entrant

import (
	"sync"
	"time"

	"github.com/destel/rill"
)

// rill runs Batch into a ForEach of Config.Workers. Producers write straight to
// its input stream, which has room for the whole backlog. It refuses a timeout
// of 0 and advises a small one, so it gets 1 ns instead.
var rillEntrant = oneWayEntrant("rill", startRill[*Task], startRill[*request])

func startRill[T any](c Config, process func([]T)) (add func(T) error, stop func()) {
	in := make(chan rill.Try[T], c.Backlog)
	batches := rill.Batch(in, c.BatchSize, max(c.Timeout, time.Nanosecond))
	var wg sync.WaitGroup
	wg.Go(func() {
		// Neither the stream nor the function ever gives ForEach an error.
		_ = rill.ForEach(batches, c.Workers, func(batch []T) error {
			process(batch)
			return nil
		})
	})
	add = func(item T) error {
		in <- rill.Try[T]{Value: item}
		return nil
	}
	stop = func() {
		close(in)
		wg.Wait()
	}
	return add, stop
}
