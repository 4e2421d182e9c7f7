package batchingotel_test

import (
	"context"
	"fmt"
	"log"

	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/batching/batching"
	batchingotel "github.com/batching/batching/contrib/otel"
)

func ExampleObserve() {
	exporter := tracetest.NewInMemoryExporter() // stands for your own
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSyncer(exporter))

	pool, err := batching.NewPool(batching.Options{Name: "gpus", Workers: 1})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := batchingotel.Observe(pool, batchingotel.Options{TracerProvider: tracers}); err != nil {
		log.Fatal(err)
	}
	b, err := batching.NewBatcher(pool, batching.QueueOptions{Name: "echo"},
		func(_ context.Context, in []string) ([]string, error) { return in, nil })
	if err != nil {
		log.Fatal(err)
	}

	ctx, request := tracers.Tracer("server").Start(context.Background(), "request")
	if _, err := b.Do(ctx, "hello"); err != nil {
		log.Fatal(err)
	}
	request.End()
	if err := pool.Close(); err != nil { // before the provider is shut down
		log.Fatal(err)
	}

	for _, span := range exporter.GetSpans() {
		if span.Parent.Equal(request.SpanContext()) {
			fmt.Println(span.Name, "is a child of the request; links:", len(span.Links))
		}
	}
	// Output:
	// batching.batch is a child of the request; links: 1
	// batching.wait is a child of the request; links: 1
}
