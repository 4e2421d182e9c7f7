package trace

import (
	"math"
	"strings"
	"time"
)

// An Order is that of the day, month and year in a date written in digits.
type Order string

// The orders of dates.
const (
	DayFirst   Order = "dmy"
	MonthFirst Order = "mdy"
	YearFirst  Order = "ymd"
)

// Orders lists the orders.
var Orders = []Order{DayFirst, MonthFirst, YearFirst}

// The parts of layouts. Any seconds may have a fraction, after a point or a comma.
var (
	plainDays = []string{
		"2006-1-2", "2006/1/2", "2006.1.2", "2 Jan 2006", "2 January 2006", "2-Jan-2006", "2-Jan-06", "2/Jan/2006",
		"Jan 2 2006", "Jan 2, 2006", "January 2, 2006", "Mon, 2 Jan 2006",
	}
	clocks = []string{"15:04:05", "3:04:05 PM", "3:04:05PM", "15:04", "3:04 PM"}
	zones  = []string{"", "Z07:00", "Z0700", "Z07", " Z07:00", " Z0700", " UTC", " GMT", " -0700 MST"}

	plainLayouts = append(layouts(plainDays), "20060102T150405", "20060102T150405Z0700", time.ANSIC)
	orderLayouts = map[Order][]string{
		DayFirst:   layouts([]string{"2/1/2006", "2.1.2006", "2-1-2006", "2/1/06", "2.1.06", "2-1-06"}),
		MonthFirst: layouts([]string{"1/2/2006", "1.2.2006", "1-2-2006", "1/2/06", "1.2.06", "1-2-06"}),
		YearFirst:  layouts([]string{"06/1/2", "06.1.2", "06-1-2"}),
	}
	orderNames = map[Order]string{DayFirst: "dates, day first", MonthFirst: "dates, month first", YearFirst: "dates, year first"}
)

func layouts(days []string) (all []string) {
	for _, day := range days {
		for _, between := range []string{" ", "T", ", ", ":", " @ "} {
			for _, clock := range clocks {
				for _, zone := range zones {
					all = append(all, day+between+clock+zone)
				}
			}
		}
	}
	return all
}

// dates is a spelling of times by the calendar. Those without a zone are in UTC.
type dates struct {
	name    string
	order   Order
	layouts []string
	seen    []string // the few layouts that the file has used
	first   time.Time
}

// dateSpellings returns those that agree with the order, or all if it is "".
func dateSpellings(order Order) []*dates {
	all := []*dates{{name: "dates", layouts: plainLayouts}, {name: "times of one day", layouts: clocks[:3]}}
	for _, o := range Orders {
		if order == "" || order == o {
			all = append(all, &dates{name: orderNames[o], order: o, layouts: orderLayouts[o]})
		}
	}
	return all
}

func (d *dates) describe() string { return d.name }
func (d *dates) flag() string     { return "-date-order " + string(d.order) }

// parse returns the time since the first that it read.
func (d *dates) parse(cell string) (int64, bool) {
	const longest = 64
	if len(cell) > longest {
		return 0, false
	}
	cell = strings.ReplaceAll(strings.ToUpper(cell), "\u202f", " ") // a narrow space often stands before PM
	t, layout := parseAny(d.seen, cell)
	if layout == "" {
		if t, layout = parseAny(d.layouts, cell); layout == "" {
			return 0, false
		}
		if d.seen == nil {
			d.first = t
		}
		d.seen = append(d.seen, layout)
	}
	since := t.Sub(d.first)
	return int64(since), since.Abs() < math.MaxInt64
}

// parseAny returns the time in the first layout that fits, and that layout or "".
func parseAny(layouts []string, cell string) (time.Time, string) {
	for _, layout := range layouts {
		if t, err := time.ParseInLocation(layout, cell, time.UTC); err == nil {
			return t, layout
		}
	}
	return time.Time{}, ""
}
