// Package batchingotel shows a [batching.Pool] to OpenTelemetry, as metrics and spans:
//
//	_, err := batchingotel.Observe(pool, batchingotel.Options{})
//
// Each batch is a span that links to its sampled callers. Each of those has the time
// that it waited as a span on its own trace, which links to the batch, or has the
// error with which it left the queue.
//
// A batch's span is a child of its first sampled caller, so that it is sampled
// whenever a caller's link needs it. Spans that the BatchFunc starts join that trace
// too. A batch without such a caller, as are all those of a Queue, is a root span, for
// the sampler to decide on.
//
// docs/observability.md in the repository lists the metrics.
package batchingotel

import (
	"errors"
	"fmt"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/metrics"
)

const scope = "github.com/batching/batching/contrib/otel"

// Options configures [Observe]. The zero value uses the global providers. To leave
// out metrics or spans, give a provider from OpenTelemetry's noop packages.
type Options struct {
	MeterProvider  metric.MeterProvider
	TracerProvider trace.TracerProvider
}

// An Observation reports on one pool.
type Observation struct {
	observation  *batching.Observation
	registration metric.Registration
}

// Observe reports on the pool and its queues, present and future. It fails if another
// observer traces the pool already.
//
// Close the pool before shutting the providers down, so that they get its last batches.
func Observe(pool *batching.Pool, opts Options) (*Observation, error) {
	if pool == nil {
		return nil, errors.New("batchingotel: the pool is nil")
	}
	if opts.MeterProvider == nil {
		opts.MeterProvider = otel.GetMeterProvider()
	}
	if opts.TracerProvider == nil {
		opts.TracerProvider = otel.GetTracerProvider()
	}
	ofPool := attribute.String(metrics.PoolLabel, metrics.Label(pool.Name()))
	m, err := newMeter(opts.MeterProvider.Meter(scope), ofPool)
	if err != nil {
		return nil, fmt.Errorf("batchingotel: %w", err)
	}
	t := tracer{opts.TracerProvider.Tracer(scope), ofPool}

	o := new(Observation)
	o.observation, err = pool.Observe(batching.Observer{
		Batch:    func(e batching.BatchEvent) { m.record(t.batch(&e), e) },
		Closed:   m.forget,
		Trace:    keepSampled,
		Unserved: t.unserved,
	})
	if err != nil {
		return nil, err
	}
	if o.registration, err = m.readFrom(o.observation); err != nil {
		o.observation.Stop()
		return nil, fmt.Errorf("batchingotel: %w", err)
	}
	return o, nil
}

// Stop ends the reporting, and lets go of the pool.
func (o *Observation) Stop() error {
	o.observation.Stop()
	return o.registration.Unregister()
}
