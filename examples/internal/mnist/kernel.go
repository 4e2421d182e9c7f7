package mnist

// lanes is how many queries a wide multiplier handles at once.
const lanes = 8

// A multiplier computes the dot products of its queries with a non-empty block
// of exemplars. A narrow one has one query and sets dots[e] for exemplar e; a
// wide one sets dots[e*lanes+q] for exemplar e and query q.
type multiplier func(block []Image, dots []int32)

// A kernel makes multipliers for one instruction set.
type kernel struct {
	narrow func(query *Image) multiplier
	wide   func(queries []Image) multiplier // of up to lanes queries
}

// A group is a run of a batch's queries that share a multiplier.
type group struct {
	first, size int
	stride      int // between one exemplar's dot products and the next one's
	multiply    multiplier
}

// groups divides queries among multipliers. A wide one costs the same however
// few of its lanes are used, so it takes a remainder only if that fills most.
func (k kernel) groups(queries []Image) []group {
	var groups []group
	for first := 0; first < len(queries); {
		g := group{first: first}
		if n := min(lanes, len(queries)-first); n > lanes/2 {
			g.size, g.stride, g.multiply = n, lanes, k.wide(queries[first:first+n])
		} else {
			g.size, g.stride, g.multiply = 1, 1, k.narrow(&queries[first])
		}
		groups = append(groups, g)
		first += g.size
	}
	return groups
}
