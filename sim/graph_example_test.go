package sim_test

import (
	"fmt"
	"log"
	"time"

	"github.com/batching/batching/sim"
)

func ExampleGraph_Schedule() {
	const ms = time.Millisecond
	g := sim.Graph{
		Nodes: []sim.Node{
			{Name: "decode", Device: "cpu", Cost: 2 * ms},
			{Name: "detect", Device: "gpu", Cost: 3 * ms, Inputs: []int{0}},
			{Name: "embed", Device: "gpu", Cost: 10 * ms, Inputs: []int{0}},
			{Name: "merge", Device: "cpu", Cost: 1 * ms, Inputs: []int{1, 2}},
		},
		Slots:    map[string]int{"cpu": 4, "gpu": 1},
		CopyTime: 1 * ms,
	}
	s, err := g.Schedule()
	if err != nil {
		log.Fatal(err)
	}
	for i, t := range s.Nodes {
		fmt.Printf("%s starts at %v, with slack %v\n", g.Nodes[i].Name, t.Start, t.Slack())
	}
	fmt.Printf("total %v; the critical path %v takes %v\n", s.Total, s.CriticalPath, s.CriticalTime)
	// Output:
	// decode starts at 0s, with slack 0s
	// detect starts at 13ms, with slack 7ms
	// embed starts at 3ms, with slack 0s
	// merge starts at 17ms, with slack 0s
	// total 18ms; the critical path [0 2 3] takes 15ms
}
