package batchingnats_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
)

func init() {
	roles["job server"] = jobServerRole
	roles["job worker"] = jobWorkerRole
}

// jobServerRole serves from a directory. It notes its URL there, and takes it again.
func jobServerRole(args []string) (func() error, error) {
	opts := server.Options{Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, JetStream: true, StoreDir: args[0]}
	note := filepath.Join(args[0], "url")
	if before, err := os.ReadFile(note); err == nil {
		opts.Port, _ = strconv.Atoi(string(before[strings.LastIndex(string(before), ":")+1:]))
	}
	s, err := server.NewServer(&opts)
	if err != nil {
		return nil, err
	}
	if s.Start(); !s.ReadyForConnections(time.Minute) {
		return nil, errors.New("the server did not start")
	}
	return func() error { s.Shutdown(); return nil }, os.WriteFile(note, []byte(s.ClientURL()), 0o600)
}

// jobWorkerRole works for the server at a URL. If a fault is named, its model stops in the
// "twentieth" batch or at the input "13", and creates a file to say that it is to be killed.
func jobWorkerRole(args []string) (func() error, error) {
	address, fault, file := args[0], args[1], args[2]
	nc, err := nats.Connect(address, jobReconnect...)
	if err != nil {
		return nil, err
	}
	js, _ := jetstream.New(nc)
	ctx, cancel := context.WithCancel(context.Background())
	pool, _ := batching.NewPool(batching.Options{Workers: 1})
	var batches atomic.Int64
	b, _ := batching.NewBatcher(pool, batching.QueueOptions{MaxBatchSize: 64}, func(ctx context.Context, in []int) ([]int, error) {
		if fault == "twentieth" && batches.Add(1) == 20 || fault == "13" && slices.Contains(in, 13) {
			_ = os.WriteFile(file, nil, 0o600)
			<-ctx.Done()
		}
		return jobDouble(ctx, in)
	})
	jobs, err := jobModel.OpenJobs(ctx, js, batchingnats.JobOptions{Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		cancel()
		return nil, err
	}
	done := make(chan error, 1)
	go func() { done <- jobs.Work(ctx, b, jobHasty) }()
	return func() error { cancel(); return errors.Join(<-done, pool.Close()) }, nil
}

func jobExists(file string) bool {
	_, err := os.Stat(file)
	return err == nil
}

// jobSpawnServer starts a server in its own process, and connects to it.
func jobSpawnServer(tb testing.TB, dir string) (*natstest.Process, jetstream.JetStream) {
	tb.Helper()
	process := natstest.Spawn(tb, "job server", dir)
	address, err := os.ReadFile(filepath.Join(dir, "url"))
	require.NoError(tb, err)
	nc, err := nats.Connect(string(address), jobReconnect...)
	require.NoError(tb, err)
	tb.Cleanup(nc.Close)
	js, err := jetstream.New(nc)
	require.NoError(tb, err)
	return process, js
}

func TestJobsSurviveAKilledWorkerAndAKilledServer(t *testing.T) {
	const n = 100_000
	dir := t.TempDir()
	natsServer, js := jobSpawnServer(t, dir)
	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{AckWait: 3 * time.Second})
	address, hung := js.Conn().ConnectedUrl(), filepath.Join(t.TempDir(), "hung")
	victim := natstest.Spawn(t, "job worker", address, "twentieth", hung)
	workers := []*natstest.Process{natstest.Spawn(t, "job worker", address, "", "")}

	// All of it happens under one call of SubmitAll, with jobs on their way.
	stored, err := jobs.SubmitAll(jobContext(t), func(yield func(string, int) bool) {
		for id, i := range jobNumbers(n) {
			switch {
			case victim != nil && i%500 == 0 && jobExists(hung):
				victim.Crash()
				victim, workers = nil, append(workers, natstest.Spawn(t, "job worker", address, "", ""))
			case i == n/2+1:
				t.Logf("killing the server at %+v", jobProgress(t, jobs))
				natsServer.Crash()
				natsServer = natstest.Spawn(t, "job server", dir)
			case i == 3*n/4+1:
				t.Logf("stopping the server at %+v", jobProgress(t, jobs))
				require.NoError(t, natsServer.Stop())
				natsServer = natstest.Spawn(t, "job server", dir)
			}
			if !yield(id, i) {
				return
			}
		}
	})
	require.NoError(t, err)
	require.Equal(t, n, stored)
	if victim != nil {
		eventually(t, func() bool { return jobExists(hung) })
		victim.Crash()
	}

	assert.Empty(t, jobFinish(t, jobs, n))
	assert.EqualValues(t, n, jobStreamOf(t, js, "results").CachedInfo().State.LastSeq, "each result was written once")
	for _, worker := range workers {
		assert.NoError(t, worker.Stop(), "it has worked through both restarts")
	}
}

