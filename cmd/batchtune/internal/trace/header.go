package trace

import (
	"fmt"
	"regexp"
	"slices"
)

// None stands for the name of a column where there is to be no such column.
const None = "none"

// Columns holds names as the header has them, or "" where there is no such column.
type Columns struct {
	Date              string // only where the day stands apart from the time
	Time, Size, Model string
	Unused            []string
}

// The folded names that make a column's meaning plain. A name such as "tokens" or
// "bytes" is not taken for a size: only the user knows what the costs count. A bare
// "s" is not taken for a unit, as it may be a plural.
var (
	timeNames = regexp.MustCompile(`^(?:t|at|date|datetime|epoch|unix|offset|start|started|created|received|arrived|arrival|` +
		`(?:start|request|arrival|event|unix|epoch)?(?:time|timestamp)|(?:started|created|received|arrived|requested)at)` +
		`(?:utc|in)?(?:s|(secs?|seconds)|(ms|millis|milliseconds)|(us|µs|micros|microseconds)|(ns|nanos|nanoseconds))?$`)
	sizeNames  = regexp.MustCompile(`^(?:request|task|item)?size$`)
	modelNames = regexp.MustCompile(`^(?:model|queue)(?:name|id)?$`)
)

// unitInName returns the unit of a column such as "time_ms", if it has one.
func unitInName(name string) Unit {
	if match := timeNames.FindStringSubmatch(Fold(name)); match != nil {
		for i, unit := range Units {
			if match[1+i] != "" {
				return unit
			}
		}
	}
	return ""
}

// positions holds indexes in the header, or absent.
type positions struct{ date, time, size, model int }

const absent = -1

func (p positions) used() []int {
	return slices.DeleteFunc([]int{p.date, p.time, p.size, p.model}, func(i int) bool { return i == absent })
}

func (p positions) pick(cells []string, line int) row {
	r := row{line, cell(cells, p.time), cell(cells, p.size), cell(cells, p.model)}
	if p.date != absent {
		r.time = cell(cells, p.date) + " " + r.time
	}
	return r
}

func cell(cells []string, i int) string {
	if i == absent || i >= len(cells) {
		return ""
	}
	return cells[i]
}

func findColumns(header []string, f Format) (Columns, positions, error) {
	at := positions{date: absent}
	times := timeCandidates(header, f.Time)
	dates := matches(header, "date", nil)
	switch {
	case len(times) == 0:
		return Columns{}, at, noTimeColumn(header, f.Time)
	case len(times) == 2 && len(dates) == 1 && f.Time == "":
		times = slices.DeleteFunc(times, func(i int) bool { return i == dates[0] })
		if Fold(header[times[0]]) == "time" {
			at.date = dates[0]
		}
	}
	var err error
	if at.time, err = only(header, times, "time"); err != nil {
		return Columns{}, at, err
	}
	if at.size, err = optional(header, f.Size, sizeNames, "size"); err != nil {
		return Columns{}, at, err
	}
	if at.model, err = optional(header, f.Model, modelNames, "model"); err != nil {
		return Columns{}, at, err
	}

	c := Columns{Date: cell(header, at.date), Time: header[at.time], Size: cell(header, at.size), Model: cell(header, at.model)}
	for i, name := range header {
		if name != "" && !slices.Contains(at.used(), i) {
			c.Unused = append(c.Unused, name)
		}
	}
	return c, at, nil
}

func timeCandidates(header []string, given string) []int { return matches(header, given, timeNames) }

// matches returns the columns of the given name or, without one, of a plain name.
func matches(header []string, given string, plain *regexp.Regexp) []int {
	var exact, folded []int
	for i, name := range header {
		switch {
		case name == "":
		case name == given:
			exact = append(exact, i)
		case given != "" && Fold(name) == Fold(given), given == "" && plain.MatchString(Fold(name)):
			folded = append(folded, i)
		}
	}
	if exact != nil {
		return exact
	}
	return folded
}

func optional(header []string, given string, plain *regexp.Regexp, role string) (int, error) {
	if given == None {
		return absent, nil
	}
	switch found := matches(header, given, plain); {
	case len(found) > 0:
		return only(header, found, role)
	case given != "":
		return absent, noColumn(header, given, role)
	default:
		return absent, nil
	}
}

func only(header []string, found []int, role string) (int, error) {
	if len(found) > 1 {
		return absent, fmt.Errorf("both %s and %s could be the %s; name one with -%[3]s-column",
			quote(header[found[0]]), quote(header[found[1]]), role)
	}
	return found[0], nil
}

func noTimeColumn(header []string, given string) error {
	if given != "" {
		return noColumn(header, given, "time")
	}
	return fmt.Errorf("none of %s is plainly the time; name it with -time-column", List(header))
}

func noColumn(header []string, given, role string) error {
	return fmt.Errorf("-%s-column is %s, which is none of %s", role, quote(given), List(header))
}
