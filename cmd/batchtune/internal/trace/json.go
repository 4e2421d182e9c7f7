package trace

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// jsonRows reads one object a line. The keys of the first are the header.
type jsonRows struct {
	format Format
	lines  *bufio.Scanner
	line   int
	object map[string]json.RawMessage
	unread bool // object has not been returned as a row

	header, cells []string
	at            positions
}

func openJSON(text io.Reader, f Format) (table, error) {
	j := &jsonRows{format: f, lines: bufio.NewScanner(text), object: map[string]json.RawMessage{}}
	j.lines.Buffer(nil, MaxRowBytes+1)
	if err := j.scan(); err != nil {
		return table{}, err
	}
	j.header = slices.Sorted(maps.Keys(j.object))
	columns, at, err := findColumns(j.header, f)
	if err != nil {
		return table{}, fmt.Errorf("line %d: %w", j.line, err)
	}
	j.at, j.cells, j.unread = at, make([]string, len(j.header)), true
	return table{columns: columns, next: j.next}, nil
}

// scan reads the next object.
func (j *jsonRows) scan() error {
	for j.lines.Scan() {
		j.line++
		line := bytes.TrimSpace(j.lines.Bytes())
		if len(line) == 0 {
			continue
		}
		if line[0] != '{' {
			return fmt.Errorf("line %d: %s is not a JSON object", j.line, quote(string(line)))
		}
		clear(j.object)
		if err := json.Unmarshal(line, &j.object); err != nil {
			return fmt.Errorf("line %d: not one JSON object: %w", j.line, err)
		}
		return nil
	}
	switch err := j.lines.Err(); {
	case errors.Is(err, bufio.ErrTooLong):
		return fmt.Errorf("line %d: %w", j.line+1, errLongRow)
	case err != nil:
		return err
	default:
		return io.EOF
	}
}

func (j *jsonRows) next() (row, error) {
	if !j.unread {
		if err := j.scan(); err != nil {
			return row{}, err
		}
	}
	j.unread = false
	if err := j.checkKeys(); err != nil {
		return row{}, fmt.Errorf("line %d: %w", j.line, err)
	}
	for _, i := range j.at.used() {
		j.cells[i] = jsonText(j.object[j.header[i]])
	}
	return j.at.pick(j.cells, j.line), nil
}

// checkKeys refuses a size or a model that would be lost because the first object has none.
func (j *jsonRows) checkKeys() error {
	var lost []string
	for key := range j.object {
		if _, known := slices.BinarySearch(j.header, key); known {
			continue
		}
		if j.at.size == absent && j.format.Size == "" && sizeNames.MatchString(Fold(key)) ||
			j.at.model == absent && j.format.Model == "" && modelNames.MatchString(Fold(key)) {
			lost = append(lost, key)
		}
	}
	if lost != nil {
		return fmt.Errorf("the first object lacks the key %s, which this one has", quote(slices.Min(lost)))
	}
	return nil
}

// jsonText returns a value as it would stand in a cell. Numbers keep all their digits.
func jsonText(value json.RawMessage) string {
	var text string
	if len(value) > 0 && (value[0] == '"' || value[0] == 'n') && json.Unmarshal(value, &text) == nil {
		return strings.TrimSpace(text)
	}
	return string(value)
}
