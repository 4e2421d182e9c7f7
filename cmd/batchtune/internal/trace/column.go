package trace

import (
	"fmt"
	"slices"
)

// A spelling is one way to write the values of a column.
type spelling interface {
	parse(cell string) (value int64, ok bool)
	describe() string // as in "dates, day first"
	flag() string     // that chooses it over its rivals
}

// A reading is a column as one spelling has it.
type reading struct {
	spelling
	values []int64
}

// A column is read in every spelling at once, and each is dropped at the first cell
// that it cannot read. So 01/02/2024 is settled by a 13/02/2024 anywhere in the
// file, and is reported only if two readings last to the end and disagree.
type column struct {
	role     string
	want     string // what a cell must be
	relative bool   // only differences between the values count
	readings []reading
	doubt    error // the first cell on which the readings disagreed
}

func (c *column) allow(s spelling) { c.readings = append(c.readings, reading{spelling: s}) }

func (c *column) add(cell string, line int) error {
	if cell == "" {
		return fmt.Errorf("the %s is missing", c.role)
	}
	first, kept := c.readings[0], c.readings[:0]
	for _, r := range c.readings {
		if value, ok := r.parse(cell); ok {
			r.values = append(r.values, value)
			kept = append(kept, r)
		}
	}
	switch {
	case len(kept) > 0:
	case len(first.values) > 0 && c.relative:
		return fmt.Errorf("the %s %s is not like those above it, which are %s", c.role, quote(cell), first.describe())
	default:
		return fmt.Errorf("the %s %s is not %s", c.role, quote(cell), c.want)
	}
	c.readings = kept
	if len(kept) == 1 || c.doubt != nil {
		return nil
	}
	a := &kept[0]
	if b := c.dissenter(len(a.values) - 1); b != nil {
		c.doubt = fmt.Errorf("line %d: the %s %s is ambiguous; add %s or %s", line, c.role, quote(cell), a.flag(), b.flag())
	}
	return nil
}

// dissenter returns a reading that disagrees with the first about a row, or nil.
func (c *column) dissenter(row int) *reading {
	value := func(r reading) int64 {
		if c.relative {
			return r.values[row] - r.values[0]
		}
		return r.values[row]
	}
	if i := slices.IndexFunc(c.readings, func(r reading) bool { return value(r) != value(c.readings[0]) }); i >= 0 {
		return &c.readings[i]
	}
	return nil
}

// settle returns the one reading of the whole column.
func (c *column) settle() (reading, error) {
	for row := range c.readings[0].values {
		if c.dissenter(row) != nil {
			return reading{}, c.doubt
		}
	}
	return c.readings[0], nil
}
