package main

import (
	"encoding/xml"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/internal/workload"
	"github.com/batching/batching/sim"
)

var (
	onPool = flag.Bool("pool", false, "print the whole table with a column for a real pool, which takes minutes")
	flags  settings
)

func init() { flags.register(flag.CommandLine) }

// realPool serves each run in virtual time of its own.
func realPool(t *testing.T) engine {
	t.Helper()
	return engine{"real pool", func(c sim.Config) (counts workload.Counts, err error) {
		synctest.Test(t, func(*testing.T) { counts, err = workload.Replay(c) })
		return counts, err
	}}
}

func TestTableOnTheRealPool(t *testing.T) {
	if !*onPool {
		t.Skip("needs -pool")
	}
	require.NoError(t, run(flags, os.Stdout, simulator, realPool(t)))
}

func TestSimulatorAndPoolAgree(t *testing.T) {
	b := &bench{Work: workload.Eight(), requests: 5000}
	for _, rate := range []float64{4000, 12_000} {
		want := b.answered(simulator, workload.Targets(), rate)
		assert.InEpsilon(t, want, b.answered(realPool(t), workload.Targets(), rate), 0.03)
	}
	require.NoError(t, b.err)
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "file")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func TestCommandWritesEveryRowAndTheChart(t *testing.T) {
	s := flags
	s.requests, s.numMixes, s.chart = 50, 1, write(t, "")
	s.trace = write(t, "TIMESTAMP,Tokens\n2023-11-16 18:17:03.97,1\n2023-11-16 18:17:04,1\n2023-11-16 18:17:09,1\n")
	var out strings.Builder
	require.NoError(t, run(s, &out, simulator))
	for _, row := range []string{"batch 32", "ceiling", "10× offered", "noise", "Eight queues, bursty", "Mix 1001", "median", "lowest"} {
		assert.Contains(t, out.String(), row)
	}
	svg, err := os.ReadFile(s.chart)
	require.NoError(t, err)
	assert.NoError(t, xml.Unmarshal(svg, new(struct{})))
	assert.Contains(t, string(svg), ">Latency target<")
}

func TestBadInputIsRefused(t *testing.T) {
	assert.ErrorContains(t, run(settings{}, io.Discard, simulator), "must be positive")
	for text, want := range map[string]string{
		"":                            "two different times",
		"time\n2023-11-16 18:17:03\n": "two different times",
		"time\nnoon\n":                "row 2",
	} {
		_, err := readTrace(write(t, text))
		assert.ErrorContains(t, err, want)
	}
}

func TestCeilingsAreThoseOfFullBatches(t *testing.T) {
	assert.InDelta(t, 5835, workload.Alone().Ceiling(), 1)
	assert.InDelta(t, 8163, workload.Eight().Ceiling(), 1)
}
