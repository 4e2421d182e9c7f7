package pipeline

import (
	"fmt"
	"strings"
	"unicode"
)

// Mermaid returns the graph as a Mermaid flowchart. The input is rounded, stages
// have double sides, and fitted nodes are cylinders, with a dotted line from what
// they are fitted on. Names appear as plain text, whatever they contain.
func (g *Graph[In, Out]) Mermaid() string {
	var b strings.Builder
	b.WriteString("flowchart TD\n")
	for at, v := range g.vertices {
		shape, arrow := `["%s"]`, "-->"
		switch v.def.kind {
		case KindInput:
			shape = `(["%s"])`
		case KindVia:
			shape = `[["%s"]]`
		case KindFit:
			shape, arrow = `[("%s")]`, "-.->"
		}
		fmt.Fprintf(&b, "    n%d"+shape+"\n", at, mermaidText(v.name))
		for _, from := range v.inputs {
			fmt.Fprintf(&b, "    n%d %s n%d\n", from, arrow, at)
		}
	}
	return b.String()
}

// mermaidText spells all but letters, digits and most spaces as entities, which
// neither Mermaid, Markdown nor HTML takes for syntax.
func mermaidText(name string) string {
	var b strings.Builder
	for i, r := range name {
		// Mermaid finds the statement "direction TB" even inside quotes.
		plainSpace := r == ' ' && i > 0 && !strings.HasSuffix(name[:i], "direction")
		switch {
		case unicode.IsLetter(r) || unicode.IsDigit(r) || plainSpace:
			b.WriteRune(r)
		case unicode.IsControl(r):
			b.WriteString("#32;")
		default:
			fmt.Fprintf(&b, "#%d;", r)
		}
	}
	return b.String()
}
