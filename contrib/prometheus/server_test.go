package batchingprom_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience is for a loaded machine. On an idle one, Prometheus begins to scrape after 5 s.
const patience = time.Minute

// childAttributes ties a child to this process, on systems that can.
var childAttributes *syscall.SysProcAttr

// need skips the test if err says that something is missing, or fails it if the
// environment requires everything.
func need(t *testing.T, err error) {
	t.Helper()
	if err != nil && os.Getenv("BATCHING_REQUIRE_TOOLS") != "1" {
		t.Skip(err)
	}
	require.NoError(t, err)
}

// A server is the address of a real Prometheus.
type server string

// startPrometheus scrapes the target until the test ends.
func startPrometheus(t *testing.T, target string) server {
	t.Helper()
	program, err := exec.LookPath("prometheus")
	need(t, err)
	dir := t.TempDir()
	config := fmt.Appendf(nil, `
scrape_configs:
  - job_name: test
    scrape_interval: 500ms
    static_configs: [{targets: [%q]}]
`, target)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), config, 0o600))
	log, err := os.Create(filepath.Join(dir, "log"))
	require.NoError(t, err)
	defer log.Close()

	cmd := exec.CommandContext(t.Context(), program,
		"--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0")
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = dir, log, childAttributes
	require.NoError(t, cmd.Start())
	t.Cleanup(func() {
		_ = cmd.Wait() // killed, since the test's context has ended
		if text, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("Prometheus logged:\n%s", text)
		}
	})

	var address [][]byte
	listening := regexp.MustCompile(`"Listening on".* address=(127\.0\.0\.1:\d+)\s`)
	require.Eventually(t, func() bool {
		text, _ := os.ReadFile(log.Name())
		address = listening.FindSubmatch(text)
		return address != nil
	}, patience, 20*time.Millisecond, "Prometheus does not listen")
	return server(address[1])
}

// query returns the values of the series that a query yields now.
func (s server) query(ctx context.Context, promQL string) (values []string, err error) {
	body, err := get(ctx, "http://"+string(s)+"/api/v1/query?query="+url.QueryEscape(promQL))
	if err != nil {
		return nil, err
	}
	var answer struct {
		Data struct{ Result []struct{ Value [2]any } } // a time and a number in quotes
	}
	err = json.Unmarshal(body, &answer)
	for _, series := range answer.Data.Result {
		values = append(values, fmt.Sprint(series.Value[1]))
	}
	return values, err
}

// requireAnswers waits until every query yields series, and only finite ones.
func (s server) requireAnswers(t *testing.T, queries []string) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		for _, query := range queries {
			values, err := s.query(t.Context(), query)
			require.NoError(c, err, query)
			require.NotEmpty(c, values, query)
			require.NotRegexp(c, "NaN|Inf", fmt.Sprint(values), query)
		}
	}, patience, 100*time.Millisecond)
}

func get(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	if resp.StatusCode != http.StatusOK {
		err = errors.Join(err, fmt.Errorf("%s: %s", resp.Status, body))
	}
	return body, err
}
