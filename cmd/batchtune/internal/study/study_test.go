package study

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
	"github.com/batching/batching/sim"
)

const ms = time.Millisecond

var (
	usual = Goal{OnTime: 99, Headroom: 10}
	// One worker serves under 1,000 of these requests a second.
	resnet = workload.Spec{PerItem: ms, PerBatch: 5 * ms, Target: 50 * ms, Rate: 2000}
)

func build(t *testing.T, specs ...workload.Spec) workload.Workload {
	t.Helper()
	w, err := workload.Source{Specs: specs, Length: 500 * ms}.Build()
	require.NoError(t, err)
	return w
}

func mustTune(t *testing.T, w workload.Workload, goal Goal, limit int) *Study {
	t.Helper()
	calls := 0
	s, err := Tune(w, goal, limit, func(int, int) { calls++ })
	require.NoError(t, err)
	assert.Equal(t, calls, s.Search.Settings)
	return s
}

func TestTuneFindsTheFewestWorkers(t *testing.T) {
	w := build(t, resnet)
	for _, limit := range []int{3, 8, 64} {
		s := mustTune(t, w, usual, limit)
		assert.Equal(t, Met, s.Verdict())
		assert.Equal(t, 3, s.Best().Workers)
		assert.Len(t, s.Outcomes, 3)
	}

	s := mustTune(t, w, usual, 1)
	assert.Equal(t, Missed, s.Verdict())
	assert.Equal(t, 1, s.Best().Workers)
	assert.Equal(t, 3, s.Search.Needed)

	s = mustTune(t, w, Goal{OnTime: 99, Headroom: 100}, 3)
	assert.Equal(t, Barely, s.Verdict())
	assert.Greater(t, s.Search.Needed, 3)
}

func TestResultHoldsOnOtherArrivals(t *testing.T) {
	w := build(t, resnet)
	best := mustTune(t, w, usual, 8).Best()
	for seed := range uint64(5) {
		w[0].Arrivals = sim.Poisson(resnet.Rate, time.Second, 100+seed)
		r, err := best.Run(w, nil)
		require.NoError(t, err)
		assert.True(t, usual.Met(r), "seed %d", seed)
	}
}

func TestDescentComesCloseToTheWholeGrid(t *testing.T) {
	w := build(t, workload.Spec{PerItem: ms, PerBatch: 5 * ms, Target: 25 * ms, Rate: 1400})
	tuner := &tuner{space: newSpace(w), goal: usual, progress: func(int, int) {}}
	d, err := tuner.newDescent(2, w)
	require.NoError(t, err)
	require.NoError(t, d.run(func() bool { return false }))
	found := d.best

	var grid []point
	for size := range steps[sizeKnob] {
		for timeout := range steps[timeoutKnob] {
			for depth := range steps[depthKnob] {
				grid = append(grid, point{RoundRobin, []dial{{size, timeout, depth}}})
			}
		}
	}
	require.NoError(t, d.moveToBest(grid))
	assert.Positive(t, d.best.missed, "the load is too light to tell")
	assert.InDelta(t, d.best.worstMissed, found.worstMissed, million/100)
}

func TestEveryModelMustMeetItsTarget(t *testing.T) {
	rare := workload.Spec{PerItem: ms / 4, PerBatch: 2 * ms, Target: 8 * ms, Rate: 100}
	w := build(t, resnet, rare)
	s := mustTune(t, w, usual, 8)
	require.Equal(t, Met, s.Verdict())
	for _, q := range s.Best().Report.Queues {
		assert.GreaterOrEqual(t, q.OnTimeShare(), 0.99)
	}
	assert.Equal(t, s.Outcomes, mustTune(t, w, usual, 8).Outcomes)
}

func TestNoNumberOfWorkersHelps(t *testing.T) {
	slow, serial := resnet, resnet
	slow.Target, serial.Options.MaxInFlight = 5*ms, 1

	s := mustTune(t, build(t, slow), usual, 2)
	assert.Equal(t, Missed, s.Verdict())
	assert.Equal(t, []int{0}, s.Search.Hopeless)

	s = mustTune(t, build(t, serial), usual, workload.MaxWorkers/2)
	assert.Equal(t, Missed, s.Verdict())
	assert.Zero(t, s.Search.Needed)
}

func TestLadder(t *testing.T) {
	table := []sim.Point{{Size: 1, Time: ms}, {Size: 5, Time: 2 * ms}}
	for name, c := range map[string]struct {
		options batching.QueueOptions
		costs   []sim.Point
		largest int
		want    []int
	}{
		"up to the target":   {want: []int{48, 32, 24, 16, 12, 8, 6, 4, 3, 2, 1}},
		"up to the limit":    {options: batching.QueueOptions{MaxBatchSize: 7}, want: []int{7, 6, 4, 3, 2, 1}},
		"within the table":   {costs: table, options: batching.QueueOptions{MaxBatchSize: 7}, want: []int{5, 4, 3, 2, 1}},
		"allowed sizes":      {options: batching.QueueOptions{AllowedSizes: []int{5, 10, 50, 100}}, want: []int{50, 10, 5}},
		"the largest fits":   {largest: 20, want: []int{48, 32, 24}},
		"beyond the table":   {costs: table, largest: 20, want: []int{20}},
		"but not the limit":  {options: batching.QueueOptions{MaxBatchSize: 7}, largest: 20, want: []int{7}},
		"and so its padding": {options: batching.QueueOptions{PadToLongest: true, AllowedSizes: []int{2}}, largest: 20, want: []int{48}},
	} {
		spec := resnet
		spec.Options, spec.Costs = c.options, c.costs
		m := build(t, spec)[0]
		m.Largest = c.largest
		assert.Equal(t, c.want, ladder(&m), name)
	}
}

func TestGoalIsExact(t *testing.T) {
	report := func(onTime int) sim.Report {
		return sim.Report{Queues: []sim.QueueReport{{}, {Requests: 1000, OnTime: onTime}}}
	}
	assert.True(t, Goal{OnTime: 99.9}.Met(report(999)))
	assert.False(t, Goal{OnTime: 99.9}.Met(report(998)))
	assert.False(t, Goal{OnTime: 100}.Met(report(999)))
}

func TestTimeline(t *testing.T) {
	s, err := Replay(build(t, resnet), usual, 2, RoundRobin)
	require.NoError(t, err)
	timeline, err := s.Timeline()
	require.NoError(t, err)

	var busy float64
	for _, b := range timeline.Busy {
		busy += b
	}
	assert.InDelta(t, s.Best().Report.WorkerUse, busy/timelineSteps/2, 1e-3)
	require.NotEmpty(t, timeline.Batches)
	for _, b := range timeline.Batches {
		assert.Less(t, b.Start, timeline.To)
		assert.Greater(t, b.End, timeline.From)
	}
}
