package batchingotel_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdkmetric "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"
	"go.uber.org/goleak"

	"github.com/batching/batching"
	batchingotel "github.com/batching/batching/contrib/otel"
	"github.com/batching/batching/internal/metrics"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// A rig is a pool that reports to the real SDK.
type rig struct {
	t           *testing.T
	pool        *batching.Pool
	observation *batchingotel.Observation
	reader      *sdkmetric.ManualReader
	recorder    *tracetest.SpanRecorder
	tracer      trace.Tracer
}

func newRig(t *testing.T, roots sdktrace.Sampler, reading ...sdkmetric.ManualReaderOption) *rig {
	t.Helper()
	r := &rig{t: t, reader: sdkmetric.NewManualReader(reading...), recorder: tracetest.NewSpanRecorder()}
	tracers := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(r.recorder), sdktrace.WithSampler(sdktrace.ParentBased(roots)))
	r.tracer = tracers.Tracer("test")
	var err error
	r.pool, err = batching.NewPool(batching.Options{Name: "p", Devices: []batching.Device{{Name: "gpu"}}})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.pool.Close()) })
	r.observation, err = batchingotel.Observe(r.pool, batchingotel.Options{
		MeterProvider: sdkmetric.NewMeterProvider(sdkmetric.WithReader(r.reader)), TracerProvider: tracers,
	})
	require.NoError(t, err)
	return r
}

// batcher waits 3 s for its batches, which take 2 s and fail on a negative item.
func (r *rig) batcher() *batching.Batcher[int, int] {
	opts := batching.QueueOptions{Name: "m", AllowedSizes: []int{4}, BatchTimeout: 3 * time.Second}
	b, err := batching.NewBatcher(r.pool, opts, func(ctx context.Context, in []int) ([]int, error) {
		_, span := r.tracer.Start(ctx, "model")
		defer span.End()
		if time.Sleep(2 * time.Second); in[0] < 0 {
			return nil, errors.New("bad \xff")
		}
		return in, nil
	})
	require.NoError(r.t, err)
	return b
}

func (r *rig) spans(name string) []sdktrace.ReadOnlySpan {
	synctest.Wait()
	return slices.DeleteFunc(r.recorder.Ended(), func(s sdktrace.ReadOnlySpan) bool { return s.Name() != name })
}

// collect returns each series as its name and attribute values, without the prefix. A
// histogram is its sum.
func (r *rig) collect() map[string]float64 {
	synctest.Wait()
	var data metricdata.ResourceMetrics
	require.NoError(r.t, r.reader.Collect(r.t.Context(), &data))
	all := map[string]float64{}
	for _, scope := range data.ScopeMetrics {
		for _, m := range scope.Metrics {
			set := func(attrs attribute.Set, value float64) {
				words := []string{strings.TrimPrefix(m.Name, "batching.")}
				for _, a := range attrs.ToSlice() {
					words = append(words, a.Value.AsString())
				}
				all[strings.Join(words, " ")] = value
			}
			var points []metricdata.DataPoint[float64]
			switch data := m.Data.(type) {
			case metricdata.Sum[float64]:
				points = data.DataPoints
			case metricdata.Gauge[float64]:
				points = data.DataPoints
			case metricdata.Histogram[float64]:
				for _, p := range data.DataPoints {
					set(p.Attributes, p.Sum)
				}
			}
			for _, p := range points {
				set(p.Attributes, p.Value)
			}
		}
	}
	return all
}

// upstream returns the context of a request whose sender has decided on sampling.
func upstream(ctx context.Context, id byte, sampled bool) (context.Context, trace.SpanContext) {
	span := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{id}, SpanID: trace.SpanID{id}, TraceFlags: trace.TraceFlags(0).WithSampled(sampled), Remote: true,
	})
	return trace.ContextWithSpanContext(ctx, span), span
}

func linked(s sdktrace.ReadOnlySpan) (to []trace.SpanContext) {
	for _, link := range s.Links() {
		to = append(to, link.SpanContext)
	}
	return to
}

