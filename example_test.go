package batching_test

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/batching/batching"
)

// orPanic keeps the examples short.
func orPanic[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func shout(_ context.Context, texts []string) ([]string, error) {
	for i, text := range texts {
		texts[i] = strings.ToUpper(text)
	}
	return texts, nil
}

// Concurrent callers share one call of the model.
func Example() {
	pool := orPanic(batching.NewPool(batching.Options{Workers: 1}))
	defer pool.Close()
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 3, BatchTimeout: time.Minute}, shout))

	var wg sync.WaitGroup
	for _, text := range []string{"a", "b", "c"} {
		wg.Go(func() { fmt.Println(b.Do(context.Background(), text)) })
	}
	wg.Wait()
	fmt.Println("batches:", b.Stats().Batches.Total())
	// Unordered output:
	// A <nil>
	// B <nil>
	// C <nil>
	// batches: 1
}

// A server refuses what it has no room for, instead of letting it pile up.
func ExampleBatcher_TryDo() {
	pool := orPanic(batching.NewPool(batching.Options{}))
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{}, shout))

	handle := func(text string) string {
		switch out, err := b.TryDo(context.Background(), text); {
		case errors.Is(err, batching.ErrQueueFull):
			return "429 Too Many Requests"
		case errors.Is(err, batching.ErrClosed):
			return "503 Service Unavailable"
		case err != nil:
			return "500 Internal Server Error"
		default:
			return "200 " + out
		}
	}
	fmt.Println(handle("hello"))
	pool.Close()
	fmt.Println(handle("hello"))
	// Output:
	// 200 HELLO
	// 503 Service Unavailable
}

// One bad item need not fail its batch.
func ExampleBatchError() {
	parse := func(_ context.Context, texts []string) ([]int, error) {
		numbers, errs := make([]int, len(texts)), make([]error, len(texts))
		for i, text := range texts {
			numbers[i], errs[i] = strconv.Atoi(text)
		}
		return numbers, &batching.BatchError{Errs: errs} // all nil is success
	}
	pool := orPanic(batching.NewPool(batching.Options{}))
	defer pool.Close()
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{}, parse))

	numbers, err := b.DoMany(context.Background(), []string{"1", "two", "3"})
	fmt.Println(numbers)
	if failed, ok := errors.AsType[*batching.BatchError](err); ok {
		fmt.Println(failed.Errs[1])
	}
	// Output:
	// [1 0 3]
	// strconv.Atoi: parsing "two": invalid syntax
}

// Batches are limited in bytes, and say why they left.
func ExampleWithSize() {
	model := func(ctx context.Context, texts []string) ([]string, error) {
		info, _ := batching.BatchInfoFromContext(ctx)
		fmt.Println(texts, info.Size, info.Reason)
		return texts, nil
	}
	pool := orPanic(batching.NewPool(batching.Options{Workers: 1}))
	defer pool.Close()
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 10}, model,
		batching.WithSize(func(text string) int { return len(text) })))

	orPanic(b.DoMany(context.Background(), []string{"one", "two", "three", "four"}))
	// Output:
	// [one two] 6 full
	// [three four] 9 timeout
}

// Shutdown gives a stuck model a limited time.
func ExampleBatcher_Shutdown() {
	started := make(chan struct{})
	stuck := func(ctx context.Context, _ []string) ([]string, error) {
		close(started)
		<-ctx.Done()
		return nil, ctx.Err()
	}
	pool := orPanic(batching.NewPool(batching.Options{}))
	defer pool.Close()
	b := orPanic(batching.NewBatcher(pool, batching.QueueOptions{}, stuck))

	answer := make(chan error)
	go func() {
		_, err := b.Do(context.Background(), "hello")
		answer <- err
	}()
	<-started

	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	fmt.Println(b.Shutdown(ctx))
	fmt.Println(<-answer)
	// Output:
	// context deadline exceeded
	// batching: aborted
}

// A phrase is a task whose size is its length.
type phrase string

func (p phrase) Size() int { return len(p) }

// Tasks are cut to fill batches exactly.
func ExampleSharedScheduler() {
	scheduler := orPanic(batching.NewSharedScheduler[phrase](batching.Options{Workers: 1}))
	queue := orPanic(scheduler.AddQueue(
		batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Minute},
		batching.Handler[phrase]{
			Process: func(_ context.Context, b *batching.Batch[phrase]) error {
				fmt.Println(b.Tasks())
				return nil
			},
			Split: func(p phrase, sizes []int) (pieces []phrase, err error) {
				for _, size := range sizes {
					pieces, p = append(pieces, p[:size]), p[size:]
				}
				return pieces, nil
			},
		}))

	for _, p := range []phrase{"abc", "defghij"} {
		if err := queue.Schedule(p); err != nil {
			fmt.Println(err)
		}
	}
	scheduler.Close() // runs the last batch without waiting for its timeout
	// Output:
	// [abc d]
	// [efgh]
	// [ij]
}

// A test decides when the timeout passes.
func ExampleFakeClock() {
	clock := batching.NewFakeClock()
	pool := orPanic(batching.NewPool(batching.Options{Clock: clock}))
	defer pool.Close()
	ran := make(chan batching.BatchInfo)
	queue := orPanic(batching.NewQueue(pool, batching.QueueOptions{BatchTimeout: time.Hour}, batching.Handler[phrase]{
		Process: func(ctx context.Context, _ *batching.Batch[phrase]) error {
			info, _ := batching.BatchInfoFromContext(ctx)
			ran <- info
			return nil
		},
	}))

	if err := queue.Schedule("hello"); err != nil {
		fmt.Println(err)
	}
	clock.Advance(59 * time.Minute)
	fmt.Println("waiting:", queue.NumEnqueued())
	clock.Advance(time.Minute)
	info := <-ran
	fmt.Println(info.Reason, "after", info.Wait)
	// Output:
	// waiting: 1
	// timeout after 1h0m0s
}
