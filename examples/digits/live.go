package main

import (
	"context"
	"log"
	"net/http"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/internal/mnist"
)

// liveName is the name under which clients reach whichever version is live.
const liveName = "live"

// A live model is one whose version can be swapped while it serves.
type live struct {
	*batching.Swappable[mnist.Image, mnist.Match]
	opts     batching.QueueOptions
	versions map[string]model
}

// addLive adds the live model to a server that is not yet serving. Closing the
// result releases its last version.
func (s *server) addLive(ctx context.Context, opts batching.QueueOptions, versions map[string]model, first string) (*live, error) {
	l := &live{opts: opts, versions: versions}
	var err error
	if l.Swappable, err = batching.NewSwappable(ctx, s.pool, l.load(first)); err != nil {
		return nil, err
	}
	s.queues[liveName] = l
	s.mux.HandleFunc("PUT /models/"+liveName, l.swap)
	return l, nil
}

// load stands for reading a version's weights, and Release for freeing them.
func (l *live) load(version string) batching.Version[mnist.Image, mnist.Match] {
	opts := l.opts
	opts.Name = liveName + "/" + version
	return batching.Version[mnist.Image, mnist.Match]{
		Options: opts,
		Func:    l.versions[version],
		Samples: []mnist.Image{{}},
		Release: func() error {
			log.Println("released", opts.Name)
			return nil
		},
	}
}

// swap answers once the new version serves and the old one has drained.
func (l *live) swap(w http.ResponseWriter, r *http.Request) {
	version := r.URL.Query().Get("version")
	if l.versions[version] == nil {
		http.Error(w, "unknown model version", http.StatusNotFound)
		return
	}
	if err := l.Swap(r.Context(), l.load(version)); err != nil {
		fail(w, err, http.StatusInternalServerError)
		return
	}
	w.WriteHeader(http.StatusNoContent)
}
