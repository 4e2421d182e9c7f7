package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/examples/internal/mnist"
)

const callers = 96

// demo classifies the queries in one call, and then again and again, one a call, while
// the workers are replaced.
func demo(ctx context.Context, nc *nats.Conn, f *fleet, workers int) (err error) {
	defer func() { err = errors.Join(err, f.stopAll()) }()
	for range workers {
		if err := f.start(); err != nil {
			return err
		}
	}
	client, err := digits.NewClient(nc, batchingnats.ClientOptions{})
	if err != nil {
		return err
	}
	defer client.Close()

	_, queries := mnist.Load()
	matches, err := client.DoMany(ctx, queries.Images)
	if err != nil {
		return err
	}
	right := 0
	for i, match := range matches {
		if match.Digit == queries.Digits[i] {
			right++
		}
	}
	fmt.Fprintf(f.out, "DoMany: %d of %d digits are right.\n", right, len(matches))

	fmt.Fprintf(f.out, "Do, from %d callers, while %d workers are restarted:\n", callers, workers)
	began := time.Now()
	calls, err := during(f.roll, func(n int) error {
		i := n % len(matches)
		match, err := client.Do(ctx, queries.Images[i])
		if err == nil && match != matches[i] {
			err = fmt.Errorf("image %d got %+v from Do, and %+v from DoMany", i, match, matches[i])
		}
		return err
	})
	if err != nil {
		return err
	}
	fmt.Fprintf(f.out, "Do: %d calls, %.0f a second. None failed, and all agree with DoMany.\n",
		calls, float64(calls)/time.Since(began).Seconds())
	return nil
}

// during keeps the callers busy until event has returned and they have made a
// thousand calls, or until one fails.
func during(event func() error, call func(n int) error) (calls int64, err error) {
	const leastCalls = 1000
	var (
		count   atomic.Int64
		over    atomic.Bool
		running sync.WaitGroup
	)
	ctx, fail := context.WithCancelCause(context.Background())
	defer fail(nil)
	for range callers {
		running.Go(func() {
			for ctx.Err() == nil && (!over.Load() || count.Load() < leastCalls) {
				if err := call(int(count.Add(1))); err != nil {
					fail(err)
				}
			}
		})
	}
	if err := event(); err != nil {
		fail(err)
	}
	over.Store(true)
	running.Wait()
	return count.Load(), context.Cause(ctx)
}
