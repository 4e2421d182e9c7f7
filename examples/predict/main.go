// Predict checks the simulator against reality. It measures the digits model,
// simulates a few loads, serves the same arrivals live, and prints both.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"text/tabwriter"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/internal/mnist"
	"github.com/batching/batching/sim"
)

func main() {
	length := flag.Duration("duration", 5*time.Second, "how long each live run takes")
	flag.Parse()
	if *length <= 0 || *length > 10*time.Minute {
		log.Fatalf("-duration is %v, and must be positive and at most 10m", *length)
	}
	exemplars, queries := mnist.Load()
	model := mnist.NewModel(mnist.Augment(exemplars, 7))
	if err := compare(context.Background(), os.Stdout, model.Classify, queries.Images, *length); err != nil {
		log.Fatal(err)
	}
}

const batchSize = 32

// One worker leaves a processor for the callers, whose time the simulator ignores.
var poolOptions = batching.Options{Workers: 1}

// measure returns the mean cost of the model's batches, and one that varies as they did.
func measure[In, Out any](ctx context.Context, model batching.BatchFunc[In, Out], samples []In) (mean, noisy sim.Cost, err error) {
	// The kernel works on 8 images at a time, so the cost has steps.
	sizes := []int{1, 2, 4, 8, 9, 16, 17, 24, 25, batchSize}
	var seen []sim.Point
	timed := func(ctx context.Context, in []In) ([]Out, error) {
		defer func(start time.Time) { seen = append(seen, sim.Point{Size: len(in), Time: time.Since(start)}) }(time.Now())
		return model(ctx, in)
	}
	points, err := sim.Measure(ctx, timed, samples, sizes, 10)
	if err != nil {
		return nil, nil, err
	}
	if mean, err = sim.Table(points); err != nil {
		return nil, nil, err
	}
	seen, random := seen[len(sizes):], rand.New(rand.NewPCG(1, 0))
	return mean, func(b batching.BatchInfo) time.Duration {
		p := seen[random.IntN(len(seen))]
		return time.Duration(math.Round(float64(mean(b)) * float64(p.Time) / float64(mean(batching.BatchInfo{Size: p.Size}))))
	}, nil
}

func compare[In, Out any](ctx context.Context, w io.Writer, model batching.BatchFunc[In, Out], samples []In, length time.Duration) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "options\tload\tpredicted a second\tlive\terror\tpredicted p99\tlive\terror\t")
	for _, name := range []string{"timeout", "target"} {
		for _, load := range []float64{0.3, 0.7, 1.5} {
			mean, cost, err := measure(ctx, model, samples) // each time, since a machine's speed drifts
			if err != nil {
				return err
			}
			fullBatch := mean(batching.BatchInfo{Size: batchSize})
			options := batching.QueueOptions{Name: name, MaxBatchSize: batchSize, BatchTimeout: fullBatch / 4}
			if name == "target" {
				options.BatchTimeout, options.LatencyTarget = 0, 3*fullBatch
			}
			arrivals := sim.Poisson(load*batchSize/fullBatch.Seconds(), length, 1)
			report, err := sim.Run(sim.Config{
				Options: poolOptions,
				Models:  []sim.Model{{Options: options, Cost: cost, Arrivals: arrivals}},
			})
			if err != nil {
				return err
			}
			live, err := serve(ctx, options, model, samples, arrivals)
			if err != nil {
				return err
			}
			q := report.Queues[0]
			rate := float64(q.Served) / report.Duration.Seconds()
			fmt.Fprintf(table, "%s\t%.0f%%\t%.0f\t%.0f\t%+.1f%%\t%v\t%v\t%+.1f%%\t\n", options.Name, 100*load,
				rate, live.rate, 100*(rate/live.rate-1),
				q.P99.Round(100*time.Microsecond), live.p99.Round(100*time.Microsecond), 100*(q.P99.Seconds()/live.p99.Seconds()-1))
		}
	}
	return table.Flush()
}

type result struct {
	rate float64 // answers a second
	p99  time.Duration
}

// serve makes each request at its time, whether or not the earlier ones are answered.
func serve[In, Out any](ctx context.Context, options batching.QueueOptions, model batching.BatchFunc[In, Out], samples []In, arrivals []sim.Arrival) (result, error) {
	pool, err := batching.NewPool(poolOptions)
	if err != nil {
		return result{}, err
	}
	defer pool.Close()
	b, err := batching.NewBatcher(pool, options, model)
	if err != nil {
		return result{}, err
	}

	var (
		wg        sync.WaitGroup
		mu        sync.Mutex
		latencies []time.Duration
		failure   error
		start     = time.Now()
	)
	for i, a := range arrivals {
		time.Sleep(a.At - time.Since(start))
		wg.Go(func() {
			_, err := b.TryDo(ctx, samples[i%len(samples)])
			latency := time.Since(start) - a.At
			mu.Lock()
			defer mu.Unlock()
			if err == nil {
				latencies = append(latencies, latency)
			} else if !errors.Is(err, batching.ErrQueueFull) && !errors.Is(err, batching.ErrTooLate) {
				failure = err
			}
		})
	}
	wg.Wait()
	if failure != nil || len(latencies) == 0 {
		return result{}, errors.Join(errors.New("the live run failed, or was too short to answer a request"), failure)
	}
	slices.Sort(latencies)
	return result{float64(len(latencies)) / time.Since(start).Seconds(), latencies[(len(latencies)*99+99)/100-1]}, nil
}
