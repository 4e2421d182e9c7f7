package main

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/internal/mnist"
)

var (
	blank    = new(mnist.Image).PNG()
	answered = response{http.StatusOK, `{"digit":0,"distance":0}` + "\n"}
)

// instant is a model that gives every image the zero match.
func instant(_ context.Context, images []mnist.Image) ([]mnist.Match, error) {
	return make([]mnist.Match, len(images)), nil
}

// held returns a model that reports each batch on running, and answers like
// instant once release has been called.
func held() (m model, running <-chan struct{}, release func()) {
	started, released := make(chan struct{}, 8), make(chan struct{})
	return func(ctx context.Context, images []mnist.Image) ([]mnist.Match, error) {
		started <- struct{}{}
		select {
		case <-released:
			return instant(ctx, images)
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}, started, sync.OnceFunc(func() { close(released) })
}

// A testServer has two workers and listens on loopback until the test ends.
type testServer struct {
	*server
	ln        net.Listener
	interrupt func()
	wait      func() error // returns what serve did
}

func startServer(t *testing.T, opts batching.QueueOptions, versions map[string]model) testServer {
	t.Helper()
	ln, err := net.Listen("tcp", anyLoopbackPort)
	require.NoError(t, err)
	srv, err := newServer(2, opts, versions)
	require.NoError(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	served := make(chan error)
	go func() { served <- srv.serve(ctx, ln) }()
	wait := sync.OnceValue(func() error { return <-served })
	t.Cleanup(func() { assert.NoError(t, wait()) })
	return testServer{server: srv, ln: ln, interrupt: cancel, wait: wait}
}

func (s testServer) url(version string) string { return classifyURL(s.ln, version) }

// A response has status 0, and the error as its body, if the request failed.
type response struct {
	status int
	body   string
}

var client = http.Client{Transport: &http.Transport{DisableKeepAlives: true}}

func get(url string) response { return read(client.Get(url)) }

func post(url string, body []byte) response {
	return read(client.Post(url, "image/png", bytes.NewReader(body)))
}

func read(resp *http.Response, err error) response {
	if err != nil {
		return response{body: err.Error()}
	}
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	if err != nil {
		return response{body: err.Error()}
	}
	return response{resp.StatusCode, string(text)}
}

// awaitDraining posts to url until it gets 503.
func awaitDraining(t *testing.T, url string) {
	t.Helper()
	resp := answered
	for resp == answered {
		resp = post(url, blank)
	}
	require.Equal(t, http.StatusServiceUnavailable, resp.status, resp.body)
}

func TestStatusCodes(t *testing.T) {
	s := startServer(t, queueOptions, map[string]model{
		"good":   instant,
		"broken": func(context.Context, []mnist.Image) ([]mnist.Match, error) { return nil, errors.New("out of order") },
	})
	for _, tc := range []struct {
		name, version string
		body          []byte
		status        int
		text          string
	}{
		{"valid image", "good", blank, http.StatusOK, answered.body},
		{"no body", "good", nil, http.StatusBadRequest, "PNG header"},
		{"truncated image", "good", blank[:len(blank)-20], http.StatusBadRequest, "PNG pixels"},
		{"junk at the limit", "good", make([]byte, maxBodyBytes), http.StatusBadRequest, "not a PNG"},
		{"over the limit", "good", make([]byte, maxBodyBytes+1), http.StatusRequestEntityTooLarge, "too large"},
		{"unknown version", "v9", blank, http.StatusNotFound, "unknown model version"},
		{"failing model", "broken", blank, http.StatusInternalServerError, "out of order"},
	} {
		t.Run(tc.name, func(t *testing.T) {
			resp := post(s.url(tc.version), tc.body)
			assert.Equal(t, tc.status, resp.status)
			assert.Contains(t, resp.body, tc.text)
		})
	}
}

func TestMetricsDescribeEachVersion(t *testing.T) {
	s := startServer(t, queueOptions, map[string]model{"used": instant, "idle": instant})
	require.Equal(t, answered, post(s.url("used"), blank))

	metrics := baseURL(s.ln) + "/metrics"
	resp := get(metrics)
	require.Equal(t, http.StatusOK, resp.status)
	assert.Contains(t, resp.body, `batching_batches_total{pool="digits",queue="used",reason="timeout"} 1`)
	assert.Contains(t, resp.body, `batching_batches_total{pool="digits",queue="idle",reason="timeout"} 0`)
	assert.Eventually(t, func() bool { // histograms follow just after the answer
		return strings.Contains(get(metrics).body, `batching_batch_size_count{pool="digits",queue="used"} 1`)
	}, time.Minute, time.Millisecond)
}

func TestFullQueueAnswers429AndSparesOtherVersions(t *testing.T) {
	slow, running, release := held()
	defer release()
	opts := batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: 1, MaxInFlight: 1}
	s := startServer(t, opts, map[string]model{"held": slow, "free": instant})

	responses := make(chan response, 3)
	send := func() { responses <- post(s.url("held"), blank) }
	go send()
	<-running
	go send() // one of these two takes the only place in the queue
	go send()
	assert.Equal(t, http.StatusTooManyRequests, (<-responses).status)
	assert.Equal(t, answered, post(s.url("free"), blank))

	release()
	assert.Equal(t, answered, <-responses)
	assert.Equal(t, answered, <-responses)
}

func TestDrainAnswersAdmittedRequestsAndRefusesLaterOnes(t *testing.T) {
	slow, running, release := held()
	defer release()
	s := startServer(t, queueOptions, map[string]model{"held": slow, "free": instant})

	admitted := make(chan response, 1)
	go func() { admitted <- post(s.url("held"), blank) }()
	<-running
	s.interrupt()
	awaitDraining(t, s.url("free"))

	release()
	assert.Equal(t, answered, <-admitted)
	assert.NoError(t, s.wait())
}

func TestDrainDoesNotWaitForTheBatchTimeout(t *testing.T) {
	opts := batching.QueueOptions{BatchTimeout: time.Hour}
	s := startServer(t, opts, map[string]model{"v": instant})

	admitted := make(chan response, 1)
	go func() { admitted <- post(s.url("v"), blank) }()
	require.Eventually(t, func() bool { return s.queues["v"].Stats().Enqueued == 1 }, time.Minute, time.Millisecond)
	s.interrupt()
	assert.Equal(t, answered, <-admitted)
}

func TestDrainGivesUpOnAStuckModelWith503(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck, running, _ := held()
		srv, err := newServer(1, queueOptions, map[string]model{"stuck": stuck})
		require.NoError(t, err)
		defer srv.pool.Close()

		w, r := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/", bytes.NewReader(blank))
		r.SetPathValue("version", "stuck")
		var handler sync.WaitGroup
		handler.Go(func() { srv.classify(w, r) })
		<-running

		assert.ErrorIs(t, drain(srv.pool.Shutdown), context.DeadlineExceeded)
		handler.Wait()
		assert.Equal(t, http.StatusServiceUnavailable, w.Code)
	})
}

func TestServeReportsABrokenListenerAndClosesThePool(t *testing.T) {
	ln, err := net.Listen("tcp", anyLoopbackPort)
	require.NoError(t, err)
	require.NoError(t, ln.Close())
	srv, err := newServer(1, queueOptions, map[string]model{"v": instant})
	require.NoError(t, err)

	assert.ErrorIs(t, srv.serve(t.Context(), ln), net.ErrClosed)
	_, err = srv.queues["v"].TryDo(t.Context(), mnist.Image{})
	assert.ErrorIs(t, err, batching.ErrClosed)
}
