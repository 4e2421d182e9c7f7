package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"time"

	"github.com/batching/batching"
)

const (
	// rounds is how many turns each side gets. Turns alternate, so that a
	// change in the machine's speed falls on both sides.
	rounds = 2

	// maxWorkers keeps the connections few on a large machine.
	maxWorkers = 4
)

// A side is one of the servers under comparison, and the load on it.
type side struct {
	server *server
	load   *load
	stop   func() error
}

// compare loads a server without batching and one with it for about duration
// in all, and reports on both. If ctx ends first, it stops and says so.
func (d demo) compare(ctx context.Context, duration time.Duration) (err error) {
	workers := min(runtime.GOMAXPROCS(0), maxWorkers)
	clients := 2 * workers * queueOptions.MaxBatchSize // a batch running and one waiting, for each worker
	fmt.Fprintf(d.out, "Classifying MNIST digits over HTTP: model %s, %d workers, %d clients.\n\n", d.version, workers, clients)

	pngs := d.pngs()

	// The same room, in batches of one.
	singly := batching.QueueOptions{
		MaxBatchSize:       1,
		MaxEnqueuedBatches: queueOptions.MaxBatchSize * queueOptions.MaxEnqueuedBatches,
	}
	unbatched, err := d.startSide(workers, singly, clients, pngs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unbatched.stop()) }()
	batched, err := d.startSide(workers, queueOptions, clients, pngs)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, batched.stop()) }()

	for range rounds {
		for _, s := range []side{unbatched, batched} {
			if err := s.load.run(ctx, duration/(2*rounds)); err != nil {
				return d.unlessInterrupted(ctx, err)
			}
		}
	}
	return report(d.out, d.queries.Digits, unbatched.result(d.version), batched.result(d.version))
}

// unlessInterrupted returns err, or says that ctx has ended.
func (d demo) unlessInterrupted(ctx context.Context, err error) error {
	if ctx.Err() == nil {
		return err
	}
	fmt.Fprintln(d.out, "Interrupted.")
	return nil
}

func (d demo) pngs() [][]byte {
	pngs := make([][]byte, len(d.queries.Images))
	for i := range pngs {
		pngs[i] = d.queries.Images[i].PNG()
	}
	return pngs
}

func (d demo) startSide(workers int, opts batching.QueueOptions, clients int, pngs [][]byte) (side, error) {
	ln, err := net.Listen("tcp", anyLoopbackPort)
	if err != nil {
		return side{}, err
	}
	srv, err := newServer(workers, opts, d.versions)
	if err != nil {
		return side{}, errors.Join(err, ln.Close())
	}
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error)
	go func() { served <- srv.serve(ctx, ln) }()

	l := newLoad(classifyURL(ln, d.version), clients, pngs)
	return side{server: srv, load: l, stop: func() error {
		l.close() // first, since a server waits for connections that have sent nothing yet
		cancel()
		return <-served
	}}, nil
}

func (s side) result(version string) result {
	return result{
		replies:       s.load.replies,
		elapsed:       s.load.elapsed,
		meanBatchSize: s.server.queues[version].Stats().MeanBatchSize(),
	}
}
