package batchingnats

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestGateTurnsRequestsAwayWhileTheModelHasStalled(t *testing.T) {
	g, one, start := gate{limit: load{100, 100}}, load{1, 1}, time.Now()
	at := func(ms time.Duration) time.Time { return start.Add(ms * time.Millisecond) }

	require.NoError(t, g.admit(one, false, at(0)))
	g.leave(one, unrun, at(0), at(1))
	require.NoError(t, g.admit(one, false, at(1000)))
	require.NoError(t, g.admit(one, false, at(1250)), "a request that never ran began no silence")
	assert.Equal(t, errStalled, g.admit(one, false, at(1251)))
	require.NoError(t, g.admit(one, true, at(1251)), "a client that finds no other server")

	for range 3 {
		g.leave(one, neglected, at(1000), at(2000))
	}
	require.NoError(t, g.admit(one, false, at(3000)), "one at a time")
	assert.Equal(t, errStalled, g.admit(one, false, at(3000)))

	g.leave(one, answered, at(3000), at(4000))
	require.NoError(t, g.admit(one, false, at(9000)))
	require.NoError(t, g.admit(one, false, at(13_000)), "it has learned that answers take a second")
	assert.Equal(t, errStalled, g.admit(one, false, at(13_001)))
}

func TestGateSeesProgressInBatchesThatAnswerNoRequest(t *testing.T) {
	var ran time.Duration
	g, start := gate{limit: load{100, 100}, runTime: func() time.Duration { return ran }}, time.Now()
	require.NoError(t, g.admit(load{1, 1}, false, start))
	ran++
	assert.False(t, g.stalled(start.Add(time.Second)))
	assert.True(t, g.stalled(start.Add(2*time.Second)))
}
