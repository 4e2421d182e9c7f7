package batchingnats_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	// In place of a real cluster.
	ns, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true})
	check(err)
	ns.Start()
	defer ns.WaitForShutdown()
	defer ns.Shutdown()
	nc, err := nats.Connect("", nats.InProcessServer(ns))
	check(err)
	defer nc.Close()

	// Both sides import this.
	errEmpty := errors.New("the text is empty")
	lengths := batchingnats.Model[string, int]{Name: "lengths/v1", Errors: []error{errEmpty}}

	// On each machine that has the model.
	pool, err := batching.NewPool(batching.Options{Workers: 1})
	check(err)
	defer pool.Close()
	b, err := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 32}, func(_ context.Context, texts []string) ([]int, error) {
		out, errs := make([]int, len(texts)), make([]error, len(texts))
		for i, text := range texts {
			if out[i] = len(text); text == "" {
				errs[i] = errEmpty
			}
		}
		return out, &batching.BatchError{Errs: errs}
	})
	check(err)
	srv, err := lengths.Serve(nc, b, batchingnats.ServerOptions{})
	check(err)
	defer srv.Close()

	// Anywhere.
	client, err := lengths.NewClient(nc, batchingnats.ClientOptions{Idempotent: true})
	check(err)
	defer client.Close()
	fmt.Println(client.DoMany(context.Background(), []string{"one", "three"}))
	_, err = client.Do(context.Background(), "")
	fmt.Println(errors.Is(err, errEmpty))
	// Output:
	// [3 5] <nil>
	// true
}
