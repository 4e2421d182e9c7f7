package workload

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/cmd/batchtune/internal/flags"
	"github.com/batching/batching/cmd/batchtune/internal/trace"
	"github.com/batching/batching/sim"
)

// A Spec is what the user says about a model. Its flags are also the keys of a
// file of models, so that the two cannot differ.
type Spec struct {
	// Options has the name, what is fixed about the model, and what replay runs.
	Options       batching.QueueOptions
	LatencyTarget bool // Target is to be Options.LatencyTarget

	Target            time.Duration
	PerItem, PerBatch time.Duration
	Costs             []sim.Point // by size

	// Made-up arrivals, for want of a trace.
	Rate, Peak float64
	Burst      time.Duration
}

// ModelFlags defines the flags that describe a model and its load.
func (s *Spec) ModelFlags(fs *flag.FlagSet) {
	o := &s.Options
	fs.Func("name", "the `name` of the model's queue", func(name string) (err error) {
		o.Name, err = trace.ParseName(name)
		return err
	})
	flags.Duration(fs, &s.Target, "target", "the `latency` within which a request is on time (required)")
	flags.Duration(fs, &s.PerItem, "per-item", "the `time` that each item, or unit of size, adds to a batch")
	flags.Duration(fs, &s.PerBatch, "per-batch", "the `time` that a batch takes beside its items")
	fs.Func("costs", "a measured `table` in place of -per-item and -per-batch, as in 1=5ms,8=9ms,32=21ms", s.setCosts)
	flags.Number(fs, &o.MaxBatchSize, "max-batch", 1, trace.MaxSize, "MaxBatchSize: the largest `size` that the model takes")
	fs.Func("allowed-sizes", "AllowedSizes: the `sizes` for which the model is compiled, as in 1,8,32", s.setAllowedSizes)
	fs.BoolVar(&o.PadToLongest, "pad-to-longest", o.PadToLongest, "PadToLongest: the model pads each item to the longest in its batch")
	fs.BoolVar(&o.BucketByLength, "bucket-by-length", o.BucketByLength, "BucketByLength: batch only items of like sizes")
	flags.Number(fs, &o.MaxInFlight, "max-in-flight", 1, MaxWorkers, "MaxInFlight: the `number` of the model's batches that may run at once")
	flags.Number(fs, &o.Weight, "weight", 1, 1_000_000, "Weight: the model's `share` of the workers")
	flags.Number(fs, &s.Rate, "rate", 1e-3, 1e9, "without a trace: random arrivals at this many `requests` a second")
	flags.Number(fs, &s.Peak, "peak", 1, 1000, "with -rate: arrivals come in bursts of this `factor` times the rate")
	flags.Duration(fs, &s.Burst, "burst", "with -peak: the mean `length` of a burst")
}

// SettingFlags defines the flags for the options that tune searches.
func (s *Spec) SettingFlags(fs *flag.FlagSet) {
	flags.Duration(fs, &s.Options.BatchTimeout, "timeout", "BatchTimeout: the `time` for which a batch may wait to fill")
	flags.Number(fs, &s.Options.MaxEnqueuedBatches, "max-enqueued", 1, 1_000_000_000, "MaxEnqueuedBatches: the `number` of batches that may wait")
	fs.BoolVar(&s.LatencyTarget, "latency-target", s.LatencyTarget, "use the target as the queue's LatencyTarget")
}

func (s *Spec) setCosts(table string) error {
	s.Costs = nil
	for entry := range strings.SplitSeq(table, ",") {
		sizeText, timeText, _ := strings.Cut(entry, "=")
		size, sizeErr := flags.ParseNumber(sizeText, 1, trace.MaxSize)
		took, timeErr := flags.ParseDuration(timeText)
		if sizeErr != nil || timeErr != nil {
			return fmt.Errorf("%q is not a size and its time, as in 8=9ms", entry)
		}
		s.Costs = append(s.Costs, sim.Point{Size: size, Time: took})
	}
	slices.SortFunc(s.Costs, func(a, b sim.Point) int { return a.Size - b.Size })
	_, err := sim.Table(s.Costs)
	return err
}

func (s *Spec) setAllowedSizes(list string) error {
	var sizes []int
	for entry := range strings.SplitSeq(list, ",") {
		size, err := flags.ParseNumber(entry, 1, trace.MaxSize)
		if err != nil {
			return fmt.Errorf("%q: %w", entry, err)
		}
		sizes = append(sizes, size)
	}
	slices.Sort(sizes)
	s.Options.AllowedSizes = slices.Compact(sizes)
	return nil
}

// Check returns an error if something is missing from s, or contradicts the rest.
func (s *Spec) Check() error {
	line := s.PerItem > 0 || s.PerBatch > 0
	switch {
	case line && s.Costs != nil:
		return errors.New("give either costs, or per-item and per-batch, but not both")
	case !line && s.Costs == nil:
		return errors.New("the cost of a batch is missing; give -per-item and -per-batch, or -costs")
	case s.Target == 0:
		return errors.New("the latency target is missing; give -target, as in 50ms")
	case (s.Peak > 1) != (s.Burst > 0), s.Burst > 0 && s.Rate == 0:
		return errors.New("bursts need all of -rate, a -peak above 1, and -burst")
	case s.Burst > 0 && s.Burst.Seconds()*s.Peak*s.Rate < 0.1:
		return fmt.Errorf("a -burst of %v is too short to hold any requests", s.Burst)
	default:
		return nil
	}
}

func (s *Spec) cost() (sim.Cost, error) {
	if s.Costs != nil {
		return sim.Table(s.Costs)
	}
	return sim.Line(s.PerItem, s.PerBatch), nil
}
