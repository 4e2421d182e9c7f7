package sim_test

import (
	"context"
	"iter"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/pipeline"
	"github.com/batching/batching/sim"
)

type graphEchoStage struct{}

func (graphEchoStage) DoMany(_ context.Context, in []int) ([]int, error) { return in, nil }

func TestFromPipelineIsOneChunkInServing(t *testing.T) {
	same := func(x int) (int, error) { return x, nil }
	add := func(x, y int) (int, error) { return x + y, nil }
	count := func(_ context.Context, rows iter.Seq[int]) (int, error) { return len(slices.Collect(rows)), nil }

	in := pipeline.Input[int]().Named("in")
	model := pipeline.Via(in, graphEchoStage{}).Named("model")
	fitted := pipeline.Fit(pipeline.Map(model, same).Named("label"), count).Named("fitted")
	p, err := pipeline.Build(in, pipeline.Join(model, fitted, add).Named("out"), pipeline.Options{})
	require.NoError(t, err)
	p, err = p.Prepare(t.Context(), slices.Values([]int{1, 2}))
	require.NoError(t, err)

	_, err = sim.FromPipeline(p.Nodes(), 2)
	require.EqualError(t, err, `sim: node "out": it has no measured time: run the pipeline first`)

	for range 3 {
		_, err = p.DoMany(t.Context(), []int{1, 2})
		require.NoError(t, err)
	}
	measured := p.Nodes()
	g, err := sim.FromPipeline(measured, 2)
	require.NoError(t, err)
	assert.Equal(t, sim.Graph{
		Nodes: []sim.Node{
			{Name: "in", Device: "cpu"},
			{Name: "model", Device: "stage/model", Cost: measured[1].Time / 3, Inputs: []int{0}},
			{Name: "label", Device: "cpu"},
			{Name: "fitted", Device: "cpu"},
			{Name: "out", Device: "cpu", Cost: measured[4].Time / 3, Inputs: []int{1}},
		},
		Slots: map[string]int{"cpu": 2, "stage/model": 1},
	}, g)

	s, err := g.Schedule()
	require.NoError(t, err)
	assert.Equal(t, g.Nodes[1].Cost+g.Nodes[4].Cost, s.Total)
}

func TestFromPipelineGivesWorkersOnlyToFunctions(t *testing.T) {
	for kind, want := range map[pipeline.Kind]time.Duration{pipeline.KindMap: 9, pipeline.KindVia: 6} {
		g, err := sim.FromPipeline([]pipeline.NodeInfo{
			{Name: "in", Kind: pipeline.KindInput},
			{Name: "a", Kind: kind, Inputs: []int{0}, Calls: 2, Time: 6},
			{Name: "b", Kind: kind, Inputs: []int{0}, Calls: 2, Time: 10},
			{Name: "out", Kind: pipeline.KindJoin, Inputs: []int{1, 2}, Calls: 2, Time: 2},
		}, 1)
		require.NoError(t, err)
		s, err := g.Schedule()
		require.NoError(t, err)
		assert.Equal(t, want, s.Total, kind)
	}
}

func TestFromPipelineErrorsNameTheCause(t *testing.T) {
	_, err := sim.FromPipeline(nil, 0)
	assert.EqualError(t, err, "sim: workers is 0, and must be at least 1")
	_, err = sim.FromPipeline([]pipeline.NodeInfo{{Name: "a", Kind: pipeline.KindMap, Inputs: []int{3}, Calls: 1}}, 1)
	assert.EqualError(t, err, `sim: node "a": Inputs has 3, which is not an earlier node`)
}
