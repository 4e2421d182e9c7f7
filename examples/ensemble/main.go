// Ensemble classifies handwritten digits with a pipeline: two batched models, each
// calibrated on labelled images, and the answer of the more confident one.
//
// It fits the graph, streams 1,000 other digits through it, and prints the accuracy
// and each node's time. With -mermaid it prints the graph instead.
//
// The code to copy is in graph.go.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/examples/internal/mnist"
	"github.com/batching/batching/pipeline"
)

func main() {
	mermaid := flag.Bool("mermaid", false, "print the graph as a Mermaid flowchart")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "ensemble: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	labelled, queries := mnist.Load()
	if err := run(context.Background(), os.Stdout, labelled, queries, *mermaid); err != nil {
		fmt.Fprintln(os.Stderr, "ensemble:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, w io.Writer, labelled, queries mnist.Set, mermaid bool) error {
	pool, err := batching.NewPool(batching.Options{})
	if err != nil {
		return err
	}
	defer pool.Close()

	// A model must be calibrated on images that it does not know.
	n := len(labelled.Images) * 3 / 4
	exemplars := mnist.Set{Images: labelled.Images[:n], Digits: labelled.Digits[:n]}
	g, err := buildGraph(pool, exemplars, labelled.Digits[n:])
	if err != nil {
		return err
	}
	if mermaid {
		_, err = io.WriteString(w, g.Mermaid())
		return err
	}
	if g, err = g.Prepare(ctx, slices.Values(labelled.Images[n:])); err != nil {
		return err
	}
	fmt.Fprintf(w, "Calibrated two models of %d exemplars on %d other images.\n\n", n, len(labelled.Images)-n)

	var sure, unsure score
	row := 0
	for answer, err := range g.Stream(ctx, slices.Values(queries.Images)) {
		if err != nil {
			return err
		}
		s := &unsure
		if answer.confidence >= 0.95 {
			s = &sure
		}
		s.add(answer.digit == queries.Digits[row])
		row++
	}
	fmt.Fprintln(w, "All answers:        ", score{sure.right + unsure.right, row})
	fmt.Fprintln(w, "At least 95% sure:  ", sure)
	fmt.Fprintln(w, "Less sure:          ", unsure)
	fmt.Fprintln(w)
	return printTimes(w, g.Nodes())
}

func printTimes(w io.Writer, nodes []pipeline.NodeInfo) error {
	table := tabwriter.NewWriter(w, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "node\trows\ttime, summed over chunks")
	for _, n := range nodes {
		if n.Rows > 0 {
			fmt.Fprintf(table, "%s\t%d\t%v\n", n.Name, n.Rows, n.Time.Round(time.Microsecond))
		}
	}
	return table.Flush()
}

type score struct{ right, of int }

func (s *score) add(right bool) {
	s.of++
	if right {
		s.right++
	}
}

func (s score) String() string { return fmt.Sprintf("%d of %d right", s.right, s.of) }
