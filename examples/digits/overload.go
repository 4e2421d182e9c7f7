package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"sync"
	"time"

	"github.com/batching/batching"
)

const (
	// overloadFactor is the load offered, as a multiple of what the model can serve.
	overloadFactor = 2

	// maxOpen bounds the requests under way, above what a server has room for.
	maxOpen = 800

	// maxRate keeps the clients from being the bottleneck beside a fast model.
	maxRate = 6000
)

// A contender is one way to configure the server, and how it fared.
type contender struct {
	name string
	opts batching.QueueOptions
	side

	refused int
	answers result
}

// overload offers more than the model can serve to a server with a latency target
// and to two with a tuned timeout, each for about duration, and reports how many
// answers the clients got within the limit.
func (d demo) overload(ctx context.Context, limit, duration time.Duration) (err error) {
	workers := min(max(runtime.GOMAXPROCS(0)/2, 1), maxWorkers) // the other CPUs are for HTTP and the clients
	target := limit - limit/20                                  // and so is this time
	size, cost, err := d.largestBatch(ctx, target*2/5)
	if err != nil {
		return d.unlessInterrupted(ctx, err)
	}
	rate := min(overloadFactor*float64(workers*size)/cost.Seconds(), maxRate)
	fmt.Fprintf(d.out, "Overloading model %s on %d of %d CPUs: %.0f requests a second, answers wanted within %v.\n",
		d.version, workers, runtime.GOMAXPROCS(0), rate, limit)
	fmt.Fprintf(d.out, "The timeout is %v, with batches of %d that take %v.\n\n", target/5, size, cost.Round(time.Millisecond))

	// A request that waits for one batch and runs in the next is in time, with a
	// fifth to spare. The short queue has no room for any that would wait longer.
	long := batching.QueueOptions{MaxBatchSize: size, BatchTimeout: target / 5, MaxEnqueuedBatches: max(512/size, 2*workers)}
	short := long
	short.MaxEnqueuedBatches = workers
	all := []*contender{
		{name: "timeout", opts: long},
		{name: "+ short queue", opts: short},
		{name: "target", opts: batching.QueueOptions{LatencyTarget: target}},
	}
	pngs := d.pngs()
	for _, c := range all {
		if c.side, err = d.startSide(workers, c.opts, maxOpen, pngs); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, c.stop()) }()
	}
	for round := range uint64(rounds) {
		for _, c := range all {
			if err := c.flood(ctx, rate, duration/rounds, round); err != nil {
				return d.unlessInterrupted(ctx, err)
			}
		}
	}
	d.reportOverload(all, limit)
	return nil
}

// flood sends Poisson arrivals for d, whether or not earlier ones have been
// answered, and waits for them all. A latency counts from when the request was due.
func (c *contender) flood(ctx context.Context, rate float64, d time.Duration, seed uint64) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	var (
		open    = make(chan struct{}, maxOpen)
		clients sync.WaitGroup
		mu      sync.Mutex
	)
	random := rand.New(rand.NewPCG(seed, 0))
	gap := func() time.Duration { return time.Duration(random.ExpFloat64() / rate * float64(time.Second)) }
	start := time.Now()
	for at := gap(); at < d && ctx.Err() == nil; at += gap() {
		due := start.Add(at)
		time.Sleep(time.Until(due))
		open <- struct{}{}
		clients.Go(func() {
			defer func() { <-open }()
			r, err := c.load.send(ctx)
			r.latency = time.Since(due)
			mu.Lock()
			defer mu.Unlock()
			switch {
			case errors.Is(err, errOverloaded):
				c.refused++
			case err != nil:
				abort(err)
			default:
				c.answers.replies = append(c.answers.replies, r)
			}
		})
	}
	clients.Wait()
	c.answers.elapsed += d
	return context.Cause(ctx)
}

func (d demo) reportOverload(all []*contender, limit time.Duration) {
	row := func(name, format string, value func(*contender) any) {
		fmt.Fprintf(d.out, "%-18s", name)
		for _, c := range all {
			fmt.Fprintf(d.out, format, value(c))
		}
		fmt.Fprintln(d.out)
	}
	perSecond := func(c *contender, n int) float64 { return float64(n) / c.answers.elapsed.Seconds() }
	row("", "%15s", func(c *contender) any { return c.name })
	row("in time a second", "%15.0f", func(c *contender) any { return perSecond(c, c.answers.within(limit)) })
	row("late a second", "%15.0f", func(c *contender) any { return perSecond(c, len(c.answers.replies)-c.answers.within(limit)) })
	row("refused a second", "%15.0f", func(c *contender) any { return perSecond(c, c.refused) })
	row("p99 latency, ms", "%15.1f", func(c *contender) any { return c.answers.latencyMillis(99) })
	row("mean batch size", "%15.1f", func(c *contender) any { return c.result(d.version).meanBatchSize })
}
