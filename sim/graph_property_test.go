package sim_test

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/sim"
)

func TestGraphSchedulesAreValid(t *testing.T) {
	for seed := range uint64(1000) {
		g := graphMedley(rand.New(rand.NewPCG(seed, 0)))
		s, err := g.Schedule()
		require.NoError(t, err, "seed %d", seed)
		require.NoError(t, graphCheckStarts(g, s), "seed %d", seed)
		require.NoError(t, graphCheckBounds(g, s), "seed %d", seed)
		require.Equal(t, graphMedley(rand.New(rand.NewPCG(seed, 0))), g, "the graph is left as it is")

		again, err := g.Schedule()
		require.NoError(t, err)
		require.Equal(t, s, again, "seed %d", seed)

		for device := range g.Slots {
			g.Slots[device] = math.MaxInt
		}
		unlimited, err := g.Schedule()
		require.NoError(t, err)
		require.Equal(t, s.CriticalTime, unlimited.Total, "seed %d", seed)
		for at, times := range unlimited.Nodes {
			require.Equal(t, s.Nodes[at].Earliest, times.Start, "seed %d", seed)
		}
	}
}

// nodeGap returns the least time from the start of one node to that of another, and
// whether there is an edge between them.
func nodeGap(g sim.Graph, from, to int) (time.Duration, bool) {
	a, b := &g.Nodes[from], &g.Nodes[to]
	data := slices.Contains(b.Inputs, from)
	if data && a.Device != b.Device {
		return a.Cost + g.CopyTime, true
	}
	return a.Cost, data || slices.Contains(b.After, from)
}

// nodeReady returns when a node is ready, given the starts of those that it waits for.
func nodeReady(g sim.Graph, node int, starts []time.Duration) (ready time.Duration) {
	for _, from := range slices.Concat(g.Nodes[node].Inputs, g.Nodes[node].After) {
		gap, _ := nodeGap(g, from, node)
		ready = max(ready, starts[from]+gap)
	}
	return ready
}

// graphCheckStarts checks the rules of scheduling at each nanosecond from when a node
// is ready until it starts.
func graphCheckStarts(g sim.Graph, s *sim.Schedule) error {
	starts := nodeStarts(s)
	outranks := func(a, b int) bool {
		return cmp.Or(
			cmp.Compare(g.Nodes[b].Priority, g.Nodes[a].Priority),
			cmp.Compare(s.Nodes[a].Latest, s.Nodes[b].Latest),
			cmp.Compare(a, b),
		) < 0
	}
	var total time.Duration
	for at, n := range g.Nodes {
		ready, start := nodeReady(g, at, starts), starts[at]
		total = max(total, start+n.Cost)
		if start < ready || n.Cost == 0 && start > ready {
			return fmt.Errorf("node %d is ready at %d and starts at %d", at, ready, start)
		}
		for now := ready; now <= start; now++ {
			free := g.Slots[n.Device]
			for other, o := range g.Nodes {
				if o.Device != n.Device || now < starts[other] || now >= starts[other]+o.Cost {
					continue
				}
				free--
				if now < start && now == starts[other] && outranks(at, other) {
					return fmt.Errorf("node %d overtakes node %d at %d", other, at, now)
				}
			}
			if free < 0 || free > 0 && now < start {
				return fmt.Errorf("node %d starts at %d, and its device has %d free slots at %d", at, start, free, now)
			}
		}
	}
	if s.Total != total {
		return fmt.Errorf("the total is %d, not %d", s.Total, total)
	}
	return nil
}

// graphCheckBounds checks the earliest and latest starts and the critical path against
// their definitions.
func graphCheckBounds(g sim.Graph, s *sim.Schedule) error {
	earliest := nodeColumn(s, func(t sim.NodeTimes) time.Duration { return t.Earliest })
	for at, n := range g.Nodes {
		want := sim.NodeTimes{Start: s.Nodes[at].Start, Earliest: nodeReady(g, at, earliest), Latest: s.CriticalTime - n.Cost}
		for to := range g.Nodes {
			if gap, ok := nodeGap(g, at, to); ok {
				want.Latest = min(want.Latest, s.Nodes[to].Latest-gap)
			}
		}
		if s.Nodes[at] != want || want.Slack() < 0 {
			return fmt.Errorf("node %d has %+v, not %+v", at, s.Nodes[at], want)
		}
	}
	path := s.CriticalPath
	length := g.Nodes[path[len(path)-1]].Cost
	for i, to := range path[1:] {
		gap, ok := nodeGap(g, path[i], to)
		if !ok {
			return fmt.Errorf("the critical path %v has no edge to node %d", path, to)
		}
		length += gap
	}
	if length != s.CriticalTime {
		return fmt.Errorf("the critical path %v takes %d, not %d", path, length, s.CriticalTime)
	}
	return nil
}

func TestGraphDefaultPriorityBeatsSlackAndPosition(t *testing.T) {
	const graphs, n = 200, 200
	var byDefault, bySlack, byPosition float64 // mean totals, in critical times
	for seed := range uint64(graphs) {
		g := graphTangle(rand.New(rand.NewPCG(seed, 0)), n, n)
		score := func(priority func(node int) int) (*sim.Schedule, float64) {
			for at := range g.Nodes {
				g.Nodes[at].Priority = priority(at)
			}
			s, err := g.Schedule()
			require.NoError(t, err)
			return s, float64(s.Total) / float64(s.CriticalTime) / graphs
		}
		s, share := score(func(int) int { return 0 })
		byDefault += share
		_, share = score(func(node int) int { return -int(s.Nodes[node].Slack()) })
		bySlack += share
		_, share = score(func(node int) int { return -node })
		byPosition += share
	}
	t.Logf("default %.2f, least slack %.2f, position %.2f", byDefault, bySlack, byPosition)
	assert.Less(t, byDefault, bySlack)
	assert.Less(t, byDefault, byPosition)
}
