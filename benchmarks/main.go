// Benchmarks runs this library beside its peers and plain Go, in alternating
// turns, and prints each one's medians, the ratios, and which targets are met.
//
// Usage:
//
//	go run ./benchmarks [flags]
//
// A missed target is only reported. A contestant that loses work, repeats it or
// gives a wrong result ends the run with an error.
//
// Profiles label their samples by row and contestant, for pprof's -tagfocus.
//
// To add a row, write a function that returns it and list that in rows.go. Kinds
// of work are in internal/load, and batchers in internal/entrant.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
	"runtime"
	"runtime/pprof"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
)

type options struct {
	run, only  regexp.Regexp
	turns      int
	budget     contest.Budget
	list       bool
	markdown   bool
	chart      string
	cpuProfile string
}

func main() {
	if err := run(os.Args[1:], os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "benchmarks:", err)
		os.Exit(1)
	}
}

func parse(args []string) (*options, error) {
	var o options
	all := regexp.MustCompile("")
	flags := flag.NewFlagSet("benchmarks", flag.ExitOnError)
	flags.TextVar(&o.run, "run", all, "run only the rows that match `regexp`")
	flags.TextVar(&o.only, "only", all, "run only the contestants that match `regexp`")
	flags.IntVar(&o.turns, "turns", 7, "measured turns for each contestant")
	flags.DurationVar(&o.budget.Time, "turn", 70*time.Millisecond, "length of a turn; some rows take a multiple")
	flags.IntVar(&o.budget.Items, "tasks", 1<<17, "tasks to schedule and drain in each round of a turn")
	flags.BoolVar(&o.list, "list", false, "list the rows instead of running them")
	flags.BoolVar(&o.markdown, "markdown", false, "print Markdown tables")
	flags.StringVar(&o.chart, "chart", "", "draw the headline rows in the SVG `file`")
	flags.StringVar(&o.cpuProfile, "cpuprofile", "", "write a CPU profile to `file`")
	if err := flags.Parse(args); err != nil {
		return nil, err
	}
	if flags.NArg() > 0 {
		return nil, fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if o.turns <= 0 || o.budget.Time <= 0 || o.budget.Items <= 0 {
		return nil, errors.New("-turns, -turn and -tasks must be positive")
	}
	return &o, nil
}

func run(args []string, stdout io.Writer) (err error) {
	o, err := parse(args)
	if err != nil {
		return err
	}
	selected := contest.Select(rows(), &o.run, &o.only)
	if len(selected) == 0 {
		return errors.New("nothing matches -run and -only; -list shows the rows")
	}
	if o.list {
		for _, row := range selected {
			fmt.Fprintf(stdout, "%-26s%s\n", row.Name, row.Title)
		}
		return nil
	}
	if o.cpuProfile != "" {
		stop, startErr := profile(o.cpuProfile)
		if startErr != nil {
			return startErr
		}
		defer func() { err = errors.Join(err, stop()) }()
	}
	results, err := measure(selected, o, stdout)
	if err != nil || o.chart == "" {
		return err
	}
	var svg bytes.Buffer
	if err := contest.Chart(&svg, results, us); err != nil {
		return err
	}
	return os.WriteFile(o.chart, svg.Bytes(), 0o666)
}

// measure runs the rows, and prints each as it finishes.
func measure(rows []contest.Row, o *options, stdout io.Writer) ([]contest.Result, error) {
	fmt.Fprintf(stdout, "%s %s/%s, GOMAXPROCS %d; medians of %s of %v\n\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.GOMAXPROCS(0), count(o.turns, "turn"), o.budget.Time)
	// In a nearly empty heap the collector runs all the time, which would be
	// harder on contestants that allocate than any real server is.
	ballast := make([]byte, 32<<20)
	defer runtime.KeepAlive(ballast)

	report := contest.Report{W: stdout, Markdown: o.markdown}
	var results []contest.Result
	for _, row := range rows {
		result, err := contest.Run(row, o.turns, o.budget)
		if err != nil {
			return nil, err
		}
		report.Result(result)
		results = append(results, result)
	}
	report.Summary(results)
	return results, nil
}

func profile(path string) (stop func() error, err error) {
	f, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := pprof.StartCPUProfile(f); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() error {
		pprof.StopCPUProfile()
		return f.Close()
	}, nil
}
