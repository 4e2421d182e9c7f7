// Package trace reads records of requests from CSV and JSON Lines, as people,
// programs and spreadsheets save them.
package trace

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
)

// The limits of a trace.
const (
	MaxRows      = 10_000_000
	MaxRowBytes  = 1 << 20
	MaxModels    = 1000
	MaxNameBytes = 256
	MaxSize      = 1_000_000_000
)

var errTooLong = fmt.Errorf("a trace may have at most %d rows; keep its busiest part", MaxRows)

// A Format settles what a file leaves open. The zero value leaves all to the file.
type Format struct {
	Time, Size, Model string // names of columns; the last two may be [None]
	Unit              Unit
	Order             Order
	Decimal           Decimal
}

// A Trace holds requests in the order of their rows.
type Trace struct {
	Times  []time.Duration // from the earliest
	Sizes  []int64         // nil without a column of sizes
	Models []int32         // indexes in Names; nil without a column of models
	Names  []Name

	Columns   Columns
	TimesWere string // how the times were read, such as "dates, day first"
}

// A Name is that of a model, with the line on which it first stands.
type Name struct {
	Text string
	Line int
}

// A row holds the cells of one request, without spaces around them.
type row struct {
	line              int
	time, size, model string
}

// A table is a file whose header has been read.
type table struct {
	columns     Columns
	pointsGroup bool                // 1.234 may be a thousand and more
	next        func() (row, error) // skips empty rows; io.EOF after the last
}

// CheckLength refuses a file with too many lines, in far less time than [Read]
// takes to come to the limit. It leaves all else to Read, such as a pipe.
func CheckLength(file io.ReaderAt) error {
	buffer := make([]byte, 1<<20)
	for lines, at := 0, int64(0); ; at += int64(len(buffer)) {
		n, err := file.ReadAt(buffer, at)
		if lines += bytes.Count(buffer[:n], []byte{'\n'}); lines > MaxRows+headLines {
			return errTooLong
		}
		if err != nil {
			return nil
		}
	}
}

// Read reads a trace. An error that is due to one row names its line.
func Read(r io.Reader, f Format) (*Trace, error) { return read(r, f, MaxRows) }

func read(r io.Reader, f Format, maxRows int) (*Trace, error) {
	t, err := open(r, f)
	if err != nil {
		return nil, err
	}
	b := builder{
		Columns: t.columns,
		times:   timeColumn(f, t),
		sizes:   sizeColumn(f, t),
		index:   map[string]int32{},
	}
	for n := 0; ; n++ {
		row, err := t.next()
		switch {
		case errors.Is(err, io.EOF) && n == 0:
			return nil, errors.New("there are no rows below the header")
		case errors.Is(err, io.EOF):
			return b.finish()
		case err != nil:
			return nil, err
		case n == maxRows:
			return nil, fmt.Errorf("line %d: %w", row.line, errTooLong)
		}
		if err := b.add(row); err != nil {
			return nil, fmt.Errorf("line %d: %w", row.line, err)
		}
	}
}

// A builder gathers rows into a Trace.
type builder struct {
	Trace
	times, sizes column
	index        map[string]int32 // of Names
}

func (b *builder) add(r row) error {
	if err := b.times.add(r.time, r.line); err != nil {
		return err
	}
	if b.Columns.Size != "" {
		if err := b.sizes.add(r.size, r.line); err != nil {
			return err
		}
	}
	if b.Columns.Model == "" {
		return nil
	}
	i, err := b.modelIndex(r)
	b.Models = append(b.Models, i)
	return err
}

func (b *builder) modelIndex(r row) (int32, error) {
	if i, known := b.index[r.model]; known {
		return i, nil
	}
	name, err := ParseName(r.model)
	if err != nil {
		return 0, err
	}
	if i, known := b.index[name]; known {
		return i, nil
	}
	if len(b.Names) == MaxModels {
		return 0, fmt.Errorf("a trace may name at most %d models; -model-column %s takes them as one", MaxModels, None)
	}
	name = strings.Clone(name) // lets go of the row
	i := int32(len(b.Names))
	b.index[name], b.Names = i, append(b.Names, Name{name, r.line})
	return i, nil
}

func (b *builder) finish() (*Trace, error) {
	times, err := b.times.settle()
	if err != nil {
		return nil, err
	}
	b.TimesWere = times.describe()
	b.Times = make([]time.Duration, len(times.values))
	earliest := slices.Min(times.values)
	for i, t := range times.values {
		if b.Times[i] = time.Duration(t - earliest); b.Times[i] < 0 {
			return nil, errors.New("the times are centuries apart")
		}
	}
	if b.Columns.Size != "" {
		sizes, err := b.sizes.settle()
		if err != nil {
			return nil, err
		}
		b.Sizes = sizes.values
	}
	t := b.Trace // lets go of the columns
	return &t, nil
}
