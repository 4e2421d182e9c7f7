package main

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/batching/batching"
	batchingprom "github.com/batching/batching/contrib/prometheus"
	"github.com/batching/batching/examples/internal/mnist"
)

const (
	maxBodyBytes = 64 << 10
	drainLimit   = 10 * time.Second // for each of the two steps of draining
)

// A model classifies a batch of images.
type model = batching.BatchFunc[mnist.Image, mnist.Match]

// A classifier is a Batcher, or the Swappable in live.go.
type classifier interface {
	TryDo(context.Context, mnist.Image) (mnist.Match, error)
	Stats() batching.Stats
}

// A server gives each version of a model its own queue on one pool of workers.
type server struct {
	pool   *batching.Pool
	queues map[string]classifier // by version
	mux    *http.ServeMux
}

func newServer(workers int, opts batching.QueueOptions, versions map[string]model) (*server, error) {
	pool, err := batching.NewPool(batching.Options{Name: "digits", Workers: workers})
	if err != nil {
		return nil, err
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(batchingprom.NewCollector(pool))

	s := &server{pool: pool, queues: make(map[string]classifier), mux: http.NewServeMux()}
	s.mux.HandleFunc("POST /models/{version}/classify", s.classify)
	s.mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	for version, classify := range versions {
		opts.Name = version
		if s.queues[version], err = batching.NewBatcher(pool, opts, classify); err != nil {
			return nil, errors.Join(err, pool.Close())
		}
	}
	return s, nil
}

func (s *server) classify(w http.ResponseWriter, r *http.Request) {
	queue, ok := s.queues[r.PathValue("version")]
	if !ok {
		http.Error(w, "unknown model version", http.StatusNotFound)
		return
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if err != nil {
		fail(w, err, http.StatusBadRequest)
		return
	}
	img, err := mnist.DecodePNG(body)
	if err != nil {
		fail(w, err, http.StatusBadRequest)
		return
	}
	// If the client hangs up, its context ends and the image leaves its batch.
	match, err := queue.TryDo(r.Context(), img)
	if err != nil {
		fail(w, err, http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(match) // fails only if the client has gone
}

// fail reports err with the given status, unless a more exact one applies.
func fail(w http.ResponseWriter, err error, status int) {
	switch _, tooLarge := errors.AsType[*http.MaxBytesError](err); {
	case tooLarge:
		status = http.StatusRequestEntityTooLarge
	case errors.Is(err, batching.ErrQueueFull), errors.Is(err, batching.ErrTooLate):
		status = http.StatusTooManyRequests
		w.Header().Set("Retry-After", "1")
	case errors.Is(err, batching.ErrClosed), errors.Is(err, batching.ErrAborted):
		status = http.StatusServiceUnavailable
	}
	http.Error(w, err.Error(), status)
}

// serve answers requests on ln until ctx ends, and then drains: requests that
// were admitted get their answers, and later ones get 503.
func (s *server) serve(ctx context.Context, ln net.Listener) error {
	web := &http.Server{
		Handler:      s.mux,
		ReadTimeout:  5 * time.Second,
		WriteTimeout: 30 * time.Second,
		IdleTimeout:  time.Minute,
	}
	defer web.Close()

	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(ln) }()
	var err error
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}
	// The pool goes first, so that no open batch waits for its timeout.
	return errors.Join(err, drain(s.pool.Shutdown), drain(web.Shutdown))
}

func drain(shutdown func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	return shutdown(ctx)
}

// untilSignal returns a context that ends at SIGINT or SIGTERM. A second signal
// kills the process.
func untilSignal() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}
