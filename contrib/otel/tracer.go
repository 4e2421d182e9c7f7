package batchingotel

import (
	"context"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/metrics"
)

// A tracer makes the spans of one pool. It makes them afterwards, with their times,
// so that no worker waits for a span processor.
type tracer struct {
	tracer trace.Tracer
	ofPool attribute.KeyValue
}

// keepSampled is Observer.Trace. It keeps only the span's identity.
func keepSampled(ctx context.Context) context.Context {
	if span := trace.SpanContextFromContext(ctx); span.IsSampled() {
		return trace.ContextWithSpanContext(context.Background(), span)
	}
	return nil
}

// batch reports a batch and its callers' waits, and returns the context of its span.
func (t tracer) batch(e *batching.BatchEvent) context.Context {
	parent, opts := context.Background(), []trace.SpanStartOption{trace.WithTimestamp(e.Start)}
	if len(e.Callers) > 0 {
		links := make([]trace.Link, len(e.Callers))
		for i, caller := range e.Callers {
			links[i] = trace.LinkFromContext(caller.Context)
		}
		parent, opts = e.Callers[0].Context, append(opts, trace.WithLinks(links...))
	}
	ctx, span := t.tracer.Start(parent, "batching.batch", opts...)
	if span.IsRecording() {
		span.SetAttributes(t.ofPool, queueAttribute(e.Queue),
			attribute.String("reason", e.Reason.String()),
			attribute.Int("items", e.Items), attribute.Int("size", e.Size), attribute.Int("padding", e.Padding))
		if e.Device != "" {
			span.SetAttributes(attribute.String("device", metrics.Label(e.Device)))
		}
		end(span, e.Start.Add(e.Run), e.Err)
	}
	for _, caller := range e.Callers {
		t.wait(caller, e.Queue, e.Start, nil, trace.LinkFromContext(ctx))
	}
	return ctx
}

func (t tracer) unserved(e batching.UnservedEvent) { t.wait(e.Caller, e.Queue, e.End, e.Err) }

// wait reports a caller's wait, which ended at the given time.
func (t tracer) wait(caller batching.Caller, queue string, until time.Time, err error, batch ...trace.Link) {
	_, span := t.tracer.Start(caller.Context, "batching.wait", trace.WithTimestamp(until.Add(-caller.Wait)),
		trace.WithLinks(batch...), trace.WithAttributes(t.ofPool, queueAttribute(queue)))
	end(span, until, err)
}

func end(span trace.Span, at time.Time, err error) {
	if err != nil {
		span.SetStatus(codes.Error, strings.ToValidUTF8(err.Error(), "\uFFFD")) // or OTLP would refuse the whole export
	}
	span.End(trace.WithTimestamp(at))
}
