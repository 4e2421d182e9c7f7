package batchingnats_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
)

func ExampleJobs() {
	js, disconnect := jobExampleJetStream()
	defer disconnect()
	ctx, stop := context.WithCancel(context.Background())

	// Every process opens the jobs of the same model.
	lengths := batchingnats.Model[string, int]{Name: "lengths/v1"}
	jobs, err := lengths.OpenJobs(ctx, js, batchingnats.JobOptions{})
	jobMust(err)

	// A worker runs them through its batcher.
	pool, err := batching.NewPool(batching.Options{Workers: 1})
	jobMust(err)
	defer pool.Close()
	b, err := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 32},
		func(_ context.Context, texts []string) (out []int, err error) {
			for _, text := range texts {
				if text == "" {
					return nil, errors.New("a text is empty")
				}
				out = append(out, len(text))
			}
			return out, nil
		})
	jobMust(err)
	var worker sync.WaitGroup
	worker.Go(func() { jobMust(jobs.Work(ctx, b, batchingnats.WorkOptions{RetryDelay: time.Millisecond})) })
	defer worker.Wait()
	defer stop()

	// Anyone submits them, and reads what became of them.
	_, err = jobs.SubmitAll(ctx, maps.All(map[string]string{"a.txt": "hello", "b.txt": "", "c.txt": "hi"}))
	jobMust(err)
	jobMust(jobs.Wait(ctx))
	results := map[string]int{}
	for result, err := range jobs.Results(ctx) {
		jobMust(err)
		results[result.ID] = result.Value
	}
	fmt.Println(results)
	for job, err := range jobs.SetAside(ctx) {
		jobMust(err)
		fmt.Printf("%s, after %d attempts: %v\n", job.ID, job.Attempts, job.Err)
	}

	// Output:
	// map[a.txt:5 c.txt:2]
	// b.txt, after 3 attempts: a text is empty
}

// jobExampleJetStream stands in for a connection to your own NATS.
func jobExampleJetStream() (js jetstream.JetStream, disconnect func()) {
	dir, err := os.MkdirTemp("", "jobs")
	jobMust(err)
	s, err := server.NewServer(&server.Options{DontListen: true, NoSigs: true, JetStream: true, StoreDir: dir})
	jobMust(err)
	s.Start()
	nc, err := nats.Connect("", nats.InProcessServer(s), nats.Timeout(time.Minute))
	jobMust(err)
	js, err = jetstream.New(nc)
	jobMust(err)
	return js, func() {
		nc.Close()
		s.Shutdown()
		s.WaitForShutdown()
		jobMust(os.RemoveAll(dir))
	}
}

func jobMust(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
