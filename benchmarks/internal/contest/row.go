// Package contest runs contestants in alternating turns and reports how they
// compare. It knows nothing of batching.
package contest

import (
	"regexp"
	"slices"
	"time"
)

// A Row is one piece of work, those who compete at it, and what is expected.
type Row struct {
	Name  string // what -run matches
	Title string // the work, in a line
	// Metrics are the columns to report. The chart shows the first.
	Metrics []Metric
	// Contestants starts with the one under test.
	Contestants []Contestant
	Targets     []Target
	Charted     bool
}

// A Contestant is one way to do a row's work.
type Contestant struct {
	Name string
	Turn Turn
}

// A Turn sets a contestant up, measures it, checks its work and takes it down.
type Turn func(Budget) (Sample, error)

// A Budget sizes a turn.
type Budget struct {
	Time time.Duration // how long to keep working
	// Items sizes work that comes in rounds, which repeat until Time is spent.
	Items int
}

// A Metric names a figure, with its unit.
type Metric string

// A Sample holds the figures of one turn, or their medians.
type Sample map[Metric]float64

// Select returns the rows whose names match run, each with the contestants whose
// names match only. It drops rows that are left with none.
func Select(rows []Row, run, only *regexp.Regexp) []Row {
	var selected []Row
	for _, row := range rows {
		row.Contestants = slices.DeleteFunc(slices.Clone(row.Contestants), func(c Contestant) bool {
			return !only.MatchString(c.Name)
		})
		if run.MatchString(row.Name) && len(row.Contestants) > 0 {
			selected = append(selected, row)
		}
	}
	return selected
}
