package batching_test

import (
	"context"
	"fmt"

	"github.com/batching/batching"
)

func ExamplePool_Observe() {
	pool, err := batching.NewPool(batching.Options{Workers: 1})
	if err != nil {
		panic(err)
	}
	defer pool.Close() // lets the observer catch up

	_, err = pool.Observe(batching.Observer{
		Batch: func(e batching.BatchEvent) {
			fmt.Printf("%s: %d items and %d of padding, reason %v\n", e.Queue, e.Items, e.Padding, e.Reason)
		},
		Closed: func(queue string) { fmt.Println(queue, "has closed") },
	})
	if err != nil {
		panic(err)
	}

	opts := batching.QueueOptions{Name: "echo", AllowedSizes: []int{4}}
	b, err := batching.NewBatcher(pool, opts, func(_ context.Context, in []int) ([]int, error) { return in, nil })
	if err != nil {
		panic(err)
	}
	if _, err := b.DoMany(context.Background(), []int{1, 2, 3, 4, 5}); err != nil {
		panic(err)
	}
	// Output:
	// echo: 4 items and 0 of padding, reason full
	// echo: 1 items and 3 of padding, reason timeout
	// echo has closed
}
