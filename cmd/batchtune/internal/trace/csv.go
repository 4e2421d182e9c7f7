package trace

import (
	"bufio"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

// A layout says where in a file the rows begin, and how they are divided.
type layout struct {
	skip      int // lines, the header's included
	separator rune
	header    []string
}

func openCSV(text *bufio.Reader, head []string, f Format) (table, error) {
	l, err := findLayout(head, f)
	if err != nil {
		return table{}, err
	}
	columns, at, err := findColumns(l.header, f)
	if err != nil {
		return table{}, fmt.Errorf("line %d: %w", l.skip, err)
	}
	if _, err := text.Discard(len(strings.Join(head[:l.skip], ""))); err != nil {
		return table{}, err
	}
	rows := &csvRows{layout: l, at: at, line: l.skip, limit: io.LimitedReader{R: text}}
	rows.reader = newCSVReader(&rows.limit, l.separator)
	return table{columns, l.separator == ';' && len(l.header) > 1, rows.next}, nil
}

// findLayout looks for the first line that names a column of times and has a time
// below that name. Titles and the details of an export have only one or the other.
func findLayout(head []string, f Format) (layout, error) {
	var named *layout
	for i, line := range head {
		l := splitHeader(line)
		l.skip = i + 1
		at := timeCandidates(l.header, f.Time)
		if len(at) == 0 {
			continue
		}
		if below := firstCells(head[i+1:], l.separator); slices.ContainsFunc(at, func(i int) bool { return isTime(cell(below, i)) }) {
			return l, nil
		}
		if named == nil || len(l.header) >= len(named.header) {
			named = &l
		}
	}
	if named != nil {
		return *named, nil // whose first row will be reported
	}
	if first := firstCells(head, ';'); f.Time == "" && len(first) == 1 && isTime(first[0]) && !strings.Contains(first[0], ",") {
		return layout{separator: ';', header: []string{"time"}}, nil // a bare list
	}

	var widest []string
	for _, line := range head {
		if cells := splitHeader(line).header; len(cells) > len(widest) {
			widest = cells
		}
	}
	return layout{}, fmt.Errorf("no header of CSV in the first %d lines: %w", headLines, noTimeColumn(widest, f.Time))
}

// splitHeader divides a line by the separator that gives the most cells. A single
// column gets the semicolon, which leaves its decimal commas alone.
func splitHeader(line string) layout {
	var best layout
	for _, separator := range ";\t,|" {
		if cells := firstCells([]string{line}, separator); len(cells) > len(best.header) {
			best = layout{separator: separator, header: cells}
		}
	}
	return best
}

// firstCells returns those of the first line that has any.
func firstCells(lines []string, separator rune) []string {
	for _, line := range lines {
		if cells, err := newCSVReader(strings.NewReader(line), separator).Read(); err == nil && trim(cells) > 0 {
			return cells
		}
	}
	return nil
}

func newCSVReader(r io.Reader, separator rune) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma, reader.FieldsPerRecord, reader.ReuseRecord = separator, -1, true
	reader.TrimLeadingSpace = separator != '\t' // would swallow empty cells
	return reader
}

// trim takes the spaces off the cells, and counts them up to the last that is not empty.
func trim(cells []string) (used int) {
	for i := range cells {
		if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
			used = i + 1
		}
	}
	return used
}

// csvRows reads the rows below the header.
type csvRows struct {
	layout
	at     positions
	reader *csv.Reader
	limit  io.LimitedReader // on each row, so that an open quote cannot swallow the file
	line   int              // of the last row
}

func (c *csvRows) next() (row, error) {
	for {
		c.limit.N = MaxRowBytes + 1
		cells, err := c.reader.Read()
		var syntax *csv.ParseError
		switch {
		case errors.As(err, &syntax):
			c.line, err = c.skip+syntax.StartLine, syntax.Err
		case err == nil:
			line, _ := c.reader.FieldPos(0)
			c.line = c.skip + line
		case c.limit.N > 0:
			return row{}, err
		}
		used := trim(cells)
		switch {
		case c.limit.N == 0:
			return row{}, fmt.Errorf("line %d: %w, or a quote is left open", c.line, errLongRow)
		case err != nil:
			return row{}, fmt.Errorf("line %d: %w", c.line, err)
		case used > len(c.header):
			return row{}, fmt.Errorf("line %d: the row has %d cells and the header %d; a cell with %q in it needs quotes",
				c.line, used, len(c.header), c.separator)
		case used > 0:
			return c.at.pick(cells, c.line), nil
		}
	}
}
