package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/examples/internal/mnist"
)

// digits is what workers and clients agree on. An image travels as its bytes, and a
// match as JSON.
var digits = batchingnats.Model[mnist.Image, mnist.Match]{
	Name: "digits/v1",
	Inputs: batchingnats.Codec[mnist.Image]{
		Encode: func(img mnist.Image) ([]byte, error) { return img[:], nil },
		Decode: func(data []byte) (img mnist.Image, err error) {
			if len(data) != len(img) {
				return img, fmt.Errorf("an image has %d bytes, not %d", len(img), len(data))
			}
			return mnist.Image(data), nil
		},
	},
}

// work serves digits until ctx ends, and then answers the requests that it has taken.
// It writes one line when it is serving, and one when it has finished.
func work(ctx context.Context, nc *nats.Conn, out io.Writer) error {
	exemplars, _ := mnist.Load()
	pool, err := batching.NewPool(batching.Options{Workers: 1})
	if err != nil {
		return err
	}
	defer pool.Close()
	b, err := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 32}, mnist.NewModel(exemplars).Classify)
	if err != nil {
		return err
	}
	server, err := digits.Serve(nc, b, batchingnats.ServerOptions{})
	if err != nil {
		return err
	}
	fmt.Fprintln(out, "serving", digits.Name)
	<-ctx.Done()

	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	err = errors.Join(server.Shutdown(ctx), pool.Shutdown(ctx))
	fmt.Fprintf(out, "answered %d images, in batches of %.1f\n", b.Stats().Items, b.Stats().MeanBatchSize())
	return err
}
