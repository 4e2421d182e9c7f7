package sim_test

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/sim"
)

// dispersion returns the variance over the mean of the arrivals in each 100 ms,
// which is 1 for independent ones.
func dispersion(arrivals []sim.Arrival, length time.Duration) float64 {
	counts := make([]float64, length/(100*milli))
	for _, a := range arrivals {
		counts[a.At/(100*milli)]++
	}
	mean, squares := float64(len(arrivals))/float64(len(counts)), 0.0
	for _, n := range counts {
		squares += (n - mean) * (n - mean)
	}
	return squares / float64(len(counts)) / mean
}

func TestArrivalsHaveTheirRateAndBurstiness(t *testing.T) {
	const length = 200 * time.Second
	poisson, bursty := sim.Poisson(500, length, 1), sim.Bursty(500, length, 5, 20*milli, 1)
	for _, arrivals := range [][]sim.Arrival{poisson, bursty} {
		require.InEpsilon(t, 100_000, len(arrivals), 0.08)
		require.True(t, slices.IsSortedFunc(arrivals, func(a, b sim.Arrival) int { return cmp.Compare(a.At, b.At) }))
	}
	require.InDelta(t, 1, dispersion(poisson, length), 0.1)
	require.Greater(t, dispersion(bursty, length), 20.0)
	require.Equal(t, poisson, sim.Poisson(500, length, 1))
	require.NotEqual(t, poisson[0], sim.Poisson(500, length, 2)[0])
}

func TestNoRateOrTimeGivesNoArrivals(t *testing.T) {
	for _, rate := range []float64{0, -1, math.NaN()} {
		require.Empty(t, sim.Poisson(rate, time.Second, 1))
	}
	require.Empty(t, sim.Poisson(100, 0, 1))
}

func TestTableJoinsItsPoints(t *testing.T) {
	for _, c := range []struct {
		points []sim.Point
		want   map[int]time.Duration
	}{
		{[]sim.Point{{8, 20}, {2, 8}, {4, 16}}, map[int]time.Duration{1: 8, 2: 8, 3: 12, 4: 16, 6: 18, 8: 20, 18: 30}},
		{[]sim.Point{{4, 8}}, map[int]time.Duration{1: 8, 4: 8, 8: 16}},
		{[]sim.Point{{1, 9}, {3, 7}}, map[int]time.Duration{2: 8, 100: 7}},
	} {
		cost, err := sim.Table(c.points)
		require.NoError(t, err)
		for size, want := range c.want {
			require.Equal(t, want, cost(batching.BatchInfo{Size: 1, Padding: size - 1}), "size %d of %v", size, c.points)
		}
	}
	for want, points := range map[string][]sim.Point{
		"needs a point": nil, "size 0": {{0, 1}}, "cannot take -1ns": {{1, -1}}, "size 2 is twice": {{2, 1}, {2, 3}},
	} {
		_, err := sim.Table(points)
		require.ErrorContains(t, err, want)
	}
}

func TestMeasureIgnoresTheFirstBatchesAndOutliers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0
		model := func(_ context.Context, in []string) ([]string, error) {
			if calls++; calls <= 2 || calls == 5 {
				time.Sleep(time.Minute)
			}
			time.Sleep(time.Duration(3+len(in)) * milli)
			return in, nil
		}
		points, err := sim.Measure(t.Context(), model, []string{"a", "b", "c"}, []int{1, 8}, 4)
		require.NoError(t, err)
		require.Equal(t, []sim.Point{{1, 4 * milli}, {8, 11 * milli}}, points)
	})
}

func TestMeasureNamesWhatIsWrong(t *testing.T) {
	errBroken := errors.New("broken")
	broken := func(context.Context, []int) ([]int, error) { return nil, errBroken }
	_, err := sim.Measure(t.Context(), broken, []int{0}, []int{4}, 1)
	require.ErrorIs(t, err, errBroken)
	require.ErrorContains(t, err, "a batch of 4")
	_, err = sim.Measure(t.Context(), broken, nil, []int{4}, 1)
	require.ErrorContains(t, err, "a sample")
	_, err = sim.Measure(t.Context(), broken, []int{0}, []int{0}, 1)
	require.ErrorContains(t, err, "at least 1")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = sim.Measure(ctx, broken, []int{0}, []int{4}, 1)
	require.ErrorIs(t, err, context.Canceled)
}
