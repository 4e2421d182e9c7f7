package render

import (
	"fmt"
	"io"
	"strings"
	"unicode/utf8"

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
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	var text strings.Builder
	for _, row := range rows {
		for i, cell := range row {
			format := "  %*s"
			if i < t.Labels {
				format = "  %-*s"
			}
			fmt.Fprintf(&text, format, widths[i], cell)
		}
		text.WriteByte('\n')
	}
	return text.String()
}
