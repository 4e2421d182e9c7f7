package batchingotel

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/metrics"
)

// A meter has the instruments of one pool.
type meter struct {
	meter      metric.Meter
	ofPool     attribute.KeyValue
	histograms []metric.Float64Histogram // like metrics.Histograms
	scalars    map[*metrics.Metric]metric.Float64Observable

	ofQueue map[string][]metric.RecordOption // only record and forget use it, and they take turns
}

func newMeter(from metric.Meter, ofPool attribute.KeyValue) (*meter, error) {
	m := &meter{
		meter: from, ofPool: ofPool,
		scalars: map[*metrics.Metric]metric.Float64Observable{}, ofQueue: map[string][]metric.RecordOption{},
	}
	var errs []error
	for _, h := range metrics.Histograms {
		histogram, err := from.Float64Histogram(h.Name,
			metric.WithUnit(h.Unit), metric.WithDescription(h.Help), metric.WithExplicitBucketBoundaries(h.Bounds...))
		m.histograms, errs = append(m.histograms, histogram), append(errs, err)
	}
	for _, s := range metrics.Scalars {
		var err error
		if unit, help := metric.WithUnit(s.Unit), metric.WithDescription(s.Help); s.Counter {
			m.scalars[s], err = from.Float64ObservableCounter(s.Name, unit, help)
		} else {
			m.scalars[s], err = from.Float64ObservableGauge(s.Name, unit, help)
		}
		errs = append(errs, err)
	}
	return m, errors.Join(errs...)
}

// record takes the context of the batch's span, for exemplars.
func (m *meter) record(ctx context.Context, e batching.BatchEvent) {
	ofQueue, ok := m.ofQueue[e.Queue]
	if !ok {
		ofQueue = []metric.RecordOption{metric.WithAttributes(m.ofPool, queueAttribute(e.Queue))}
		m.ofQueue[e.Queue] = ofQueue
	}
	for i, h := range m.histograms {
		h.Record(ctx, metrics.Histograms[i].Of(e), ofQueue...)
	}
}

func (m *meter) forget(queue string) { delete(m.ofQueue, queue) }

// readFrom makes each collection read the counters and gauges.
func (m *meter) readFrom(observation *batching.Observation) (metric.Registration, error) {
	var instruments []metric.Observable
	for _, instrument := range m.scalars {
		instruments = append(instruments, instrument)
	}
	return m.meter.RegisterCallback(func(_ context.Context, out metric.Observer) error {
		snapshot := observation.Snapshot()
		metrics.Read(&snapshot, func(s *metrics.Metric, value float64, labels ...string) {
			attrs := []attribute.KeyValue{m.ofPool}
			for i, label := range labels {
				attrs = append(attrs, attribute.String(s.Labels[i], label))
			}
			out.ObserveFloat64(m.scalars[s], value, metric.WithAttributeSet(attribute.NewSet(attrs...)))
		})
		return nil
	}, instruments...)
}

func queueAttribute(queue string) attribute.KeyValue {
	return attribute.String(metrics.QueueLabel, metrics.Label(queue))
}
