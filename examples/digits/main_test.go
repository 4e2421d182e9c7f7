package main

import (
	"bufio"
	"context"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/internal/mnist"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// smallDemo has a real model and real queries, but few enough to be quick.
var smallDemo = sync.OnceValue(func() demo {
	exemplars, queries := mnist.Load()
	exemplars.Images, exemplars.Digits = exemplars.Images[:300], exemplars.Digits[:300]
	queries.Images, queries.Digits = queries.Images[:20], queries.Digits[:20]
	return demo{versions: map[string]model{"v1": mnist.NewModel(exemplars).Classify}, version: "v1", queries: queries}
})

func TestCompareGetsIdenticalAnswers(t *testing.T) {
	var out strings.Builder
	d := smallDemo()
	d.out = &out
	require.NoError(t, d.compare(t.Context(), time.Nanosecond))
	assert.Regexp(t, `mean batch size +1\.0 `, out.String())
	assert.Contains(t, out.String(), "identical on all 20 images")
}

func TestCompareStopsWhenInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	var out strings.Builder
	d := smallDemo()
	d.out = &out
	d.versions = map[string]model{"v1": func(ctx context.Context, images []mnist.Image) ([]mnist.Match, error) {
		interrupt()
		return instant(ctx, images)
	}}
	require.NoError(t, d.compare(ctx, time.Hour))
	assert.Contains(t, out.String(), "Interrupted.")
}

func TestOverloadIsRefusedAndReported(t *testing.T) {
	var out strings.Builder
	d := smallDemo()
	d.out = &out
	d.versions = map[string]model{"v1": func(ctx context.Context, images []mnist.Image) ([]mnist.Match, error) {
		if _, served := batching.BatchInfoFromContext(ctx); served { // far slower than when it is timed
			time.Sleep(30 * time.Millisecond)
		}
		return instant(ctx, images)
	}}
	require.NoError(t, d.overload(t.Context(), 10*time.Millisecond, 20*time.Millisecond))
	assert.Regexp(t, `in time a second +0 +0 +0\n`, out.String())
	assert.Regexp(t, `refused a second +\d+ +\d+ +[1-9]`, out.String())
}

func TestOverloadStopsWhenInterrupted(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	var out strings.Builder
	d := smallDemo()
	d.out = &out
	d.versions = map[string]model{"v1": func(ctx context.Context, images []mnist.Image) ([]mnist.Match, error) {
		if _, served := batching.BatchInfoFromContext(ctx); served {
			interrupt()
		}
		return instant(ctx, images)
	}}
	require.NoError(t, d.overload(ctx, time.Millisecond, time.Minute))
	assert.Contains(t, out.String(), "Interrupted.")
}

func TestKeepServingPrintsRequestsThatWork(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	r, w := io.Pipe()
	d := smallDemo()
	d.out = w
	served := make(chan error, 1)
	go func() {
		defer w.Close()
		served <- d.keepServing(ctx, anyLoopbackPort)
	}()

	lines := bufio.NewScanner(r)
	find := func(pattern string) (args []string) {
		for re := regexp.MustCompile(pattern); args == nil && lines.Scan(); {
			args = re.FindStringSubmatch(lines.Text())
		}
		require.NotNil(t, args)
		return args
	}
	args := find(`^ +curl --data-binary "@(.+)" (\S+)$`)
	file, url := args[1], args[2]

	swap, err := http.NewRequest(http.MethodPut, find(`^ +curl -X PUT "(.+)"$`)[1], nil)
	require.NoError(t, err)
	metricsURL := find(`^ +curl (http\S+)$`)[1]
	swap.Close = true
	swapped, err := new(http.Transport).RoundTrip(swap)
	require.NoError(t, err)
	require.NoError(t, swapped.Body.Close())
	assert.Equal(t, http.StatusNoContent, swapped.StatusCode)

	sample, err := os.ReadFile(file)
	require.NoError(t, err)
	resp := post(url, sample)
	assert.Equal(t, http.StatusOK, resp.status)
	assert.Contains(t, resp.body, `"digit":7`)
	assert.Contains(t, get(metricsURL).body, `batching_items_accepted_total{pool="digits",queue="live/v1"} 1`)

	interrupt()
	assert.NoError(t, <-served)
	assert.NoFileExists(t, file)
}

func TestCompareFailsIfARequestDoes(t *testing.T) {
	d := smallDemo()
	d.out, d.version = io.Discard, "missing"
	assert.ErrorContains(t, d.compare(t.Context(), time.Hour), "404 Not Found: unknown model version")
}
