package sim_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching/sim"
)

func BenchmarkGraph(b *testing.B) {
	shapes := []struct {
		name  string
		build func(r *rand.Rand, n int) sim.Graph
	}{
		{"chain", func(_ *rand.Rand, n int) sim.Graph { return graphChain(n, 1) }},
		{"fan", func(r *rand.Rand, n int) sim.Graph { return graphFan(n, func() time.Duration { return nodeCost(r) }) }},
		{"near", func(r *rand.Rand, n int) sim.Graph { return graphTangle(r, n, 1000) }},
		{"far", func(r *rand.Rand, n int) sim.Graph { return graphTangle(r, n, n) }},
	}
	for _, shape := range shapes {
		for _, n := range []int{1_000_000, 10_000_000} {
			b.Run(fmt.Sprintf("%s/%d", shape.name, n), func(b *testing.B) {
				if testing.Short() && n > 1_000_000 {
					b.Skip("needs gigabytes")
				}
				g := shape.build(rand.New(rand.NewPCG(1, 0)), n)
				b.ReportAllocs()
				for b.Loop() {
					_, err := g.Schedule()
					require.NoError(b, err)
				}
			})
		}
	}
}
