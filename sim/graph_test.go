package sim_test

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/sim"
)

// graphOf returns a graph with one slot on each of the devices "" and "gpu".
func graphOf(copyTime time.Duration, nodes ...sim.Node) sim.Graph {
	return sim.Graph{Nodes: nodes, Slots: map[string]int{"": 1, "gpu": 1}, CopyTime: copyTime}
}

func nodeColumn(s *sim.Schedule, field func(sim.NodeTimes) time.Duration) []time.Duration {
	var column []time.Duration
	for _, times := range s.Nodes {
		column = append(column, field(times))
	}
	return column
}

func nodeStarts(s *sim.Schedule) []time.Duration {
	return nodeColumn(s, func(t sim.NodeTimes) time.Duration { return t.Start })
}

func TestGraphDiamond(t *testing.T) {
	g := graphOf(0,
		sim.Node{Name: "a", Cost: 2},
		sim.Node{Name: "b", Cost: 3, Inputs: []int{0}},
		sim.Node{Name: "c", Cost: 10, Inputs: []int{0}},
		sim.Node{Name: "d", Cost: 1, Inputs: []int{1, 2}},
	)
	s, err := g.Schedule()
	require.NoError(t, err)
	assert.Equal(t, &sim.Schedule{
		Nodes: []sim.NodeTimes{
			{Start: 0, Earliest: 0, Latest: 0},
			{Start: 12, Earliest: 2, Latest: 9},
			{Start: 2, Earliest: 2, Latest: 2},
			{Start: 15, Earliest: 12, Latest: 12},
		},
		Total:        16,
		CriticalPath: []int{0, 2, 3},
		CriticalTime: 13,
	}, s)
	assert.Equal(t, []time.Duration{0, 7, 0, 0}, nodeColumn(s, sim.NodeTimes.Slack))

	g.Slots[""] = 2
	s, err = g.Schedule()
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{0, 2, 2, 12}, nodeStarts(s))
	assert.Equal(t, time.Duration(13), s.Total)
}

func TestGraphStarts(t *testing.T) {
	tests := map[string]struct {
		nodes []sim.Node // with a CopyTime of 100
		want  []time.Duration
	}{
		"no nodes": {},
		"data that crosses devices is copied": {
			[]sim.Node{{Cost: 2}, {Cost: 1, Device: "gpu", Inputs: []int{0}}},
			[]time.Duration{0, 102},
		},
		"an ordering is not copied": {
			[]sim.Node{{Cost: 2}, {Cost: 1, Device: "gpu", After: []int{0}}},
			[]time.Duration{0, 2},
		},
		"a repeated edge adds nothing": {
			[]sim.Node{{Cost: 2}, {Cost: 1, Device: "gpu", Inputs: []int{0, 0}, After: []int{0}}},
			[]time.Duration{0, 102},
		},
		"a copy holds no slot": {
			[]sim.Node{{Cost: 2}, {Cost: 1, Device: "gpu", Inputs: []int{0}}, {Cost: 1}, {Cost: 1, Device: "gpu", After: []int{2}}},
			[]time.Duration{0, 102, 2, 3},
		},
		"an input may stand later": {
			[]sim.Node{{Cost: 1, Inputs: []int{1}}, {Cost: 2}},
			[]time.Duration{2, 0},
		},
		"priority, then latest start, then position": {
			[]sim.Node{{Cost: 9, Priority: math.MinInt}, {Cost: 2}, {Cost: 2}, {Cost: 3}, {Cost: 1, Priority: math.MaxInt}},
			[]time.Duration{8, 4, 6, 1, 0},
		},
		"a node that becomes ready as a slot frees competes for it": {
			[]sim.Node{{Cost: 5}, {Cost: 1}, {Cost: 5, Device: "gpu"}, {Cost: 1, After: []int{2}, Priority: 1}},
			[]time.Duration{0, 6, 0, 5},
		},
		"so does one whose copy arrives then": {
			[]sim.Node{{Cost: 105}, {Cost: 1}, {Cost: 5, Device: "gpu"}, {Cost: 1, Inputs: []int{2}, Priority: 1}},
			[]time.Duration{0, 106, 0, 105},
		},
		"so does one behind nodes that cost nothing": {
			[]sim.Node{{Cost: 5}, {Device: "gpu"}, {After: []int{1}}, {Cost: 1, Inputs: []int{2}, Priority: 1}},
			[]time.Duration{1, 0, 0, 0},
		},
		"a node that costs nothing needs no slot": {
			[]sim.Node{{Cost: 9}, {Cost: 2, Device: "gpu"}, {After: []int{1}}},
			[]time.Duration{0, 0, 2},
		},
		"the last instant can be used": {
			[]sim.Node{{Cost: math.MaxInt64}, {Inputs: []int{0}}},
			[]time.Duration{0, math.MaxInt64},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			s, err := graphOf(100, test.nodes...).Schedule()
			require.NoError(t, err)
			assert.Equal(t, test.want, nodeStarts(s))
		})
	}
}

