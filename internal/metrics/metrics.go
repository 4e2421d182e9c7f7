// Package metrics defines the metrics that contrib/prometheus and contrib/otel both
// export. Those modules may be older than this one in a user's build, so what is
// exported here may only be added to.
package metrics

import (
	"strconv"
	"unicode/utf8"

	"github.com/batching/batching"
)

// Seconds is the Unit of times. Other units only name what is counted.
const Seconds = "s"

// The labels that say whose a series is. Every metric has the first.
const (
	PoolLabel  = "pool"
	QueueLabel = "queue"
)

// A Metric is named and described in the style of OpenTelemetry.
type Metric struct {
	Name, Unit, Help string
	Labels           []string // beside PoolLabel
	Counter          bool     // it only rises
}

// Label returns a name as a label's value, which must be UTF-8.
func Label(name string) string {
	if utf8.ValidString(name) {
		return name
	}
	return strconv.Quote(name)
}

// A Histogram takes one value from each batch.
type Histogram struct {
	Metric
	Bounds []float64
	Of     func(batching.BatchEvent) float64
}

var (
	sizes = []float64{0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 65536}
	times = []float64{
		10e-6, 25e-6, 50e-6, 100e-6, 250e-6, 500e-6, 1e-3, 2.5e-3, 5e-3, 10e-3, 25e-3, 50e-3,
		0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60,
	}
)

// Histograms are all by queue.
var Histograms = []Histogram{
	{
		Metric{"batching.batch.size", "{unit}", "Summed sizes of the items of a batch, without padding.", byQueue, false},
		sizes[1:], func(e batching.BatchEvent) float64 { return float64(e.Size) },
	},
	{
		Metric{"batching.batch.padding", "{unit}", "What padding added to the size of a batch.", byQueue, false},
		sizes, func(e batching.BatchEvent) float64 { return float64(e.Padding) },
	},
	{
		Metric{"batching.batch.wait", Seconds, "Time from the first arrival in a batch until a worker took it.", byQueue, false},
		times, func(e batching.BatchEvent) float64 { return e.Wait.Seconds() },
	},
	{
		Metric{"batching.batch.run", Seconds, "Time for which a batch held its worker.", byQueue, false},
		times, func(e batching.BatchEvent) float64 { return e.Run.Seconds() },
	},
}
