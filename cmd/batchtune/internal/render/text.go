package render

import (
	"io"
	"strings"

	"golang.org/x/text/width"

	"github.com/batching/batching/cmd/batchtune/internal/study"
)

// Text writes a study for a terminal, after notes on its input.
func Text(w io.Writer, s *study.Study, notes []string) error {
	code, err := Code(s)
	if err != nil {
		return err
	}
	headline, details := verdict(s)
	paragraphs := []string{
		lines(summary(s), notes),
		lines(headline, details),
		resultTable(s).text(),
	}
	if s.Search != nil {
		paragraphs = append(paragraphs, optionTable(s).text())
	}
	_, err = io.WriteString(w, strings.Join(append(paragraphs, codeTitle(s)+":\n", code), "\n"))
	return err
}

func lines(first string, rest []string) string {
	return strings.Join(append([]string{first}, rest...), "\n") + "\n"
}

// text aligns words to the left and figures to the right, which a tabwriter cannot.
func (t table) text() string {
	rows := append([][]string{t.Header}, t.Rows...)
	widths := make([]int, len(t.Header))
	for _, row := range rows {
		for i, cell := range row {
			widths[i] = max(widths[i], cellWidth(cell))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			if padding := strings.Repeat(" ", widths[i]-cellWidth(cell)); i < t.Labels {
				text.WriteString("  " + cell + padding)
			} else {
				text.WriteString("  " + padding + cell)
			}
		}
		text.WriteByte('\n')
	}
	return text.String()
}

// cellWidth returns the columns that s takes in a terminal.
func cellWidth(s string) (n int) {
	for _, r := range s {
		n++
		if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
			n++
		}
	}
	return n
}
