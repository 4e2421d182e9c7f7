package main

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"
)

// overload is how many times more is offered than the models can serve.
const overload = 100

// A load keeps the pool overloaded. The callers go as fast as the machine lets
// them, so it is the models that are slowed to suit. All work is in size units.
type load struct {
	offered atomic.Int64
	served  atomic.Int64
	busy    atomic.Int64 // nanoseconds, summed over the workers
	cost    atomic.Int64 // nanoseconds for a unit
}

// work is a model running a batch.
func (l *load) work(size int) {
	start := time.Now()
	time.Sleep(time.Duration(int64(size) * l.cost.Load()))
	l.busy.Add(int64(time.Since(start)))
	l.served.Add(int64(size))
}

// regulate fits the cost to the rate at which work is offered, until ctx ends.
func (l *load) regulate(ctx context.Context) {
	// Slow models hold callers up, which calls for slower models still.
	const maxCost = 5 * time.Millisecond

	start := time.Now()
	l.cost.Store(int64(time.Millisecond))
	for pause(ctx, 20*time.Millisecond) {
		betweenUnits := time.Since(start) / time.Duration(max(l.offered.Load(), 1))
		l.cost.Store(int64(min(overload*numWorkers*betweenUnits, maxCost)))
	}
}

// rates are in size units a second.
type rates struct {
	offered  float64
	capacity float64 // of the models, with every worker always busy
}

func (l *load) measure(elapsed time.Duration) rates {
	return rates{
		offered:  float64(l.offered.Load()) / elapsed.Seconds(),
		capacity: numWorkers * float64(l.served.Load()) / time.Duration(max(l.busy.Load(), 1)).Seconds(),
	}
}

func (r rates) String() string {
	return fmt.Sprintf("%.0f×: %.0f size units a second offered to models that can serve %.0f",
		r.offered/r.capacity, r.offered, r.capacity)
}
