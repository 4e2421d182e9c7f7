package batching_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/batching/batching"
)

// show is a model that prints its batch.
func show(_ context.Context, texts []string) ([]string, error) {
	fmt.Println(texts)
	return texts, nil
}

// A compiled model is given only the sizes that it knows.
func ExampleQueueOptions_allowedSizes() {
	pool := orPanic(batching.NewPool(batching.Options{}))
	defer pool.Close()
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{AllowedSizes: []int{1, 4, 16}}, show))

	fmt.Println(b.DoMany(context.Background(), []string{"a", "b"}))
	// Output:
	// [a b a a]
	// [a b] <nil>
}

// Texts of like length share a batch, so that little is padded.
func ExampleQueueOptions_lengths() {
	pool := orPanic(batching.NewPool(batching.Options{Workers: 1}))
	defer pool.Close()
	opts := batching.QueueOptions{MaxBatchSize: 4096, MaxBatchItems: 32, PadToLongest: true, BucketByLength: true}
	b := orPanic(batching.NewBatcher(pool, opts, show, batching.WithSize(func(text string) int { return len(text) })))

	orPanic(b.DoMany(context.Background(), []string{"ant", "grasshopper", "wasp", "dragonfly"}))
	fmt.Println("padding:", b.Stats().Padding)
	// Output:
	// [ant wasp]
	// [grasshopper dragonfly]
	// padding: 3
}

// One bad input does not fail the others in its batch.
func ExampleQueueOptions_isolateFailures() {
	pool := orPanic(batching.NewPool(batching.Options{}))
	defer pool.Close()
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{IsolateFailures: true},
		func(ctx context.Context, texts []string) ([]string, error) {
			if slices.Contains(texts, "") {
				return nil, errors.New("empty input")
			}
			return shout(ctx, texts)
		}))

	out, err := b.DoMany(context.Background(), []string{"a", "b", "", "d"})
	fmt.Printf("%q\n%v\n", out, err)
	// Output:
	// ["A" "B" "" "D"]
	// batching: 1 of 4 items failed; item 2: empty input
}

func ExampleWithKey() {
	pool := orPanic(batching.NewPool(batching.Options{Workers: 1}))
	defer pool.Close()
	language := func(text string) string { return text[:2] }
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{}, show, batching.WithKey(language)))

	orPanic(b.DoMany(context.Background(), []string{"en:one", "de:eins", "en:two", "de:zwei"}))
	// Output:
	// [en:one en:two]
	// [de:eins de:zwei]
}

func ExampleWithPriority() {
	pool := orPanic(batching.NewPool(batching.Options{}))
	defer pool.Close()
	q := orPanic(batching.NewQueue(pool, batching.QueueOptions{BatchTimeout: time.Hour}, batching.Handler[phrase]{
		Process: func(_ context.Context, b *batching.Batch[phrase]) error {
			fmt.Println(b.Tasks())
			return nil
		},
	}))

	ctx := context.Background()
	fmt.Println(q.TrySchedule(batching.WithPriority(ctx, -1), "reindex"), q.TrySchedule(ctx, "search"))
	q.Flush()
	// Output:
	// <nil> <nil>
	// [search reindex]
}

func ExampleBatcher_Reconfigure() {
	pool := orPanic(batching.NewPool(batching.Options{Workers: 1}))
	defer pool.Close()
	opts := batching.QueueOptions{Name: "show", MaxBatchSize: 32}
	b := orPanic(batching.NewBatcher(pool, opts, show))

	opts.MaxBatchSize = 2
	if err := b.Reconfigure(opts); err != nil {
		panic(err)
	}
	orPanic(b.DoMany(context.Background(), []string{"a", "b", "c"}))
	// Output:
	// [a b]
	// [c]
}
