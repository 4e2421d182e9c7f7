package pipeline_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

func TestBuildNamesTheMistake(t *testing.T) {
	in := pipeline.Input[int]()
	ok := pipeline.Map(in, double)
	for want, c := range map[string]struct {
		in, out node
		opts    pipeline.Options
	}{
		"does not come from Input":                    {in: ok, out: ok},
		"the input given to Build":                    {out: ok},
		"output given to Build is the zero Node":      {in: in},
		`"map1": one of its inputs is the zero Node`:  {in: in, out: pipeline.Map(node{}.Named("x"), double)},
		`"map1": its function is nil`:                 {in: in, out: pipeline.Map[int, int](in, nil)},
		`"join1": its function is nil`:                {in: in, out: pipeline.Join[int, int, int](in, in, nil)},
		`"generate1": its function is nil`:            {in: in, out: pipeline.Generate[int](nil)},
		`"fit1": its function is nil`:                 {in: in, out: pipeline.Fit[int, int](in, nil)},
		`"via1": its stage is nil`:                    {in: in, out: pipeline.Via[int, int](in, nil)},
		`"typed": its stage is nil`:                   {in: in, out: pipeline.Via(in, (*batching.Batcher[int, int])(nil)).Named("typed")},
		"not the one given to Build":                  {in: pipeline.Input[int](), out: ok},
		`"x": another node has the same name`:         {in: in, out: pipeline.Map(pipeline.Map(in, double).Named("x"), double).Named("x")},
		"Options.ChunkSize is -1":                     {in, ok, pipeline.Options{ChunkSize: -1}},
		"Options.Workers is -2":                       {in, ok, pipeline.Options{Workers: -2}},
		"ChunksInFlight is 65537, and must be at mos": {in, ok, pipeline.Options{ChunksInFlight: 65537}},
		"Options.SpillDir is empty":                   {in, ok, pipeline.Options{CompressSpill: true}},
	} {
		_, err := pipeline.Build(c.in, c.out, c.opts)
		assert.ErrorContains(t, err, want)
	}
}

func TestHugeChunksAllocateNothingUpFront(t *testing.T) {
	g := mapping(t, pipeline.Options{ChunkSize: math.MaxInt}, double)
	vals, _ := unzip(g.Stream(t.Context(), upTo(3)))
	assert.Equal(t, []int{0, 2, 4}, vals)
	vals, err := g.DoMany(t.Context(), ints(3))
	require.NoError(t, err)
	assert.Equal(t, []int{0, 2, 4}, vals)
}

func TestLongChainsAndLaddersTakeLinearTime(t *testing.T) {
	const rungs = 5000
	g := build(t, pipeline.Options{}, func(n node) node {
		for range rungs {
			n = pipeline.Join(n, n, func(a, _ int) (int, error) { return a + 1, nil })
		}
		return n
	})
	got, err := g.Do(t.Context(), 0)
	require.NoError(t, err)
	assert.Equal(t, rungs, got)
}

func TestNodesReportStructureRowsAndTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := intStage(func(_ context.Context, in []int) ([]int, error) {
			<-time.After(time.Second)
			return in, nil
		})
		g := build(t, pipeline.Options{ChunkSize: 5}, func(in node) node {
			return pipeline.Join(in, pipeline.Via(pipeline.Map(in, failAt(3)), slow).Named("slow"), add)
		})
		_, err := g.DoMany(t.Context(), ints(10))
		require.ErrorIs(t, err, errBad)
		assert.Equal(t, []pipeline.NodeInfo{
			{Name: "input0", Kind: pipeline.KindInput},
			{Name: "map1", Kind: pipeline.KindMap, Inputs: []int{0}, Calls: 2, Rows: 10, Failed: 1},
			{Name: "slow", Kind: pipeline.KindVia, Inputs: []int{1}, Calls: 2, Rows: 9, Time: 2 * time.Second},
			{Name: "join3", Kind: pipeline.KindJoin, Inputs: []int{0, 2}, Calls: 2, Rows: 9},
		}, g.Nodes())
	})
}

func TestNamingLeavesBuiltGraphsAlone(t *testing.T) {
	in := pipeline.Input[int]().Named("before")
	g, err := pipeline.Build(in, in, pipeline.Options{})
	require.NoError(t, err)
	in.Named("after")
	assert.Equal(t, "before", g.Nodes()[0].Name)
}

func TestMermaidKeepsNamesAsText(t *testing.T) {
	for name, want := range map[string]string{
		"größe 2":         "größe 2",
		`"] --> x["`:      "#34;#93; #45;#45;#62; x#91;#34;",
		"<b>&amp;#35;":    "#60;b#62;#38;amp#59;#35;35#59;",
		"a\nclick n0 x":   "a#32;click n0 x",
		"`*a*` %% $$":     "#96;#42;a#42;#96; #37;#37; #36;#36;",
		"direction LR":    "direction#32;LR",
		"fa:fa-car \xff!": "fa#58;fa#45;car #65533;#33;",
	} {
		g := build(t, pipeline.Options{}, func(in node) node { return in.Named(name) })
		assert.Equal(t, "flowchart TD\n    n0([\""+want+"\"])\n", g.Mermaid())
	}
}
