package main

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/examples/internal/mnist"
)

func TestSwapAnswersEveryRequestAndSurvivesABrokenVersion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pass := make(chan struct{}, 1)
		versions := map[string]model{
			"old": func(ctx context.Context, images []mnist.Image) ([]mnist.Match, error) {
				<-pass
				return instant(ctx, images)
			},
			"new": func(_ context.Context, images []mnist.Image) ([]mnist.Match, error) {
				return slices.Repeat([]mnist.Match{{Digit: 9}}, len(images)), nil
			},
			"broken": func(context.Context, []mnist.Image) ([]mnist.Match, error) { return nil, errors.New("out of order") },
		}
		srv, err := newServer(2, queueOptions, nil)
		require.NoError(t, err)
		pass <- struct{}{} // for the warm-up
		l, err := srv.addLive(t.Context(), queueOptions, versions, "old")
		require.NoError(t, err)

		send := func(method, target string) <-chan response {
			c := make(chan response, 1)
			go func() {
				w := httptest.NewRecorder()
				srv.mux.ServeHTTP(w, httptest.NewRequest(method, target, bytes.NewReader(blank)))
				c <- response{w.Code, w.Body.String()}
			}()
			synctest.Wait()
			return c
		}
		classify := func() <-chan response { return send(http.MethodPost, "/models/live/classify") }
		swap := func(version string) <-chan response { return send(http.MethodPut, "/models/live?version="+version) }

		before := classify()
		swapped := swap("new")
		assert.Contains(t, (<-classify()).body, `"digit":9`)
		assert.Empty(t, swapped, "the old version has not drained")
		close(pass)
		assert.Equal(t, answered, <-before)
		assert.Equal(t, http.StatusNoContent, (<-swapped).status)

		assert.Equal(t, http.StatusInternalServerError, (<-swap("broken")).status)
		assert.Equal(t, http.StatusNotFound, (<-swap("v9")).status)
		assert.Contains(t, (<-classify()).body, `"digit":9`)

		require.NoError(t, srv.pool.Close())
		assert.Equal(t, http.StatusServiceUnavailable, (<-swap("old")).status)
		assert.NoError(t, l.Close())
	})
}
