package load

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

func TestTallyAcceptsOnlyEachUnitOnce(t *testing.T) {
	tasks, want := makeTasks(2, 4)
	a, b := &tasks[0], &tasks[1]
	head, tail := &entrant.Task{First: b.First, Units: 2}, &entrant.Task{First: b.First + 2, Units: 2}
	for name, c := range map[string]struct {
		batches [][]*entrant.Task
		err     string
	}{
		"whole":                 {batches: [][]*entrant.Task{{b}, {a}}},
		"in pieces":             {batches: [][]*entrant.Task{{tail}, {a, head}}},
		"lost":                  {[][]*entrant.Task{{a}}, "processed 4 units of work, want 8"},
		"repeated":              {[][]*entrant.Task{{a}, {b}, {a}}, "processed 12 units of work, want 8"},
		"one task for another":  {[][]*entrant.Task{{a}, {a}}, "some were lost"},
		"one piece for another": {[][]*entrant.Task{{a}, {head, head}}, "some were lost"},
		"oversized":             {[][]*entrant.Task{{a, b}}, "more than 6 units"},
	} {
		t.Run(name, func(t *testing.T) {
			got := newTally(6, want.units)
			for _, batch := range c.batches {
				got.process(batch)
			}
			if c.err == "" {
				assert.NoError(t, got.check(want))
			} else {
				assert.ErrorContains(t, got.check(want), c.err)
			}
		})
	}
}

func TestRoundTripCatchesCheats(t *testing.T) {
	for want, answer := range map[string]func(entrant.BatchFunc, uint64) uint64{
		"wrong result": func(f entrant.BatchFunc, in uint64) uint64 { return f([]uint64{in})[0] + 1 },
		"processed 0":  func(_ entrant.BatchFunc, in uint64) uint64 { return resultOf(in) },
	} {
		cheat := func(_ entrant.Config, f entrant.BatchFunc) (entrant.Service, error) {
			return entrant.Service{
				Do:    func(_ context.Context, in uint64) (uint64, error) { return answer(f, in), nil },
				Close: func() error { return nil },
			}, nil
		}
		_, err := RoundTrip{Callers: 2, BatchSize: 2}.Turn(cheat)(contest.Budget{Time: 1})
		assert.ErrorContains(t, err, want)
	}
}
