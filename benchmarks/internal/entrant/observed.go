package entrant

import (
	"errors"

	"github.com/prometheus/client_golang/prometheus"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/batching/batching"
	batchingotel "github.com/batching/batching/contrib/otel"
	batchingprom "github.com/batching/batching/contrib/prometheus"
)

// WithPrometheus is the service of [Batching] with a registered collector.
var WithPrometheus = observed(func(pool *batching.Pool) error {
	return prometheus.NewRegistry().Register(batchingprom.NewCollector(pool))
})

// WithOpenTelemetry is the service of [Batching], reporting to the SDK. Spans are
// recorded only under a sampled caller, and are not exported.
var WithOpenTelemetry = observed(func(pool *batching.Pool) error {
	_, err := batchingotel.Observe(pool, batchingotel.Options{
		MeterProvider:  sdkmetric.NewMeterProvider(sdkmetric.WithReader(sdkmetric.NewManualReader())),
		TracerProvider: sdktrace.NewTracerProvider(sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.NeverSample()))),
	})
	return err
})

func observed(observe func(*batching.Pool) error) ServiceMaker {
	return func(c Config, f BatchFunc) (Service, error) {
		pool, b, err := NewBatcher(c, f)
		if err != nil {
			return Service{}, err
		}
		if err := observe(pool); err != nil {
			return Service{}, errors.Join(err, pool.Close())
		}
		return Service{Do: b.Do, Close: pool.Close}, nil
	}
}
