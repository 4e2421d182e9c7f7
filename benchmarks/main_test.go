package main

import (
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/benchmarks/internal/contest"
)

func TestEveryRowRunsAndYieldsItsFigures(t *testing.T) {
	for _, row := range rows() {
		t.Run(row.Name, func(t *testing.T) {
			result, err := contest.Run(row, 1, contest.Budget{Time: 1, Items: 256})
			require.NoError(t, err)
			assert.Len(t, result.Verdicts(), len(row.Targets))
			assert.Len(t, result.Medians, len(row.Contestants), "names must differ")
			for name, sample := range result.Medians {
				for _, metric := range row.Metrics {
					assert.Contains(t, sample, metric, name)
				}
			}
		})
	}
}

func TestCommandWritesTablesAndChart(t *testing.T) {
	chart := filepath.Join(t.TempDir(), "chart.svg")
	var out strings.Builder
	args := strings.Fields("-run ^do/1ms/64$ -only ^(batching|rill)$ -turns 2 -turn 1ms -markdown -chart")
	require.NoError(t, run(append(args, chart), &out))
	assert.Contains(t, out.String(), "| ns/item, rill ÷ batching |")
	assert.NotContains(t, out.String(), "mutex")

	svg, err := os.ReadFile(chart)
	require.NoError(t, err)
	assert.NoError(t, xml.Unmarshal(svg, new(struct{})))
	assert.Contains(t, string(svg), ">rill<")
}

func TestCommandRefusesToRunNothing(t *testing.T) {
	assert.ErrorContains(t, run([]string{"-run", "no such row"}, io.Discard), "nothing matches")
	assert.ErrorContains(t, run([]string{"-turns", "0"}, io.Discard), "must be positive")
}
