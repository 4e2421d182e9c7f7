package batchingprom_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// readPage returns the docs, which a downloaded module does not have.
func readPage(t *testing.T) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/observability.md")
	need(t, err)
	return strings.ReplaceAll(string(page), "\r\n", "\n")
}

func findAll(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// troubled runs a pool that, until the test ends, pads, refuses and fails work beside a
// device that is out of service. Of its queues "padded" and "paced", it returns the first.
func troubled(t *testing.T) (*prometheus.Registry, *batching.Batcher[int, int]) {
	t.Helper()
	registry := prometheus.NewPedanticRegistry()
	pool := collected(t, registry, batching.Options{
		Name: "p", Policy: batching.EarliestDeadline(), Logger: slog.New(slog.DiscardHandler),
		Devices: []batching.Device{{Name: "gpu0", Limits: map[string]int64{batching.Slots: 2, "GiB": 24}}, {Name: "gpu1"}},
	})
	_, err := pool.DisableDevice("gpu1")
	require.NoError(t, err)
	model := func(_ context.Context, in []int) ([]int, error) {
		if time.Sleep(2 * time.Millisecond); in[0] < 0 {
			return nil, errors.New("negative")
		}
		return in, nil
	}
	padded := newBatcher(t, pool, batching.QueueOptions{Name: "padded", AllowedSizes: []int{4}, IsolateFailures: true}, model)
	paced := newBatcher(t, pool, batching.QueueOptions{Name: "paced", LatencyTarget: 50 * time.Millisecond}, model)

	var load sync.WaitGroup
	t.Cleanup(load.Wait)
	load.Go(func() {
		for ctx := t.Context(); ctx.Err() == nil; {
			_, _ = padded.DoMany(ctx, []int{-1, 2, 3})
			_, _ = padded.TryDoMany(ctx, make([]int, 100))
			_, _ = paced.Do(ctx, 1)
		}
	})
	return registry, padded
}

func TestPageListsEveryMetricAndReason(t *testing.T) {
	page := readPage(t)
	registry, _ := troubled(t)
	families, err := registry.Gather()
	require.NoError(t, err)

	var rows []string
	for _, family := range families {
		var labels []string
		for _, label := range family.GetMetric()[0].GetLabel() {
			if label.GetName() != "pool" {
				labels = append(labels, " `"+label.GetName()+"`")
			}
		}
		kind := strings.ToLower(family.GetType().String())
		rows = append(rows, fmt.Sprintf("| `%s` | %s |%s |", family.GetName(), kind, strings.Join(labels, ",")))
		for _, m := range family.GetMetric() {
			for _, label := range m.GetLabel() {
				if label.GetName() == "reason" && !strings.Contains(page, "`"+label.GetValue()+"`") {
					t.Errorf("the page lacks the reason %q", label.GetValue())
				}
			}
		}
	}
	assert.ElementsMatch(t, rows, findAll("(?m)^(\\| `batching_\\w+` \\|[^|]*\\|[^|]*\\|)", page))
}

func TestRealPrometheusAnswersEveryQueryOfThePage(t *testing.T) {
	queries := findAll("(?s)```promql\n(.*?)```", readPage(t))
	require.NotEmpty(t, queries)
	registry, padded := troubled(t)
	target := httptest.NewServer(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	defer target.Close()
	prom := startPrometheus(t, target.Listener.Addr().String())
	prom.requireAnswers(t, queries)

	t.Run("promtool finds no fault", func(t *testing.T) {
		promtool, err := exec.LookPath("promtool")
		if err != nil {
			t.Skip(err) // some systems package it apart
		}
		text, err := get(t.Context(), target.URL)
		require.NoError(t, err)
		check := exec.CommandContext(t.Context(), promtool, "check", "metrics")
		check.Stdin = bytes.NewReader(text)
		problems, err := check.CombinedOutput()
		assert.NoError(t, err, "%s", problems)
	})

	t.Run("a closed queue's series go away", func(t *testing.T) {
		series := findAll(`a queue has (\d+) series`, readPage(t))
		require.Len(t, series, 1)
		prom.requireAnswers(t, []string{`count({queue="padded"}) == ` + series[0]})
		require.NoError(t, padded.Close())
		prom.requireAnswers(t, []string{`absent({queue="padded"})`, `batching_queue_depth{queue="paced"}`})
	})
}
