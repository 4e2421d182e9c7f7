package main

import (
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"time"
)

// readTrace returns the times in the first column of a CSV file with a header,
// in order and scaled to run from 0 to 1.
func readTrace(path string) ([]float64, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	rows, err := csv.NewReader(f).ReadAll()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var times []time.Time
	for i := 1; i < len(rows); i++ {
		t, err := time.Parse(time.DateTime, rows[i][0])
		if err != nil {
			return nil, fmt.Errorf("%s, row %d: %w", path, i+1, err)
		}
		times = append(times, t)
	}
	slices.SortFunc(times, time.Time.Compare)
	if len(times) == 0 || times[0].Equal(times[len(times)-1]) {
		return nil, fmt.Errorf("%s: a trace needs two different times", path)
	}
	trace, span := make([]float64, len(times)), times[len(times)-1].Sub(times[0])
	for i, t := range times {
		trace[i] = float64(t.Sub(times[0])) / float64(span)
	}
	return trace, nil
}
