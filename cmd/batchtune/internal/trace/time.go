package trace

import (
	"cmp"
	"slices"
	"strings"
	"time"
)

// A Unit is that of times written as numbers.
type Unit string

// The units of time.
const (
	Seconds      Unit = "s"
	Milliseconds Unit = "ms"
	Microseconds Unit = "us"
	Nanoseconds  Unit = "ns"
)

// Units lists the units, each a thousandth of the one before.
var Units = []Unit{Seconds, Milliseconds, Microseconds, Nanoseconds}

var unitNames = map[Unit]string{
	Seconds: "seconds", Milliseconds: "milliseconds", Microseconds: "microseconds", Nanoseconds: "nanoseconds",
}

func timeColumn(f Format, t table) column {
	c := column{role: "time", want: "a number, a time of day, or a date with one", relative: true}
	for _, n := range notations(f, t) {
		c.allow(&counts{notation: n, stated: cmp.Or(f.Unit, unitInName(t.columns.Time))})
	}
	c.allow(durations{})
	for _, d := range dateSpellings(f.Order) {
		c.allow(d)
	}
	return c
}

// isTime reports whether any spelling can read the cell as a time.
func isTime(cell string) bool {
	return slices.ContainsFunc(timeColumn(Format{}, table{pointsGroup: true}).readings, func(r reading) bool {
		_, ok := r.parse(cell)
		return ok
	})
}

// counts is the spelling of times as numbers, from 1970 or from any other start.
type counts struct {
	notation
	stated Unit // by a flag or the header
	epoch  Unit // that the first number shows by its length, or ""
	begun  bool
}

func (c *counts) parse(cell string) (int64, bool) {
	number, ok := c.plain(cell)
	if !ok {
		return 0, false
	}
	if c.stated == "" {
		epoch := epochUnit(number)
		if c.begun && epoch != c.epoch {
			return 0, false
		}
		c.epoch, c.begun = epoch, true
	}
	d, err := time.ParseDuration(number + string(c.unit())) // exact, where a float64 is not
	return int64(d), err == nil
}

func (c *counts) unit() Unit { return cmp.Or(c.stated, c.epoch, Seconds) }

func (c *counts) describe() string {
	switch {
	case c.stated != "":
		return unitNames[c.stated]
	case c.epoch != "":
		return unitNames[c.epoch] + " since 1970"
	default:
		return "numbers, taken as seconds (-time-unit changes that)"
	}
}

// epochUnit returns the unit in which a number is a time between 2001 and 2286, if any.
func epochUnit(number string) Unit {
	whole, _, _ := strings.Cut(number, ".")
	for i, unit := range Units {
		if len(whole) == 10+3*i {
			return unit
		}
	}
	return ""
}

// durations is the spelling of times such as 1m3.5s.
type durations struct{}

func (durations) describe() string { return "durations" }
func (durations) flag() string     { return "" } // it has no rival

func (durations) parse(cell string) (int64, bool) {
	d, err := time.ParseDuration(strings.ReplaceAll(cell, " ", ""))
	return int64(d), err == nil
}
