package contest

import "fmt"

// A Target is a figure drawn from a row's medians, and the bound it should meet.
type Target struct {
	Figure Figure
	Bound  Bound // the zero Bound reports the figure without judging it
}

// A Figure computes a value and says what it is. It reports false if a
// contestant that it needs did not run.
type Figure func(Medians) (label string, value float64, ok bool)

// Value is one contestant's median.
func Value(m Metric, name string) Figure {
	return func(medians Medians) (string, float64, bool) {
		v, ok := medians[name][m]
		return fmt.Sprintf("%s, %s", m, name), v, ok
	}
}

// Ratio is one contestant's median over another's.
func Ratio(m Metric, over, under string) Figure {
	return func(medians Medians) (string, float64, bool) {
		a, okA := medians[over][m]
		b, okB := medians[under][m]
		return fmt.Sprintf("%s, %s ÷ %s", m, over, under), a / b, okA && okB
	}
}

// Lead is how many times lower name's median is than the lowest of its rivals'.
func Lead(m Metric, name string, rivals []string) Figure {
	return func(medians Medians) (string, float64, bool) {
		var best string
		for _, rival := range rivals {
			if v, ok := medians[rival][m]; ok && (best == "" || v < medians[best][m]) {
				best = rival
			}
		}
		return Ratio(m, best, name)(medians)
	}
}

// A Bound separates the values that meet a target from those that miss it.
type Bound struct {
	text  string
	holds func(float64) bool
}

// AtLeast is met by limit and more.
func AtLeast(limit float64) Bound {
	return Bound{fmt.Sprint("≥ ", limit), func(v float64) bool { return v >= limit }}
}

// AtMost is met by limit and less.
func AtMost(limit float64) Bound {
	return Bound{fmt.Sprint("≤ ", limit), func(v float64) bool { return v <= limit }}
}

// Above is met by more than limit.
func Above(limit float64) Bound {
	return Bound{fmt.Sprint("> ", limit), func(v float64) bool { return v > limit }}
}

// Below is met by less than limit.
func Below(limit float64) Bound {
	return Bound{fmt.Sprint("< ", limit), func(v float64) bool { return v < limit }}
}

// An Outcome says how a figure compares with its bound.
type Outcome string

// The outcomes of a target.
const (
	Unjudged Outcome = ""
	Met      Outcome = "met"
	Missed   Outcome = "MISSED"
)

// A Verdict is a target applied to a result.
type Verdict struct {
	Label   string
	Value   float64
	Bound   string
	Outcome Outcome
}

// Verdicts applies each target whose contestants ran.
func (r Result) Verdicts() []Verdict {
	var verdicts []Verdict
	for _, t := range r.Targets {
		label, value, ok := t.Figure(r.Medians)
		if ok {
			verdicts = append(verdicts, Verdict{label, value, t.Bound.text, t.Bound.judge(value)})
		}
	}
	return verdicts
}

func (b Bound) judge(v float64) Outcome {
	switch {
	case b.holds == nil:
		return Unjudged
	case b.holds(v):
		return Met
	default:
		return Missed
	}
}
