package batchingnats_test

import (
	"context"
	"fmt"
	"os"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
)

// jobPhases are the three parts of a job's life, each for b.N jobs.
type jobPhases struct{ submit, work, read func() }

// jobMeasure runs the phases one after the other, against a server in its own process.
// Choose the number of jobs with -benchtime 100000x.
func jobMeasure(b *testing.B, prepare func(jetstream.JetStream, *batchingnats.Jobs[int, int]) jobPhases) {
	b.Helper()
	process, js := jobSpawnServer(b, b.TempDir())
	phases := prepare(js, jobOpen(b, js, jobModel, batchingnats.JobOptions{}))

	var peak uint64
	var sampler sync.WaitGroup
	ctx, stop := context.WithCancel(b.Context())
	defer stop()
	sampler.Go(func() {
		for live := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}; ctx.Err() == nil; time.Sleep(10 * time.Millisecond) {
			metrics.Read(live)
			peak = max(peak, live[0].Value.Uint64())
		}
	})
	b.ResetTimer()
	for i, phase := range []func(){phases.submit, phases.work, phases.read} {
		start := time.Now()
		phase()
		b.ReportMetric(float64(b.N)/time.Since(start).Seconds(), []string{"submit/s", "work/s", "read/s"}[i])
	}
	b.StopTimer()
	stop()
	sampler.Wait()
	b.ReportMetric(float64(peak)/(1<<20), "heap-MiB")
	if status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", process.Pid)); err == nil {
		var kib float64
		_, resident, _ := strings.Cut(string(status), "VmHWM:")
		_, _ = fmt.Sscan(resident, &kib)
		b.ReportMetric(kib/1024, "server-MiB")
	}
}

func BenchmarkJobs(b *testing.B) {
	ctx := jobContext(b)
	jobMeasure(b, func(_ jetstream.JetStream, jobs *batchingnats.Jobs[int, int]) jobPhases {
		return jobPhases{
			submit: func() { jobSubmit(b, jobs, b.N) },
			work: func() {
				var items atomic.Int64
				all := make(chan struct{})
				batcher := soloBatcher(b, batching.QueueOptions{MaxBatchSize: 32}, func(ctx context.Context, in []int) ([]int, error) {
					if items.Add(int64(len(in))) == int64(b.N) {
						close(all)
					}
					return jobDouble(ctx, in)
				})
				worker := jobWork(b, jobs, batcher, batchingnats.WorkOptions{})
				<-all
				require.NoError(b, jobs.Wait(ctx))
				require.NoError(b, worker.stop())
				b.ReportMetric(batcher.Stats().MeanBatchSize(), "items/batch")
			},
			read: func() {
				n := 0
				for _, err := range jobs.Results(ctx) {
					if err == nil {
						n++
					}
				}
				require.Equal(b, b.N, n)
			},
		}
	})
}

// BenchmarkJobsFloor moves the same messages through the same streams with package jetstream
// alone: it has no codec, batcher, retry or look for an earlier result.
func BenchmarkJobsFloor(b *testing.B) {
	ctx, ifAbsent := jobContext(b), jetstream.WithExpectLastSequencePerSubject(0)
	jobMeasure(b, func(js jetstream.JetStream, jobs *batchingnats.Jobs[int, int]) jobPhases {
		consumer, err := jobStreamOf(b, js, "jobs").Consumer(ctx, "workers")
		require.NoError(b, err)
		results := jobStreamOf(b, js, "results")
		var left atomic.Int64
		left.Store(int64(b.N))
		loop := func() {
			const size = 256
			for n := left.Add(-size) + size; n > 0; n = left.Add(-size) + size {
				batch, err := consumer.Fetch(int(min(n, size)))
				jobMust(err)
				var msgs []jetstream.Msg
				var stored []jetstream.PubAckFuture
				for msg := range batch.Messages() {
					future, err := js.PublishAsync(strings.Replace(msg.Subject(), "jobs", "results", 1), msg.Data(), ifAbsent)
					jobMust(err)
					msgs, stored = append(msgs, msg), append(stored, future)
				}
				for i, msg := range msgs {
					<-stored[i].Ok()
					jobMust(msg.Ack())
				}
			}
		}
		return jobPhases{
			submit: func() {
				for id := range jobNumbers(b.N) {
					_, err := js.PublishAsync("batching.v1.jobs.doubler."+id, []byte(id), ifAbsent, jetstream.WithStallWait(time.Minute))
					jobMust(err)
				}
				<-js.PublishAsyncComplete()
			},
			work: func() {
				var loops sync.WaitGroup
				for range 4 {
					loops.Go(loop)
				}
				loops.Wait()
				require.NoError(b, jobs.Wait(ctx))
			},
			read: func() {
				reader, err := results.OrderedConsumer(ctx, jetstream.OrderedConsumerConfig{})
				require.NoError(b, err)
				msgs, err := reader.Messages()
				require.NoError(b, err)
				defer msgs.Stop()
				for range b.N {
					_, err := msgs.Next()
					jobMust(err)
				}
			},
		}
	})
}

// BenchmarkJobsBusyModel reports how busy a worker keeps a model that takes 2 ms a batch.
func BenchmarkJobsBusyModel(b *testing.B) {
	for _, every := range []int{0, 1000, 100} {
		b.Run("poisoned="+strconv.Itoa(every), func(b *testing.B) {
			_, js := jobSpawnServer(b, b.TempDir())
			jobs := jobOpen(b, js, jobModel, batchingnats.JobOptions{})
			jobSubmit(b, jobs, b.N)
			var first, last time.Time
			batcher := soloBatcher(b, batching.QueueOptions{MaxBatchSize: 32}, func(ctx context.Context, in []int) ([]int, error) {
				if first.IsZero() {
					first = time.Now()
				}
				time.Sleep(2 * time.Millisecond)
				last = time.Now()
				for _, n := range in {
					if every > 0 && n%every == every/2 {
						return nil, errJobPoisoned
					}
				}
				return jobDouble(ctx, in)
			})
			b.ResetTimer()
			jobWork(b, jobs, batcher, jobHasty)
			require.NoError(b, jobs.Wait(jobContext(b)))
			assert.NoError(b, batcher.Close())
			stats, took := batcher.Stats(), last.Sub(first).Seconds()
			b.ReportMetric(float64(b.N)/took, "jobs/s")
			b.ReportMetric(stats.MeanBatchSize(), "items/batch")
			b.ReportMetric(100*stats.RunTime.Seconds()/took, "%busy")
		})
	}
}

// BenchmarkJobsRoundTrip is one job at a time, from Submit to Result.
func BenchmarkJobsRoundTrip(b *testing.B) {
	_, js := jobSpawnServer(b, b.TempDir())
	ctx, jobs := jobContext(b), jobOpen(b, js, jobModel, batchingnats.JobOptions{})
	jobWork(b, jobs, soloBatcher(b, batching.QueueOptions{}, jobDouble), batchingnats.WorkOptions{})
	for i := 0; b.Loop(); i++ {
		require.NoError(b, jobs.Submit(ctx, strconv.Itoa(i), i))
		_, err := jobs.Result(ctx, strconv.Itoa(i))
		require.NoError(b, err)
	}
}
