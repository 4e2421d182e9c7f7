package batching_test

import (
	"context"
	"fmt"

	"github.com/batching/batching"
)

// longestFirst serves the queue with the most waiting batches.
type longestFirst struct{}

func (longestFirst) Rank(q batching.QueueState) float64 { return -float64(q.Waiting) }

func ExamplePolicy() {
	pool, err := batching.NewPool(batching.Options{Policy: longestFirst{}})
	if err != nil {
		panic(err)
	}
	defer pool.Close()
}

func ExampleDevice() {
	pool, err := batching.NewPool(batching.Options{
		Policy: batching.FairTime(),
		Devices: []batching.Device{
			{Name: "gpu0", Limits: map[string]int64{"GiB": 16}},
			{Name: "gpu1", Limits: map[string]int64{"GiB": 80}},
		},
	})
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	opts := batching.QueueOptions{Needs: map[string]int64{"GiB": 40}}
	model, err := batching.NewBatcher(pool, opts, func(ctx context.Context, prompts []string) ([]string, error) {
		info, _ := batching.BatchInfoFromContext(ctx)
		answers := make([]string, len(prompts))
		for i, prompt := range prompts {
			answers[i] = prompt + " from " + info.Device
		}
		return answers, nil
	})
	if err != nil {
		panic(err)
	}
	fmt.Println(model.Do(context.Background(), "hello"))
	// Output: hello from gpu1 <nil>
}

func ExamplePool_DisableDevice() {
	pool, err := batching.NewPool(batching.Options{Devices: []batching.Device{{Name: "gpu0"}, {Name: "gpu1"}}})
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	idle, err := pool.DisableDevice("gpu0")
	if err != nil {
		panic(err)
	}
	<-idle // gpu0 can now be reset, or given a new model
	for _, d := range pool.Devices() {
		fmt.Println(d.Path, d.InService)
	}
	if err := pool.EnableDevice("gpu0"); err != nil {
		panic(err)
	}
	// Output:
	// gpu0 false
	// gpu1 true
}
