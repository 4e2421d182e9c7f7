package workload

import (
	"fmt"
	"slices"
	"time"

	"github.com/batching/batching/cmd/batchtune/internal/trace"
)

// Notes says how the input was understood, and what in it should lower the trust in
// a result. Names in the notes are quoted.
func (s Source) Notes(w Workload) []string {
	var notes []string
	if s.Trace != nil {
		notes = columnNotes(s.Trace)
	}
	var madeUp, few, beyond []string
	shortest := MaxLength
	for _, m := range w {
		if m.Rate > 0 {
			madeUp = append(madeUp, m.Options.Name)
		}
		if len(m.Arrivals) < 500 {
			few = append(few, m.Options.Name)
		}
		if m.Costs != nil && m.Largest > m.Costs[len(m.Costs)-1].Size {
			beyond = append(beyond, m.Options.Name)
		}
		shortest = min(shortest, m.Target)
	}
	among := func(names []string) string {
		if len(names) == len(w) {
			return ""
		}
		return " for " + trace.List(names)
	}
	if madeUp != nil {
		notes = append(notes, fmt.Sprintf("Arrivals%s are drawn at random, with a fixed seed.", among(madeUp)))
	}
	if few != nil {
		notes = append(notes, fmt.Sprintf("With under 500 requests%s, the tail of the latency is largely chance.", among(few)))
	}
	if beyond != nil {
		notes = append(notes, fmt.Sprintf("Some requests%s are larger than the table of costs goes, so their cost is a guess.", among(beyond)))
	}
	if s.Trace != nil {
		if step := clumping(s.Trace.Times); faster(step, s.Speed) > shortest/4 {
			notes = append(notes, fmt.Sprintf("The times go in steps of %v, so requests arrive in clumps that the real ones may not form.", step))
		}
	}
	return notes
}

func columnNotes(t *trace.Trace) []string {
	c := t.Columns
	from := []string{c.Time}
	if c.Date != "" {
		from = []string{c.Date, c.Time}
	}
	notes := []string{fmt.Sprintf("Times come from %s, and are %s.", trace.List(from), t.TimesWere)}
	if c.Size != "" {
		notes = append(notes, fmt.Sprintf("Sizes come from %q; costs and MaxBatchSize are in that unit.", c.Size))
	} else {
		notes = append(notes, "Each request counts as one item.")
	}
	if c.Model != "" {
		notes = append(notes, fmt.Sprintf("Models come from %q.", c.Model))
	}
	if c.Unused != nil {
		hint := ""
		if c.Size == "" {
			hint = " If the cost goes by one, name it with -size-column."
		}
		notes = append(notes, fmt.Sprintf("Not used: %s.%s", trace.List(c.Unused), hint))
	}
	return notes
}

// clumping returns the step of a clock so coarse that rows must share times, or 0.
func clumping(times []time.Duration) (step time.Duration) {
	for _, t := range times {
		for t != 0 {
			step, t = t, step%t
		}
	}
	if step == 0 || int64(slices.Max(times)/step)+1 >= int64(len(times)) {
		return 0
	}
	return step
}
