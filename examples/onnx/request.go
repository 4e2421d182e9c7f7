package main

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/batching/batching/examples/onnx/internal/audio"
)

const formatHelp = `Send a 16 kHz WAV file as the body, or 16-bit little-endian mono PCM with ?rate=16000.
To convert a file: ffmpeg -i INPUT -ar 16000 -ac 1 output.wav`

// parseRequest reads a request up to its first sample. Raw PCM has to state its
// rate, since the model would give wrong answers for another, and no error.
func parseRequest(r *http.Request) (source *audio.Reader, retry bool, err error) {
	query := r.URL.Query()
	switch value := query.Get("refused"); value {
	case "", "skip":
	case "retry":
		retry = true
	default:
		return nil, false, fmt.Errorf("refused is %q, want skip or retry", value)
	}
	if strings.HasPrefix(r.Header.Get("Content-Type"), "multipart/") {
		return nil, false, fmt.Errorf("%w: the body is a form", audio.ErrFormat)
	}
	if !query.Has("rate") {
		source, err = audio.NewWAV(r.Body)
		return source, retry, err
	}
	rate, err := strconv.Atoi(query.Get("rate"))
	if err != nil {
		return nil, false, fmt.Errorf("rate is %q, want 16000", query.Get("rate"))
	}
	source, err = audio.NewRaw(r.Body, rate)
	return source, retry, err
}

// fail refuses a request before its stream has begun.
func fail(w http.ResponseWriter, err error) {
	switch {
	case errors.Is(err, audio.ErrFormat):
		http.Error(w, err.Error()+"\n"+formatHelp, http.StatusUnsupportedMediaType)
	case errors.Is(err, errIdle):
		http.Error(w, err.Error(), http.StatusRequestTimeout)
	case errors.Is(err, errShuttingDown):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	default:
		http.Error(w, err.Error(), http.StatusBadRequest)
	}
}
