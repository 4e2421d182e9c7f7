package main

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	batchingnats "github.com/batching/batching/contrib/nats"
)

func TestMain(m *testing.M) {
	if os.Getenv(urlVariable) != "" { // the demo has started this binary as a worker
		main()
		return
	}
	m.Run()
}

func TestDemoRestartsThreeWorkersAndFailsNoCall(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), address{}, 3, &out))
	assert.Regexp(t, `9[4-9]\d of 1000 digits are right`, out.String())
	assert.Equal(t, 6, strings.Count(out.String(), ": answered "), out.String())
	assert.Contains(t, out.String(), "None failed")
}

func TestDemoCallsTheWorkersOfAnExistingCluster(t *testing.T) {
	existing, err := startNATS()
	require.NoError(t, err)
	defer existing.Shutdown()
	to := address{url: existing.ClientURL()}
	var out strings.Builder
	require.ErrorIs(t, run(t.Context(), to, 0, &out), batchingnats.ErrNoServer)

	theirs := fleet{to: to, out: new(strings.Builder)}
	require.NoError(t, theirs.start())
	assert.NoError(t, run(t.Context(), to, 0, &out))
	assert.NoError(t, theirs.stopAll())
	assert.NotContains(t, out.String(), "NATS is at")
	assert.Contains(t, out.String(), "None failed")
}

func TestImageOfAnotherSizeIsRefused(t *testing.T) {
	_, err := digits.Inputs.Decode(make([]byte, 10))
	assert.ErrorContains(t, err, "784 bytes, not 10")
}