func TestBatchLinksToItsCallersWhoHaveTheirWaits(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sdktrace.NeverSample())
		b, began := r.batcher(), time.Now()
		var callers sync.WaitGroup
		var spans []trace.SpanContext
		for i, sampled := range []bool{false, true, true} {
			ctx, span := upstream(t.Context(), byte(i+1), sampled)
			spans = append(spans, span)
			callers.Go(func() { _, _ = b.Do(ctx, 1) })
			time.Sleep(time.Second - time.Millisecond)
		}
		callers.Wait()

		require.Len(t, r.spans("batching.batch"), 1)
		batch := r.spans("batching.batch")[0]
		assert.Equal(t, spans[1:], linked(batch))
		assert.Equal(t, spans[1], batch.Parent())
		assert.Equal(t, 3*time.Second, batch.StartTime().Sub(began))
		assert.Equal(t, 5*time.Second, batch.EndTime().Sub(began))
		assert.ElementsMatch(t, []attribute.KeyValue{
			attribute.String("pool", "p"), attribute.String("queue", "m"), attribute.String("device", "gpu"),
			attribute.String("reason", "timeout"), attribute.Int("items", 3), attribute.Int("size", 3), attribute.Int("padding", 1),
		}, batch.Attributes())

		require.Len(t, r.spans("batching.wait"), 2)
		for i, wait := range r.spans("batching.wait") {
			assert.Equal(t, spans[i+1], wait.Parent())
			assert.Equal(t, []trace.SpanContext{batch.SpanContext()}, linked(wait))
			assert.Equal(t, time.Duration(i+1)*(time.Second-time.Millisecond), wait.StartTime().Sub(began))
			assert.True(t, wait.EndTime().Equal(batch.StartTime()))
		}

		require.Len(t, r.spans("model"), 1)
		assert.Equal(t, spans[1], r.spans("model")[0].Parent())
	})
}

func TestSamplerDecidesOnABatchWithoutSampledCallers(t *testing.T) {
	for want, sampler := range []sdktrace.Sampler{sdktrace.NeverSample(), sdktrace.AlwaysSample()} {
		synctest.Test(t, func(t *testing.T) {
			r := newRig(t, sampler)
			_, err := r.batcher().Do(t.Context(), 1)
			require.NoError(t, err)
			assert.Len(t, r.spans("batching.batch"), want)
			assert.Empty(t, r.spans("batching.wait"))
		})
	}
}

func TestFailuresAreOnTheSpans(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sdktrace.AlwaysSample())
		b := r.batcher()
		ctx, caller := upstream(t.Context(), 1, true)
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_, err := b.Do(ctx, 1)
		require.ErrorIs(t, err, context.DeadlineExceeded)
		require.Len(t, r.spans("batching.wait"), 1)
		wait := r.spans("batching.wait")[0]
		assert.Equal(t, caller, wait.Parent())
		assert.Equal(t, time.Second, wait.EndTime().Sub(wait.StartTime()))
		assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: err.Error()}, wait.Status())

		_, err = b.Do(t.Context(), -1)
		require.Error(t, err)
		assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "bad \uFFFD"}, r.spans("batching.batch")[0].Status())
	})
}

func TestMetricsSayWhatThePoolDid(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sdktrace.NeverSample())
		b := r.batcher()
		_, err := b.DoMany(t.Context(), []int{1, 2, 3})
		require.NoError(t, err)
		_, err = b.TryDoMany(t.Context(), make([]int, 100))
		require.ErrorIs(t, err, batching.ErrTaskTooLarge)

		got := r.collect()
		assert.Subset(t, got, map[string]float64{
			"batch.size p m": 3, "batch.padding p m": 1, "batch.wait p m": 3, "batch.run p m": 2,
			"batches p m timeout": 1, "items.refused p m too_large": 100, "queue.depth p m": 0,
			"workers p": 1, "workers.run p": 2, "device.run gpu p": 2,
		})
		names := map[string]bool{}
		for series := range got {
			names[strings.Fields(series)[0]] = true
		}
		assert.Len(t, names, len(metrics.Scalars)+len(metrics.Histograms))

		require.NoError(t, b.Close())
		assert.NotContains(t, r.collect(), "batches p m timeout")
		require.NoError(t, r.observation.Stop())
		assert.NotContains(t, r.collect(), "workers p")
	})
}

func TestDeltaReaderForgetsAClosedQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t, sdktrace.NeverSample(), sdkmetric.WithTemporalitySelector(sdkmetric.DeltaTemporalitySelector))
		b := r.batcher()
		_, err := b.Do(t.Context(), 1)
		require.NoError(t, errors.Join(err, b.Close()))
		assert.Contains(t, r.collect(), "batch.size p m")
		for series := range r.collect() {
			assert.NotContains(t, strings.Fields(series), "m")
		}
	})
}

func TestPoolIsTracedOnlyOnce(t *testing.T) {
	r := newRig(t, sdktrace.NeverSample())
	_, err := batchingotel.Observe(r.pool, batchingotel.Options{})
	require.ErrorContains(t, err, "already has an observer that traces")
	require.NoError(t, r.observation.Stop())
	again, err := batchingotel.Observe(r.pool, batchingotel.Options{})
	require.NoError(t, err)
	require.NoError(t, again.Stop())
}
