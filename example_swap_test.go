package batching_test

import (
	"context"
	"fmt"
	"log"

	"github.com/batching/batching"
)

func ExampleSwappable() {
	ctx := context.Background()
	pool, err := batching.NewPool(batching.Options{})
	if err != nil {
		log.Fatal(err)
	}

	load := func(name string) batching.Version[string, string] {
		return batching.Version[string, string]{
			Options: batching.QueueOptions{Name: name, AllowedSizes: []int{1, 8}},
			Func: func(_ context.Context, prompts []string) ([]string, error) {
				fmt.Printf("%s runs %d × %q\n", name, len(prompts), prompts[0])
				return prompts, nil
			},
			Samples: []string{"sample"},
			Release: func() error {
				fmt.Println(name, "is released")
				return nil
			},
		}
	}
	model, err := batching.NewSwappable(ctx, pool, load("v1"))
	if err != nil {
		log.Fatal(err)
	}
	defer pool.Close()
	defer model.Close()

	if err := model.Swap(ctx, load("v2")); err != nil {
		log.Print("v1 goes on serving: ", err)
	}
	if _, err := model.Do(ctx, "hello"); err != nil {
		log.Print(err)
	}
	// Output:
	// v1 runs 1 × "sample"
	// v1 runs 8 × "sample"
	// v2 runs 1 × "sample"
	// v2 runs 8 × "sample"
	// v1 is released
	// v2 runs 1 × "hello"
	// v2 is released
}
