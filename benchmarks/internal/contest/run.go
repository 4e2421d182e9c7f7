package contest

import (
	"context"
	"fmt"
	"runtime"
	"runtime/pprof"
	"slices"
	"time"
)

// patience is how far a turn may overrun before its contestant counts as stuck.
const patience = 30 * time.Second

// Medians holds each contestant's figures, by its name.
type Medians map[string]Sample

// A Result is a row that has been run.
type Result struct {
	Row
	Medians Medians
}

// Run gives each contestant a short turn to warm up and then the given number of
// measured ones. They alternate, and a different one leads each time, so that a
// machine's changing speed falls on all alike.
func Run(row Row, turns int, budget Budget) (Result, error) {
	warmUp := Budget{Time: budget.Time / 8, Items: budget.Items / 8}
	for _, c := range row.Contestants {
		if _, err := take(row, c, warmUp); err != nil {
			return Result{}, err
		}
	}
	samples := make(map[string][]Sample)
	for turn := range turns {
		for i := range row.Contestants {
			c := row.Contestants[(turn+i)%len(row.Contestants)]
			s, err := take(row, c, budget)
			if err != nil {
				return Result{}, err
			}
			samples[c.Name] = append(samples[c.Name], s)
		}
	}
	result := Result{Row: row, Medians: make(Medians)}
	for name, s := range samples {
		result.Medians[name] = medians(s)
	}
	return result, nil
}

// take runs one turn, free of earlier garbage and labelled for profiles. A turn
// that is stuck cannot be stopped, so its goroutine is abandoned.
func take(row Row, c Contestant, budget Budget) (Sample, error) {
	runtime.GC()
	var sample Sample
	done := make(chan error, 1)
	go pprof.Do(context.Background(), pprof.Labels("row", row.Name, "contestant", c.Name), func(context.Context) {
		var err error
		sample, err = c.Turn(budget)
		done <- err
	})
	limit := patience + 10*budget.Time
	select {
	case err := <-done:
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", row.Name, c.Name, err)
		}
		return sample, nil
	case <-time.After(limit):
		return nil, fmt.Errorf("%s: %s: work still missing after %v", row.Name, c.Name, limit)
	}
}

func medians(samples []Sample) Sample {
	result := make(Sample)
	values := make([]float64, len(samples))
	for metric := range samples[0] {
		for i, s := range samples {
			values[i] = s[metric]
		}
		slices.Sort(values)
		result[metric] = (values[(len(values)-1)/2] + values[len(values)/2]) / 2
	}
	return result
}
