package sim_test

import (
	"math/rand/v2"
	"strconv"
	"time"

	"github.com/batching/batching/sim"
)

// graphChain returns n nodes that each read the next.
func graphChain(n int, cost time.Duration) sim.Graph {
	g := graphOf(0, make([]sim.Node, n)...)
	for at := range n - 1 {
		g.Nodes[at] = sim.Node{Cost: cost, Inputs: []int{at + 1}}
	}
	g.Nodes[n-1].Cost = cost
	return g
}

// graphFan returns n nodes on four slots: a first and a last that cost nothing, and
// all the others side by side between them.
func graphFan(n int, cost func() time.Duration) sim.Graph {
	g := sim.Graph{Nodes: make([]sim.Node, n), Slots: map[string]int{"": 4}}
	last := &g.Nodes[n-1]
	for at := 1; at < n-1; at++ {
		g.Nodes[at] = sim.Node{Cost: cost(), Inputs: []int{0}}
		last.Inputs = append(last.Inputs, at)
	}
	return g
}

// graphTangle returns n named nodes on four devices with two slots each. A node costs
// up to 100 µs and reads three of the reach nodes before it.
func graphTangle(r *rand.Rand, n, reach int) sim.Graph {
	devices := []string{"a", "b", "c", "d"}
	g := sim.Graph{Nodes: make([]sim.Node, n), Slots: map[string]int{}, CopyTime: 10 * time.Microsecond}
	for _, device := range devices {
		g.Slots[device] = 2
	}
	for at := range g.Nodes {
		node := &g.Nodes[at]
		node.Name, node.Device, node.Cost = strconv.Itoa(at), devices[r.IntN(len(devices))], nodeCost(r)
		for range min(at, 3) {
			node.Inputs = append(node.Inputs, at-1-r.IntN(min(at, reach)))
		}
	}
	return g
}

func nodeCost(r *rand.Rand) time.Duration { return 1 + time.Duration(r.Int64N(100_000)) }

// graphMedley returns a small graph that uses every feature, in a shuffled order. Its
// times are so few that many events coincide.
func graphMedley(r *rand.Rand) sim.Graph {
	g := sim.Graph{Nodes: make([]sim.Node, 1+r.IntN(30)), Slots: map[string]int{}, CopyTime: time.Duration(r.IntN(4))}
	for device := range 1 + r.IntN(3) {
		g.Slots[strconv.Itoa(device)] = 1 + r.IntN(3)
	}
	order, priorities, edges := r.Perm(len(g.Nodes)), 1+r.IntN(3), 1+r.IntN(5)
	for i, at := range order {
		n := &g.Nodes[at]
		n.Device = strconv.Itoa(r.IntN(len(g.Slots)))
		n.Cost = time.Duration(r.IntN(5))
		n.Priority = r.IntN(priorities) - 1
		for range min(i, r.IntN(edges)) {
			if from := order[r.IntN(i)]; r.IntN(3) == 0 {
				n.After = append(n.After, from)
			} else {
				n.Inputs = append(n.Inputs, from)
			}
		}
	}
	return g
}