func TestGraphErrorsNameTheCause(t *testing.T) {
	const long = 2_000_000 * time.Hour
	ring := make([]sim.Node, 1000)
	for at := range ring {
		ring[at].Inputs = []int{(at + 1) % len(ring)}
	}
	dense := slices.Repeat([]sim.Node{{Inputs: make([]int, 1<<17-1)}}, 1<<14)
	tests := map[string]sim.Graph{
		`the graph has 2147483648 nodes, edges and devices, and the limit is 2147483647`: {Nodes: dense},

		`CopyTime is -1ns, and must not be negative`:         graphOf(-1),
		`device "a" has 0 slots, and needs at least 1`:       {Slots: map[string]int{"a": 0, "b": -1}},
		`device "b" has -1 slots, and needs at least 1`:      {Slots: map[string]int{"a": 1, "b": -1}},
		`node 0: unknown device "": it is not in Slots`:      {Nodes: []sim.Node{{}}},
		`node "a": unknown device "tpu": it is not in Slots`: graphOf(0, sim.Node{Name: "a", Device: "tpu"}),
		`node 0: Cost is -1s, and must not be negative`:      graphOf(0, sim.Node{Cost: -time.Second}),
		`node 0: Inputs has unknown node 1: the last is 0`:   graphOf(0, sim.Node{Inputs: []int{1}}),
		`node 0: After has unknown node -1: the last is 0`:   graphOf(0, sim.Node{After: []int{-1}}),
		`nodes 0 and 2 are both named "a"`:                   graphOf(0, sim.Node{Name: "a"}, sim.Node{}, sim.Node{Name: "a"}),

		`nodes form a cycle, each waiting for the next: 0 -> 0`: graphOf(0, sim.Node{After: []int{0}}),
		`nodes form a cycle, each waiting for the next: "a" -> "b" -> "a"`: graphOf(0,
			sim.Node{Name: "behind", Inputs: []int{2}},
			sim.Node{Name: "ahead"},
			sim.Node{Name: "a", Inputs: []int{1, 3}},
			sim.Node{Name: "b", After: []int{2}},
		),
		`nodes form a cycle, each waiting for the next: 0 -> 1 -> 2 -> 3 -> 4 -> 5 -> 6 -> 7 -> 8 -> 9 -> (990 more) -> 0`: graphOf(0, ring...),

		`node "chained": 2000000h0m0s plus a Cost of 2000000h0m0s overflows a time.Duration`: graphOf(0,
			sim.Node{Cost: long}, sim.Node{Name: "chained", Cost: long, Inputs: []int{0}}),
		`node "queued": 2000000h0m0s plus a Cost of 2000000h0m0s overflows a time.Duration`: graphOf(0,
			sim.Node{Cost: long}, sim.Node{Name: "queued", Cost: long}),
		`node 0: 2000000h0m0s plus a CopyTime of 2000000h0m0s overflows a time.Duration`: graphOf(long,
			sim.Node{Cost: long}, sim.Node{Device: "gpu", Inputs: []int{0}}),
		`node 2: 2000000h0m1s plus a CopyTime of 2000000h0m0s overflows a time.Duration`: graphOf(long,
			sim.Node{Cost: long, Priority: 1}, sim.Node{Cost: time.Second},
			sim.Node{After: []int{1}}, sim.Node{Device: "gpu", Inputs: []int{2}}),
	}
	for want, g := range tests {
		s, err := g.Schedule()
		assert.EqualError(t, err, "sim: "+want)
		assert.Nil(t, s)
	}
}

func TestGraphLongAndWide(t *testing.T) {
	const n = 100_000
	for _, cost := range []time.Duration{0, 1} {
		s, err := graphChain(n, cost).Schedule()
		require.NoError(t, err)
		assert.Equal(t, n*cost, s.Total)
		assert.Len(t, s.CriticalPath, n)
	}
	s, err := graphFan(n+2, func() time.Duration { return 1 }).Schedule()
	require.NoError(t, err)
	assert.Equal(t, time.Duration(n/4), s.Total)
	assert.Equal(t, []int{0, 1, n + 1}, s.CriticalPath)
	assert.True(t, slices.IsSorted(nodeStarts(s)), "equals start in the order of their positions")
}
