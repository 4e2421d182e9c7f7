package batching_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/batching/batching"
)

func ExampleEarliestDeadline() {
	pool, err := batching.NewPool(batching.Options{Workers: 8, Policy: batching.EarliestDeadline()})
	if err != nil {
		panic(err)
	}
	defer pool.Close()

	// There is no batch size or timeout to choose.
	opts := batching.QueueOptions{LatencyTarget: 25 * time.Millisecond}
	b, err := batching.NewBatcher(pool, opts, func(_ context.Context, texts []string) ([]int, error) {
		lengths := make([]int, len(texts))
		for i, text := range texts {
			lengths[i] = len(text)
		}
		return lengths, nil
	})
	if err != nil {
		panic(err)
	}

	switch n, err := b.TryDo(context.Background(), "hello"); {
	case errors.Is(err, batching.ErrTooLate):
		fmt.Println("overloaded: try another replica") // it has not run
	case err != nil:
		fmt.Println(err)
	default:
		fmt.Println(n)
	}
	// Output: 5
}