func TestJobsThatKillTheirWorkersAreSetAside(t *testing.T) {
	t.Parallel()
	const n, attempts = 40, 2
	s := jobServer(t, server.Options{})
	jobs := jobOpen(t, jobConnect(t, s), jobModel, batchingnats.JobOptions{Attempts: attempts, AckWait: 300 * time.Millisecond})
	jobSubmit(t, jobs, n)
	deaths := 0
	for died := filepath.Join(t.TempDir(), "died"); ; deaths++ {
		worker := natstest.Spawn(t, "job worker", s.ClientURL(), "13", died)
		eventually(t, func() bool {
			p := jobProgress(t, jobs)
			return jobExists(died) || p.Waiting+p.Running == 0
		})
		if worker.Crash(); os.Remove(died) != nil {
			break
		}
	}
	aside := jobFinish(t, jobs, n)
	require.Equal(t, []int{13}, slices.Collect(maps.Keys(aside)))
	assert.Equal(t, batchingnats.FailedJob[int]{ID: "13", Input: 13, Attempts: attempts, Err: batchingnats.ErrWorkerLost}, aside[13])
	assert.LessOrEqual(t, deaths, attempts+2)
}

func TestJobsSurviveTheLossOfOneServerInThree(t *testing.T) {
	t.Parallel()
	const n = 1000
	var servers []*server.Server
	// The first must be given a route too, so it gets its own.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	seed := free.Addr().(*net.TCPAddr)
	require.NoError(t, free.Close())
	for i, port := range []int{seed.Port, server.RANDOM_PORT, server.RANDOM_PORT} {
		servers = append(servers, jobServer(t, server.Options{
			ServerName: strconv.Itoa(i), Routes: []*url.URL{{Scheme: "nats", Host: seed.String()}},
			Cluster: server.ClusterOpts{Name: "c", Host: "127.0.0.1", Port: port},
		}))
	}
	eventually(t, func() bool {
		return slices.ContainsFunc(servers, func(s *server.Server) bool { return len(s.JetStreamClusterPeers()) == len(servers) })
	})
	js := jobConnect(t, servers[0])

	// Pulls that end by their bytes get all their jobs, or this would take an hour.
	m := jobBytesModel
	m.Name = "large"
	large := jobOpen(t, js, m, batchingnats.JobOptions{Replicas: 3, AckWait: time.Hour})
	for id := range jobNumbers(5) {
		require.NoError(t, large.Submit(jobContext(t), id, make([]byte, 400<<10)))
	}
	worker := jobWork(t, large, jobEcho, batchingnats.WorkOptions{MaxBytes: 1})
	require.NoError(t, large.Wait(jobContext(t)))
	require.NoError(t, worker.stop())

	jobs := jobOpen(t, js, jobModel, batchingnats.JobOptions{Replicas: 3, AckWait: 2 * time.Second})
	jobWork(t, jobs, jobPoisoned(7), jobHasty)
	_, err = jobs.SubmitAll(jobContext(t), func(yield func(string, int) bool) {
		for id, i := range jobNumbers(n) {
			if i == 3*n/4 {
				eventually(t, func() bool { return jobProgress(t, jobs).Done > 0 })
				leader, err := strconv.Atoi(jobStreamOf(t, js, "results").CachedInfo().Cluster.Leader)
				require.NoError(t, err)
				servers[leader].Shutdown()
			}
			if !yield(id, i) {
				return
			}
		}
	})
	require.NoError(t, err)
	assert.Equal(t, []int{7}, slices.Collect(maps.Keys(jobFinish(t, jobs, n))))
}
