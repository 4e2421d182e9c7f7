package batchingnats_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
)

var (
	asBytes = batchingnats.Codec[[]byte]{
		Encode: func(b []byte) ([]byte, error) { return b, nil },
		Decode: func(b []byte) ([]byte, error) { return b, nil },
	}
	bytesEcho = batchingnats.Model[[]byte, []byte]{Name: "bytes", Inputs: asBytes, Outputs: asBytes}
	jsonEcho  = batchingnats.Model[int, int]{Name: "json"}
)

func echo[T any](_ context.Context, in []T) ([]T, error) { return in, nil }

// The role takes the URL of NATS, and echoes through batchers and bare.
func init() {
	roles["echo"] = func(args []string) (func() error, error) {
		nc, err := nats.Connect(args[0])
		if err != nil {
			return nil, err
		}
		if _, err := nc.QueueSubscribe("bare", "bare", func(msg *nats.Msg) { _ = msg.Respond(msg.Data) }); err != nil {
			return nil, err
		}
		if err := serveEcho(nc, bytesEcho); err != nil {
			return nil, err
		}
		return nc.Drain, serveEcho(nc, jsonEcho)
	}
}

func serveEcho[T any](nc *nats.Conn, m batchingnats.Model[T, T]) error {
	pool, err := batching.NewPool(batching.Options{Workers: 1})
	if err != nil {
		return err
	}
	b, err := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 32}, echo[T])
	if err != nil {
		return err
	}
	_, err = m.Serve(nc, b, batchingnats.ServerOptions{})
	return err
}

// perCall keeps callers busy for a turn, and returns the time that they take a call together.
func perCall(b *testing.B, callers int, turn time.Duration, call func(context.Context) error) float64 {
	b.Helper()
	var calls atomic.Int64
	var running sync.WaitGroup
	start := time.Now()
	for range callers {
		running.Go(func() {
			for ; time.Since(start) < turn; calls.Add(1) {
				ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
				if err := call(ctx); err != nil {
					b.Error(err)
				}
				cancel()
			}
		})
	}
	running.Wait()
	return float64(time.Since(start).Nanoseconds()) / float64(calls.Load())
}

func median(all []float64) float64 { return slices.Sorted(slices.Values(all))[len(all)/2] }

// BenchmarkDo takes turns between Do and a bare request to the same other process. An
// iteration is one turn of each.
func BenchmarkDo(b *testing.B) {
	ns := startNATS(b)
	natstest.Spawn(b, "echo", ns.ClientURL())
	nc := natstest.Connect(b, ns)
	viaBytes, viaJSON := connect(b, ns, bytesEcho, batchingnats.ClientOptions{}), connect(b, ns, jsonEcho, batchingnats.ClientOptions{})
	for _, callers := range []int{1, 64} {
		for _, size := range []int{0, 1 << 10, 128 << 10} {
			name, payload := fmt.Sprintf("%dKiB", size>>10), make([]byte, size)
			do := func(ctx context.Context) error { _, err := viaBytes.Do(ctx, payload); return err }
			if size == 0 {
				name, payload = "json", []byte("12345")
				do = func(ctx context.Context) error { _, err := viaJSON.Do(ctx, 12345); return err }
			}
			bare := func(ctx context.Context) error { _, err := nc.RequestWithContext(ctx, "bare", payload); return err }
			b.Run(fmt.Sprintf("callers=%d/%s", callers, name), func(b *testing.B) {
				var ours, theirs, ratios []float64
				for b.Loop() {
					our, their := perCall(b, callers, 50*time.Millisecond, do), perCall(b, callers, 50*time.Millisecond, bare)
					ours, theirs, ratios = append(ours, our), append(theirs, their), append(ratios, our/their)
				}
				b.ReportMetric(median(ours), "ns/op")
				b.ReportMetric(median(theirs), "ns/bare")
				b.ReportMetric(median(ratios), "×bare")
			})
		}
	}
}

func BenchmarkDoMany(b *testing.B) {
	ns := startNATS(b)
	natstest.Spawn(b, "echo", ns.ClientURL())
	c := connect(b, ns, jsonEcho, batchingnats.ClientOptions{})
	for _, n := range []int{100, 10_000, 100_000, 1_000_000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			in, _ := upTo(n)
			b.ReportAllocs()
			for b.Loop() {
				_, err := c.DoMany(b.Context(), in)
				require.NoError(b, err)
			}
			b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*n), "ns/item")
		})
	}
}

// BenchmarkSimulatedGPUs compares one worker process with eight. The model is simulated:
// a batch of up to 32 sleeps for 20 ms. Each worker has 128 callers, or one long DoMany
// has them all.
func BenchmarkSimulatedGPUs(b *testing.B) {
	const turn = 3 * time.Second
	for _, method := range []string{"Do", "DoMany"} {
		var alone float64
		for _, workers := range []int{1, 8} {
			b.Run(fmt.Sprintf("%s/workers=%d", method, workers), func(b *testing.B) {
				ns := startNATS(b)
				for range workers {
					spawnWorker(b, ns, 20*time.Millisecond)
				}
				c := connect(b, ns, fleet, batchingnats.ClientOptions{})
				callers, items, call := 128*workers, 1, func(ctx context.Context) error { _, err := c.Do(ctx, 1); return err }
				if method == "DoMany" {
					callers, items = 1, 5000*workers
					call = func(ctx context.Context) error { _, err := c.DoMany(ctx, make([]int, items)); return err }
				}
				var rates []float64
				for b.Loop() {
					rates = append(rates, 1e9*float64(items)/perCall(b, callers, turn, call))
				}
				if workers == 1 {
					alone = median(rates)
				} else if alone > 0 {
					b.ReportMetric(median(rates)/alone, "×one")
				}
				b.ReportMetric(median(rates), "items/s")
			})
		}
	}
}
