package diamond

import (
	"context"
	"errors"

	"github.com/cloudwego/eino/compose"
)

// Eino is a compiled graph of four lambdas, which runs one chunk for each Invoke.
func Eino(int) (Runner, error) {
	stage := func(f func([]uint64) []uint64) *compose.Lambda {
		return compose.InvokableLambda(func(_ context.Context, in []uint64) ([]uint64, error) { return f(in), nil })
	}
	join := compose.InvokableLambda(func(_ context.Context, in map[string]any) ([]uint64, error) {
		return bottoms(in["left"].([]uint64), in["right"].([]uint64)), nil
	})
	g := compose.NewGraph[[]uint64, []uint64]()
	err := errors.Join(
		g.AddLambdaNode("top", stage(tops)),
		g.AddLambdaNode("left", stage(lefts), compose.WithOutputKey("left")),
		g.AddLambdaNode("right", stage(rights), compose.WithOutputKey("right")),
		g.AddLambdaNode("bottom", join),
		g.AddEdge(compose.START, "top"),
		g.AddEdge("top", "left"),
		g.AddEdge("top", "right"),
		g.AddEdge("left", "bottom"),
		g.AddEdge("right", "bottom"),
		g.AddEdge("bottom", compose.END),
	)
	if err != nil {
		return Runner{}, err
	}
	ctx := context.Background()
	compiled, err := g.Compile(ctx)
	if err != nil {
		return Runner{}, err
	}
	return Runner{One: oneOf(func(in []uint64) ([]uint64, error) { return compiled.Invoke(ctx, in) })}, nil
}
