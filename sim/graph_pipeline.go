package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/batching/batching/pipeline"
)

// FromPipeline returns the graph of one chunk's way through a pipeline in serving,
// given what [pipeline.Graph.Nodes] has measured. Nodes keep their names and
// positions, and cost the mean time of their calls.
//
// Functions share the device "cpu", which has a slot for each of the workers. A
// stage takes no worker, so it has a device to itself: "stage/" and its name. Fitted
// nodes, and those that only fitters need, don't run in serving. They have no cost
// and no edges.
//
// The graph shares no memory with nodes: change it to see what other devices or
// costs would do. It is an error if a node that serving needs has never run.
func FromPipeline(nodes []pipeline.NodeInfo, workers int) (Graph, error) {
	const cpu = "cpu"
	if workers < 1 {
		return Graph{}, fmt.Errorf("sim: workers is %d, and must be at least 1", workers)
	}
	g := Graph{Nodes: make([]Node, len(nodes)), Slots: map[string]int{cpu: workers}}
	read := make([]bool, len(nodes)) // by a node that runs
	for at, info := range slices.Backward(nodes) {
		n := &g.Nodes[at]
		n.Name, n.Device = info.Name, cpu
		needed := read[at] || at == len(nodes)-1
		if !needed || info.Kind == pipeline.KindInput || info.Kind == pipeline.KindFit {
			continue
		}
		if info.Calls < 1 {
			return Graph{}, g.blame(at, "it has no measured time: run the pipeline first")
		}
		n.Cost = info.Time / time.Duration(info.Calls)
		if info.Kind == pipeline.KindVia {
			n.Device = "stage/" + info.Name
			g.Slots[n.Device] = 1
		}
		for _, from := range info.Inputs {
			if from < 0 || from >= at {
				return Graph{}, g.blame(at, "Inputs has %d, which is not an earlier node", from)
			}
			if nodes[from].Kind != pipeline.KindFit {
				n.Inputs = append(n.Inputs, from)
				read[from] = true
			}
		}
	}
	return g, nil
}
