package contest

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTurnsAlternateAndTargetsJudgeMedians(t *testing.T) {
	const cost Metric = "cost"
	var order string
	scripted := func(name string, costs ...float64) Contestant {
		return Contestant{name, func(Budget) (Sample, error) {
			order += name
			s := Sample{cost: costs[0]}
			costs = costs[1:]
			return s, nil
		}}
	}
	result, err := Run(Row{
		Contestants: []Contestant{scripted("a", 99, 1, 50, 2), scripted("b", 0, 9, 9, 9), scripted("c", 0, 7, 5, 6)},
		Targets: []Target{
			{Lead(cost, "a", []string{"absent", "b", "c"}), AtLeast(3)},
			{Ratio(cost, "b", "a"), AtMost(4)},
			{Ratio(cost, "absent", "a"), AtMost(4)},
			{Figure: Value(cost, "a")},
		},
	}, 3, Budget{})
	require.NoError(t, err)
	assert.Equal(t, "abc"+"abc"+"bca"+"cab", order)
	assert.Equal(t, []Verdict{
		{"cost, c ÷ a", 3, "≥ 3", Met},
		{"cost, b ÷ a", 4.5, "≤ 4", Missed},
		{"cost, a", 2, "", Unjudged},
	}, result.Verdicts())
}

func TestStuckContestantIsAnError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stuck := Contestant{"stuck", func(Budget) (Sample, error) {
			time.Sleep(2 * patience)
			return Sample{}, nil
		}}
		_, err := Run(Row{Name: "row", Contestants: []Contestant{stuck}}, 1, Budget{})
		assert.ErrorContains(t, err, "row: stuck: work still missing")
		time.Sleep(2 * patience)
	})
}
