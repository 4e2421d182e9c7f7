package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batching/batching/examples/internal/mnist"
)

var errOverloaded = errors.New("the server is overloaded")

// A load is a fixed number of clients that post images to a URL in rotation,
// each sending its next request when its last has been answered.
type load struct {
	url     string
	clients int
	pngs    [][]byte
	http    *http.Client
	sent    atomic.Int64

	// The totals of all runs.
	replies []reply
	elapsed time.Duration
}

// A reply is the answer to one request.
type reply struct {
	query   int // the index of the image
	match   mnist.Match
	latency time.Duration
}

func newLoad(url string, clients int, pngs [][]byte) *load {
	transport := &http.Transport{MaxConnsPerHost: clients, MaxIdleConnsPerHost: clients}
	return &load{url: url, clients: clients, pngs: pngs, http: &http.Client{Transport: transport}}
}

// run sends requests for d, at least one from each client, and waits for their
// answers. It stops at the first failure.
func (l *load) run(ctx context.Context, d time.Duration) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)

	start := time.Now()
	byClient := make([][]reply, l.clients)
	var clients sync.WaitGroup
	for c := range byClient {
		clients.Go(func() {
			for len(byClient[c]) == 0 || time.Since(start) < d {
				r, err := l.send(ctx)
				if err != nil {
					abort(err)
					return
				}
				byClient[c] = append(byClient[c], r)
			}
		})
	}
	clients.Wait()
	l.elapsed += time.Since(start)
	l.replies = append(l.replies, slices.Concat(byClient...)...)
	return context.Cause(ctx)
}

// send posts the next image.
func (l *load) send(ctx context.Context) (reply, error) {
	r := reply{query: int((l.sent.Add(1) - 1) % int64(len(l.pngs)))}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, l.url, bytes.NewReader(l.pngs[r.query]))
	if err != nil {
		return reply{}, err
	}
	start := time.Now()
	resp, err := l.http.Do(req)
	if err != nil {
		return reply{}, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return reply{}, err
	}
	r.latency = time.Since(start)
	if resp.StatusCode == http.StatusTooManyRequests {
		return reply{}, errOverloaded
	}
	if resp.StatusCode != http.StatusOK {
		return reply{}, fmt.Errorf("%s: %s: %s", l.url, resp.Status, bytes.TrimSpace(body))
	}
	err = json.Unmarshal(body, &r.match)
	return r, err
}

// close hangs up the clients' connections.
func (l *load) close() { l.http.CloseIdleConnections() }
