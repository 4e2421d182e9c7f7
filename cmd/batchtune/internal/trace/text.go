package trace

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// The header must stand within this much of a file.
const (
	headBytes = 64 << 10
	headLines = 50
)

var (
	jsonArray = regexp.MustCompile(`^\s*\[\s*\{`)
	jsonLines = regexp.MustCompile(`^\s*(.*\n\s*)?\{\s*"`) // a stray first line is then a bad row

	errLongRow = fmt.Errorf("the row is longer than %d bytes", MaxRowBytes)
)

// open tells the formats apart by their content, and reads the header.
func open(r io.Reader, f Format) (table, error) {
	decoder := transform.Chain(unicode.BOMOverride(unicode.UTF8.NewDecoder()), new(lineEnds))
	text := bufio.NewReaderSize(transform.NewReader(r, decoder), headBytes)
	head, err := text.Peek(headBytes)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return table{}, err
	case err != nil && strings.TrimSpace(string(head)) == "":
		return table{}, errors.New("the file is empty")
	case jsonArray.Match(head):
		return table{}, errors.New("this is one JSON array, not one object a line; jq -c '.[]' converts it")
	case jsonLines.Match(head):
		return openJSON(text, f)
	default:
		lines := strings.SplitAfter(string(head), "\n")
		return openCSV(text, lines[:min(len(lines), headLines)], f)
	}
}

// lineEnds turns CR and CRLF into LF.
type lineEnds struct{ afterCR bool }

func (l *lineEnds) Reset() { l.afterCR = false }

func (l *lineEnds) Transform(dst, src []byte, _ bool) (written, read int, err error) {
	for i, c := range src {
		if written == len(dst) {
			return written, i, transform.ErrShortDst
		}
		switch {
		case c == '\r':
			dst[written] = '\n'
			written++
		case c != '\n' || !l.afterCR:
			dst[written] = c
			written++
		}
		l.afterCR = c == '\r'
	}
	return written, len(src), nil
}
