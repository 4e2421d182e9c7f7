package sim

import (
	"cmp"
	"slices"
	"time"
)

// A graphRanking numbers the nodes by device, and then by their claim to a slot, so that
// a device's best ready node is its lowest. Its edges point forwards.
type graphRanking struct {
	ranked []rankedNode
	ranks  []int32     // by position
	slotOn []int32     // by rank, the device whose slot a node needs; apart from ranked, to stay in cache
	edges  []graphEdge // grouped by the node that they leave
	first  []int32     // in edges, by rank, and then len(edges)
}

const noDevice = -1 // in slotOn, for a node that costs nothing

type rankedNode struct {
	priority int
	latest   time.Duration
	cost     time.Duration
	position int32 // in Graph.Nodes
	device   int32
}

type graphEdge struct {
	to     int32 // a rank
	copied bool
}

func (p *graphPlan) rank(times []NodeTimes) graphRanking {
	ranked := make([]rankedNode, len(p.Nodes))
	for at, n := range p.Nodes {
		ranked[at] = rankedNode{n.Priority, times[at].Latest, n.Cost, int32(at), p.device[at]}
	}
	slices.SortFunc(ranked, func(a, b rankedNode) int {
		if a.device != b.device {
			return cmp.Compare(a.device, b.device)
		}
		if a.priority != b.priority {
			return cmp.Compare(b.priority, a.priority)
		}
		if a.latest != b.latest {
			return cmp.Compare(a.latest, b.latest)
		}
		return cmp.Compare(a.position, b.position)
	})
	r := graphRanking{ranked: ranked, ranks: make([]int32, len(ranked)), slotOn: make([]int32, len(ranked))}
	for rank, n := range ranked {
		r.ranks[n.position], r.slotOn[rank] = int32(rank), n.device
		if n.cost == 0 {
			r.slotOn[rank] = noDevice
		}
	}
	r.link(p)
	return r
}

// link groups the edges with a counting sort.
func (r *graphRanking) link(p *graphPlan) {
	next := make([]int32, len(p.Nodes)) // by position: how many edges leave, then where the next goes
	for at := range p.Nodes {
		for i := range p.degree(at) {
			next[p.source(at, i)]++
		}
	}
	r.first = make([]int32, len(p.Nodes)+1)
	for rank, n := range r.ranked {
		r.first[rank+1] = r.first[rank] + next[n.position]
		next[n.position] = r.first[rank]
	}
	r.edges = make([]graphEdge, r.first[len(p.Nodes)])
	for at := range p.Nodes {
		for i := range p.degree(at) {
			from, delay := p.edge(at, i)
			r.edges[next[from]] = graphEdge{r.ranks[at], delay > 0}
			next[from]++
		}
	}
}

// leaving returns the edges that leave the node of a rank.
func (r *graphRanking) leaving(rank int) []graphEdge { return r.edges[r.first[rank]:r.first[rank+1]] }
