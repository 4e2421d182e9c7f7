package main

import (
	"context"
	"fmt"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
	"github.com/batching/batching/benchmarks/internal/load"
)

// observedRow gives every caller a span, as a server's middleware would. The bound is
// for full batches.
func observedRow(callers int, timeout time.Duration, bound contest.Bound) contest.Row {
	const plain, prometheus, otel = "unobserved", "prometheus", "otel"
	w := roundTrip(callers, timeout)
	w.Parent = trace.ContextWithSpanContext(context.Background(),
		trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{1}, SpanID: trace.SpanID{1}}))
	return contest.Row{
		Name:    fmt.Sprintf("observed/%d", callers),
		Title:   fmt.Sprintf("Do with metrics on and tracing sampled out, %s, timeout %v", count(callers, "caller"), timeout),
		Metrics: throughput,
		Contestants: []contest.Contestant{
			{Name: plain, Turn: w.Turn(entrant.Batching.NewService)},
			{Name: prometheus, Turn: w.Turn(entrant.WithPrometheus)},
			{Name: otel, Turn: w.Turn(entrant.WithOpenTelemetry)},
		},
		Targets: []contest.Target{
			{Figure: contest.Ratio(load.NsPerItem, prometheus, plain), Bound: bound},
			{Figure: contest.Ratio(load.NsPerItem, otel, plain), Bound: bound},
		},
	}
}
