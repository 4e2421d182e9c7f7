package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/batching/batching/examples/onnx/internal/audio"
	"github.com/batching/batching/examples/onnx/internal/silero"
)

const (
	idleLimit  = 10 * time.Second // for a client to send a frame, or to take a line
	drainLimit = 15 * time.Second
	lastWords  = 500 * time.Millisecond // for a client to stop sending once its stream has ended
)

var (
	errShuttingDown = errors.New("the server is shutting down")
	errIdle         = fmt.Errorf("no audio came for %v", idleLimit)
)

// A line is the answer for one frame, or the reason why a stream ends early.
type line struct {
	Start   int64    `json:"ms"`
	Speech  *float32 `json:"speech,omitempty"`
	Skipped bool     `json:"skipped,omitempty"`
	Error   string   `json:"error,omitempty"`
}

// A server takes each stream of audio as one request, and answers while it arrives.
type server struct {
	detector *detector
	open     chan struct{} // an element for each stream
}

func newServer(d *detector, maxStreams int) *server {
	return &server{detector: d, open: make(chan struct{}, maxStreams)}
}

// serve answers streams on ln until ctx ends. A live stream has no end to wait
// for, so each then gets the answer for its frame under way, and a last line.
func (s *server) serve(ctx context.Context, ln net.Listener) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	mux := http.NewServeMux()
	mux.HandleFunc("POST /vad", func(w http.ResponseWriter, r *http.Request) { s.handle(ctx, w, r) })
	web := &http.Server{Handler: mux, ReadTimeout: idleLimit, MaxHeaderBytes: 16 << 10}
	web.SetKeepAlivesEnabled(false) // a stream can end with its body unread
	defer web.Close()

	stopped := make(chan error, 1)
	go func() { stopped <- web.Serve(ln) }()
	var err error
	select {
	case err = <-stopped:
		stop()
	case <-ctx.Done():
	}
	limit, cancel := context.WithTimeout(context.Background(), drainLimit)
	defer cancel()
	return errors.Join(err, web.Shutdown(limit))
}

// handle serves one stream until it ends, or serving does.
func (s *server) handle(serving context.Context, w http.ResponseWriter, r *http.Request) {
	conn := http.NewResponseController(w)
	if err := conn.EnableFullDuplex(); err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	// Setting a deadline fails only on a broken connection, as the next read will.
	stopReading := func(after time.Duration) { _ = conn.SetReadDeadline(time.Now().Add(after)) }
	startWriting := func() { _ = conn.SetWriteDeadline(time.Now().Add(idleLimit)) }
	defer stopReading(lastWords)
	defer context.AfterFunc(serving, func() { stopReading(0) })()

	select {
	case s.open <- struct{}{}:
		defer func() { <-s.open }()
	default:
		w.Header().Set("Retry-After", "1")
		http.Error(w, fmt.Sprintf("the server has its limit of %d streams", cap(s.open)), http.StatusTooManyRequests)
		return
	}
	source, retry, err := parseRequest(r)
	startWriting()
	if err != nil {
		fail(w, explain(serving, err))
		return
	}

	w.Header().Set("Content-Type", "application/x-ndjson")
	lines := json.NewEncoder(w)
	st := &stream{detector: s.detector}
	for start := time.Duration(0); conn.Flush() == nil; start += silero.FrameTime {
		stopReading(idleLimit) // before next looks at serving, or this could undo a shutdown
		answer, err := next(serving, source, st, retry)
		startWriting()
		if errors.Is(err, io.EOF) {
			return
		}
		if err != nil {
			answer.Error = explain(serving, err).Error()
		}
		answer.Start = start.Milliseconds()
		if lines.Encode(answer) != nil || err != nil {
			return
		}
	}
}

// next reads a frame and answers it. One that is refused is skipped, since live
// audio does not wait, unless the client has asked for retries.
func next(serving context.Context, source *audio.Reader, st *stream, retry bool) (line, error) {
	if err := serving.Err(); err != nil {
		return line{}, err
	}
	if err := source.Read(st.frame()); err != nil {
		return line{}, err
	}
	for {
		switch speech, err := st.hear(); {
		case err == nil:
			return line{Speech: &speech}, nil
		case !refused(err):
			return line{}, err
		case !retry:
			st.skip()
			return line{Skipped: true}, nil
		}
		select {
		case <-time.After(silero.FrameTime):
		case <-serving.Done():
			return line{}, serving.Err()
		}
	}
}

// explain turns an error that ends a stream into one that its client can act on.
func explain(serving context.Context, err error) error {
	switch {
	case serving.Err() != nil:
		return errShuttingDown
	case errors.Is(err, os.ErrDeadlineExceeded):
		return errIdle
	default:
		return err
	}
}
