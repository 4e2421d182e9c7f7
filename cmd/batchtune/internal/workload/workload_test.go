package workload

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/cmd/batchtune/internal/trace"
	"github.com/batching/batching/sim"
)

const ms = time.Millisecond

var plain = Spec{PerItem: ms, Target: 50 * ms}

func source(t *testing.T, models, rows string) Source {
	t.Helper()
	s := Source{Defaults: plain, Speed: 1}
	var err error
	if models != "" {
		s.Specs, err = ReadSpecs(strings.NewReader(models), plain)
		require.NoError(t, err)
	}
	if rows != "" {
		s.Trace, err = trace.Read(strings.NewReader(rows), trace.Format{})
		require.NoError(t, err)
	}
	return s
}

func TestReadSpecs(t *testing.T) {
	costs := []sim.Point{{Size: 1, Time: 5 * ms}, {Size: 8, Time: 9 * ms}}
	want := []Spec{
		{Options: batching.QueueOptions{Name: "a", AllowedSizes: []int{1, 8}}, Costs: costs, Target: 50 * ms},
		{Options: batching.QueueOptions{Name: "b", PadToLongest: true, BatchTimeout: ms}, Costs: costs, Target: 20 * ms, Rate: 2.5},
	}
	for name, text := range map[string]string{
		"YAML": `
- name: a  # a comment
  costs: &measured {8: 9ms, 1: 5ms}
  allowed-sizes: [8, 1]
- {name: b, costs: *measured, target: 20 ms, rate: 2.5, pad-to-longest: true, timeout: 1ms}`,
		"JSON": "\ufeff{\"Models\": [\r\n\t" + `{"Name": "a", "costs": "1=5ms, 8=9ms", "AllowedSizes": [1, 8]},
			{"name": "b", "costs": {"1": "5ms", "8": "9ms"}, "target": "20ms", "rate": 2.5, "pad_to_longest": true, "timeout": "1ms"}]}`,
	} {
		specs, err := ReadSpecs(strings.NewReader(text), Spec{Target: 50 * ms})
		require.NoError(t, err, name)
		assert.Equal(t, want, specs, name)
	}
}

func TestBadSpecs(t *testing.T) {
	for text, message := range map[string]string{
		"":                                  "the file is empty",
		"name: a":                           "line 1: expected a list of models",
		"- a":                               "line 1: expected a model",
		"- target: 1s":                      "line 1: the model has no name",
		"- name: a\n- name: a":              `line 2: model "a" is also on line 1`,
		"- name: a\n  taget: 1s":            `line 2: the key "taget" is repeated, or is none of allowed-sizes,`,
		"- name: a\n  name: b":              `line 2: the key "name" is repeated`,
		"- name: a\n  target: 50":           `line 2: invalid value "50" for "target": must be a time`,
		"- name: a\n  costs: {1: 1ms}":      "but not both",
		"- name: a\n  costs: 1=1ms,1=2ms":   "size 1 is twice",
		"- name: a\n  peak: 3":              "bursts need all of",
		"- name: a\n  costs: &x [*x]":       "is not a size and its time",
		strings.Repeat("- a\n", 1001):       "may be at most 1000",
		strings.Repeat("#", MaxFileBytes+1): "may have at most",
	} {
		_, err := ReadSpecs(strings.NewReader(text), plain)
		assert.ErrorContains(t, err, message)
	}
}

func TestOrderOfRowsHasNoEffect(t *testing.T) {
	for _, rows := range []string{"0,1,a\n2,0,b\n2,7,b\n4,2,a\n", "2,7,b\n4,2,a\n2,0,b\n0,1,a\n"} {
		s := source(t, "", "time,size,model\n"+rows)
		s.Speed = 1000
		w, err := s.Build()
		require.NoError(t, err)
		assert.Equal(t, []sim.Arrival{{Size: 1}, {At: 4 * ms, Size: 2}}, w[0].Arrivals)
		assert.Equal(t, []sim.Arrival{{At: 2 * ms, Size: 1}, {At: 2 * ms, Size: 7}}, w[1].Arrivals)
		assert.Equal(t, 2*ms, w.Faster(2).Length())
		assert.Equal(t, 4*ms, w.Length())
	}
}

func TestRateBesideTrace(t *testing.T) {
	s := source(t, "[{name: traced}, {name: drawn, rate: 1000}]", "time,x\n0\n1\n1\n1\n2\n")
	w, err := s.Build()
	require.NoError(t, err)
	assert.Len(t, w[0].Arrivals, 5)
	assert.InEpsilon(t, 2000, len(w[1].Arrivals), 0.1)
	assert.Equal(t, []string{
		`Times come from "time", and are numbers, taken as seconds (-time-unit changes that).`,
		"Each request counts as one item.",
		`Not used: "x". If the cost goes by one, name it with -size-column.`,
		`Arrivals for "drawn" are drawn at random, with a fixed seed.`,
		`With under 500 requests for "traced", the tail of the latency is largely chance.`,
		"The times go in steps of 1s, so requests arrive in clumps that the real ones may not form.",
	}, s.Notes(w))
}

func TestBuildRefuses(t *testing.T) {
	for _, c := range []struct{ models, rows, message string }{
		{"[name: a]", "time,model\n0,a\n1,A\n", `line 3 of the trace: the model "A" is none of "a"`},
		{"[name: a, name: b]", "time\n0\n", "-model-column"},
		{"[name: a]", "", `model "a" has no arrivals`},
		{"[{name: a, rate: 1}]", "time\n0\n", "each has a rate"},
		{"[{name: a, rate: 1e9}]", "", "lower -duration"},
		{"[{name: a, rate: 0.001}]", "", "no request arrives"},
		{"", "time\n0\n99000000\n", "-time-unit"},
	} {
		_, err := source(t, c.models, c.rows).Build()
		assert.ErrorContains(t, err, c.message)
	}
}
