package pipeline

import "slices"

// A phase is one pass of Prepare over the rows. It lists vertices.
type phase struct {
	fits  []int // are fitted, and have their values from the next phase on
	loads []int // were kept by earlier phases, and are read by this one
	keeps []int // are kept, for a later phase or a multi-pass fitter
	drops []int // are kept no longer once this phase is over
}

// schedule returns the phases of Prepare, or none if nothing is to be fitted. Only
// nodes that lead to a fitter have a part in them, and each runs in one phase.
func schedule(vertices []vertex) []phase {
	// ready is the first phase that has a vertex's values.
	ready := make([]int, len(vertices))
	fromInput := make([]bool, len(vertices))
	fromInput[inputVertex] = true
	for at, v := range vertices {
		for _, from := range v.inputs {
			ready[at] = max(ready[at], ready[from])
			fromInput[at] = fromInput[at] || fromInput[from]
		}
		if v.def.kind == KindFit {
			ready[at]++
			fromInput[at] = false
		}
	}

	phases := make([]phase, slices.Max(ready))
	readIn := make([][]int, len(vertices)) // the phases that read a vertex
	reread := make([]bool, len(vertices))  // by a multi-pass fitter
	for at, v := range slices.Backward(vertices) {
		reads := slices.Compact(slices.Sorted(slices.Values(readIn[at])))
		runs := ready[at]
		switch {
		case v.def.kind == KindFit:
			if reread[at] {
				phases[runs].keeps = append(phases[runs].keeps, at)
				phases[runs].drops = append(phases[runs].drops, at)
			}
			runs--
			phases[runs].fits = append(phases[runs].fits, at)
		case len(reads) == 0:
			continue
		default:
			if !fromInput[at] {
				runs = reads[0] // what needs no kept rows can wait until it is read
			}
			keep(phases, at, runs, reads, reread[at])
		}
		for _, from := range v.inputs {
			readIn[from] = append(readIn[from], runs)
			reread[from] = reread[from] || v.def.multiPass
		}
	}
	return phases
}

// keep carries a vertex from the phase in which it runs to those that read it.
func keep(phases []phase, v, runs int, reads []int, reread bool) {
	last := reads[len(reads)-1]
	if last == runs && !reread {
		return
	}
	phases[runs].keeps = append(phases[runs].keeps, v)
	phases[last].drops = append(phases[last].drops, v)
	for _, p := range reads {
		if p > runs {
			phases[p].loads = append(phases[p].loads, v)
		}
	}
}
