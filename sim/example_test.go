package sim_test

import (
	"fmt"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/sim"
)

// Would four workers do for 2,000 requests a second within 25 ms?
func ExampleRun() {
	arrivals := sim.Poisson(2000, time.Minute, 1)
	for _, options := range []batching.QueueOptions{
		{Name: "unbatched", MaxBatchSize: 1},
		{Name: "batched", MaxBatchSize: 10, BatchTimeout: 5 * time.Millisecond},
	} {
		report, err := sim.Run(sim.Config{
			Options: batching.Options{Workers: 4},
			Models: []sim.Model{{
				Options:  options,
				Cost:     sim.Line(time.Millisecond, 5*time.Millisecond),
				Arrivals: arrivals,
				Target:   25 * time.Millisecond,
			}},
		})
		if err != nil {
			fmt.Println(err)
			return
		}
		q := report.Queues[0]
		fmt.Printf("%s: %.0f%% on time, workers %.0f%% busy\n", q.Name, 100*q.OnTimeShare(), 100*report.WorkerUse)
	}
	// Output:
	// unbatched: 33% on time, workers 100% busy
	// batched: 100% on time, workers 77% busy
}
