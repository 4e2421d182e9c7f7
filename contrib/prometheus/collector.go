// Package batchingprom shows a [batching.Pool] to Prometheus:
//
//	prometheus.MustRegister(batchingprom.NewCollector(pool))
//
// docs/observability.md in the repository lists the metrics, and goes from symptoms to
// queries to options.
package batchingprom

import (
	"strings"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/metrics"
)

// A Collector has the metrics of one pool and its queues, present and future. Queues
// of one name share their series, which go away when the last of them has closed.
type Collector struct {
	observation *batching.Observation
	scalars     map[*metrics.Metric]*prometheus.Desc
	histograms  []histogram // like metrics.Histograms
	queues      sync.Map    // from a name to its []prometheus.Histogram, once it has had a batch
}

type histogram struct {
	vec   *prometheus.HistogramVec
	desc  *prometheus.Desc
	empty map[float64]uint64 // the buckets before the first batch
}

// NewCollector begins to observe the pool. To register several pools, give them
// different names.
func NewCollector(pool *batching.Pool) *Collector {
	c := &Collector{scalars: map[*metrics.Metric]*prometheus.Desc{}}
	ofPool := prometheus.Labels{metrics.PoolLabel: metrics.Label(pool.Name())}
	for _, m := range metrics.Scalars {
		c.scalars[m] = prometheus.NewDesc(nameOf(m), m.Help, m.Labels, ofPool)
	}
	for _, m := range metrics.Histograms {
		opts := prometheus.HistogramOpts{Name: nameOf(&m.Metric), Help: m.Help, ConstLabels: ofPool, Buckets: m.Bounds}
		h := histogram{
			vec:   prometheus.NewHistogramVec(opts, m.Labels),
			desc:  prometheus.NewDesc(opts.Name, m.Help, m.Labels, ofPool),
			empty: map[float64]uint64{},
		}
		for _, bound := range m.Bounds {
			h.empty[bound] = 0
		}
		c.histograms = append(c.histograms, h)
	}
	c.observation, _ = pool.Observe(batching.Observer{Batch: c.record, Closed: c.forget}) // fails only with Trace
	return c
}

// nameOf names a metric as OpenTelemetry's exporter for Prometheus would.
func nameOf(m *metrics.Metric) string {
	name := strings.ReplaceAll(m.Name, ".", "_")
	if m.Unit == metrics.Seconds {
		name += "_seconds"
	}
	if m.Counter {
		name += "_total"
	}
	return name
}

// Stop ends the observing of a pool that stays open. Unregister the collector too.
func (c *Collector) Stop() { c.observation.Stop() }

func (c *Collector) record(e batching.BatchEvent) {
	series := c.seriesOf(e.Queue)
	if series == nil {
		for _, h := range c.histograms {
			series = append(series, h.vec.WithLabelValues(metrics.Label(e.Queue)).(prometheus.Histogram))
		}
		c.queues.Store(e.Queue, series)
	}
	for i, h := range series {
		h.Observe(metrics.Histograms[i].Of(e))
	}
}

func (c *Collector) seriesOf(queue string) []prometheus.Histogram {
	found, _ := c.queues.Load(queue)
	series, _ := found.([]prometheus.Histogram)
	return series
}

func (c *Collector) forget(queue string) {
	c.queues.Delete(queue)
	for _, h := range c.histograms {
		h.vec.DeleteLabelValues(metrics.Label(queue))
	}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range c.scalars {
		descs <- desc
	}
	for _, h := range c.histograms {
		descs <- h.desc
	}
}

// Collect implements [prometheus.Collector].
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	s := c.observation.Snapshot()
	metrics.Read(&s, func(m *metrics.Metric, value float64, labels ...string) {
		kind := prometheus.GaugeValue
		if m.Counter {
			kind = prometheus.CounterValue
		}
		out <- prometheus.MustNewConstMetric(c.scalars[m], kind, value, labels...)
	})
	for queue := range s.Queues {
		series := c.seriesOf(queue)
		for i, h := range c.histograms {
			if series != nil {
				out <- series[i]
			} else { // so that rate() counts the first batches too
				out <- prometheus.MustNewConstHistogram(h.desc, 0, 0, h.empty, metrics.Label(queue))
			}
		}
	}
}
