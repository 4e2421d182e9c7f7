package contest

import (
	"fmt"
	"io"
	"math"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// A Report prints results as aligned text or as Markdown.
type Report struct {
	W        io.Writer
	Markdown bool
}

// Result prints every contestant's medians, and then the row's verdicts.
func (rep Report) Result(r Result) {
	rep.heading(r.Name + ": " + r.Title)
	figures := [][]string{{"contestant"}}
	for _, m := range r.Metrics {
		figures[0] = append(figures[0], string(m))
	}
	for _, c := range r.Contestants {
		line := []string{c.Name}
		for _, m := range r.Metrics {
			line = append(line, number(r.Medians[c.Name][m]))
		}
		figures = append(figures, line)
	}
	rep.table(1, figures)

	verdicts := [][]string{verdictHeader}
	for _, v := range r.Verdicts() {
		verdicts = append(verdicts, v.cells())
	}
	rep.table(1, verdicts)
}

// Summary prints every verdict that was met or missed, in one table.
func (rep Report) Summary(results []Result) {
	lines := [][]string{append([]string{"row"}, verdictHeader...)}
	count := make(map[Outcome]int)
	for _, r := range results {
		for _, v := range r.Verdicts() {
			if v.Outcome != Unjudged {
				count[v.Outcome]++
				lines = append(lines, append([]string{r.Name}, v.cells()...))
			}
		}
	}
	rep.heading(fmt.Sprintf("Targets: %d met, %d missed", count[Met], count[Missed]))
	rep.table(2, lines)
}

var verdictHeader = []string{"figure", "value", "target", "result"}

func (v Verdict) cells() []string {
	return []string{v.Label, number(v.Value), v.Bound, string(v.Outcome)}
}

func (rep Report) heading(text string) {
	if rep.Markdown {
		text = "### " + text
	}
	fmt.Fprintf(rep.W, "%s\n\n", text)
}

// table prints a header and the lines under it, if there are any. The first
// labels columns are aligned left, and the rest right.
func (rep Report) table(labels int, lines [][]string) {
	if len(lines) < 2 {
		return
	}
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for i := range labels {
		widths[i] = -widths[i] // to fmt, a negative width aligns left
	}
	for n, line := range lines {
		cells := make([]string, len(line))
		for i, cell := range line {
			cells[i] = fmt.Sprintf("%*s", widths[i], cell)
		}
		if !rep.Markdown {
			fmt.Fprintln(rep.W, strings.TrimRight("    "+strings.Join(cells, "   "), " "))
			continue
		}
		fmt.Fprintf(rep.W, "| %s |\n", strings.Join(cells, " | "))
		if n == 0 {
			fmt.Fprintf(rep.W, "|%s%s\n", strings.Repeat("---|", labels), strings.Repeat("--:|", len(line)-labels))
		}
	}
	fmt.Fprintln(rep.W)
}

// number formats v with the decimals and commas that its size deserves.
func number(v float64) string {
	decimals := 2
	switch size := math.Abs(v); {
	case size >= 100 || size == 0:
		decimals = 0
	case size >= 10:
		decimals = 1
	}
	return message.NewPrinter(language.English).Sprintf("%.*f", decimals, v)
}
