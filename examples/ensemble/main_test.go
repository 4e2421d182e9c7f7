package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/batching/batching/examples/internal/mnist"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func first(n int, s mnist.Set) mnist.Set {
	return mnist.Set{Images: s.Images[:n], Digits: s.Digits[:n]}
}

func TestEnsemble(t *testing.T) {
	labelled, queries := mnist.Load()
	output := func(images int, mermaid bool) (string, error) {
		var out strings.Builder
		err := run(t.Context(), &out, first(images, labelled), first(50, queries), mermaid)
		return out.String(), err
	}

	report, err := output(400, false)
	require.NoError(t, err)
	var right int
	_, line, _ := strings.Cut(report, "All answers:")
	_, err = fmt.Sscanf(line, "%d of 50 right", &right)
	require.NoError(t, err)
	assert.Greater(t, right, 35)
	assert.Contains(t, report, "blurred model")
	assert.NotContains(t, report, "trial", "what only fitting needs does not run in serving")

	diagram, err := output(8, true)
	require.NoError(t, err)
	assert.Contains(t, diagram, `[("upright calibration")]`)

	_, err = output(8, false)
	assert.ErrorContains(t, err, `calibration": 2 images are too few`)
}
