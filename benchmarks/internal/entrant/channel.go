package entrant

import (
	"sync"
	"time"
)

// The usual batcher in plain Go: a channel with room for the whole backlog, and
// a collector that hands batches to Config.Workers goroutines.
var channelEntrant = oneWayEntrant("channel", startChannel[*Task], startChannel[*request])

func startChannel[T any](c Config, process func([]T)) (add func(T) error, stop func()) {
	in := make(chan T, c.Backlog)
	batches := make(chan []T, c.Backlog/c.BatchSize)
	var wg sync.WaitGroup
	wg.Go(func() {
		defer close(batches)
		timer := time.NewTimer(c.Timeout)
		defer timer.Stop()
		for first := range in {
			batch := append(make([]T, 0, c.BatchSize), first)
			var expired <-chan time.Time
			if c.Timeout > 0 {
				timer.Reset(c.Timeout)
				expired = timer.C
			}
			for len(batch) < c.BatchSize {
				item, ok := receive(in, expired)
				if !ok {
					break
				}
				batch = append(batch, item)
			}
			batches <- batch
		}
	})
	for range c.Workers {
		wg.Go(func() {
			for batch := range batches {
				process(batch)
			}
		})
	}
	add = func(item T) error {
		in <- item
		return nil
	}
	stop = func() {
		close(in)
		wg.Wait()
	}
	return add, stop
}

// receive takes an item that is already there, which is far cheaper than a
// select of two channels. Failing that it waits for one, unless expired is nil.
func receive[T any](in <-chan T, expired <-chan time.Time) (item T, ok bool) {
	select {
	case item, ok = <-in:
		return item, ok
	default:
	}
	if expired != nil {
		select {
		case item, ok = <-in:
		case <-expired:
		}
	}
	return item, ok
}
