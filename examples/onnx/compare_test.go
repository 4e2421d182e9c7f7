package main

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/examples/onnx/internal/silero"
)

func TestComparisonReportsBothSides(t *testing.T) {
	sessions := realDevices(t, 1)
	for path, overHTTP := range map[string]bool{"HTTP is not included": false, "HTTP and its clients are included": true} {
		var out strings.Builder
		// With no time to flood, the search starts at one stream.
		c := comparison{devices: sessions, within: time.Hour, overHTTP: overHTTP, out: &out, rounds: 2, settling: 1, counted: 2}
		require.NoError(t, c.run(t.Context()))
		assert.Contains(t, out.String(), path)
		assert.Regexp(t, `real-time streams +2 +2\n`, out.String())
		assert.Contains(t, out.String(), "Batching sustained 1.00x")
	}
}

func TestComparisonStopsWhenInterrupted(t *testing.T) {
	for _, overHTTP := range []bool{false, true} {
		ctx, interrupt := context.WithCancel(t.Context())
		model := new(stub)
		model.set(func() error {
			if len(model.inputs()) > 100 {
				interrupt()
			}
			return nil
		})
		c := comparison{devices: devices{"cpu0": model}, within: time.Hour, overHTTP: overHTTP, out: new(strings.Builder), floodTime: time.Hour}
		assert.Error(t, c.run(ctx))
		interrupt()
	}
}

// A scriptedSpeaker takes so long over each frame, and is refused if that is negative.
type scriptedSpeaker []time.Duration

func (s *scriptedSpeaker) say(*silero.Frame) (bool, error) {
	took := (*s)[0]
	*s = (*s)[1:]
	time.Sleep(took)
	return took >= 0, nil
}

func (*scriptedSpeaker) hangUp() {}

func TestPacingCountsFromWhenAFrameWasDue(t *testing.T) {
	const ms = time.Millisecond
	synctest.Test(t, func(t *testing.T) {
		script := scriptedSpeaker{ms, 2 * ms, -1, 70 * ms, ms, ms}
		l := load{speakers: []speaker{&script}, audio: make([]silero.Frame, 1)}
		got, err := l.pace(t.Context(), 1, 5, 32*ms)
		require.NoError(t, err)
		// The slow frame makes the next one late too, and delays the one after.
		assert.Equal(t, trial{streams: 1, due: 5, latencies: []time.Duration{2 * ms, 8 * ms}}, got)
	})
}

func TestSearchFindsTheLimit(t *testing.T) {
	const limit = 500
	for _, guess := range []float64{300, 450, 560, 800} {
		for spoilt := -1; spoilt < 2; spoilt++ {
			s := newSearch(guess)
			for round := range 9 {
				result := trial{streams: s.streams, due: 1}
				if s.streams <= limit && round != spoilt {
					result.latencies = []time.Duration{0}
				}
				s.record(result)
			}
			assert.LessOrEqual(t, s.best.streams, limit)
			assert.GreaterOrEqual(t, s.best.streams, limit*9/10, "from %v, with round %d spoilt", guess, spoilt)
		}
	}
}

func TestNoRatioIsPrintedWithoutASuccess(t *testing.T) {
	var out strings.Builder
	comparison{out: &out}.printResult(trial{}, trial{streams: 1})
	assert.Contains(t, out.String(), "sustained none")
}
