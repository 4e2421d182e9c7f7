// Goodput measures latency targets against tuned timeouts in the simulator, and
// prints the table of docs/latency.md. Goodput is the highest rate at which every
// model answers 99% of its requests in time.
//
// A real pool runs in virtual time only inside a test, so the same table with a
// column for it comes from
//
//	go test ./benchmarks/goodput -run RealPool -v -timeout 0 -pool
//
// which takes -trace, -rows and the other flags too.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"regexp"
)

type settings struct {
	run          *regexp.Regexp
	trace, chart string
	requests     int
	numMixes     int
	firstSeed    uint64
}

func (s *settings) register(flags *flag.FlagSet) {
	s.run = regexp.MustCompile("")
	flags.Func("rows", "`regexp` of the rows to measure: poisson, noise, trace, mixes", func(expr string) (err error) {
		s.run, err = regexp.Compile(expr)
		return err
	})
	flags.StringVar(&s.trace, "trace", "", "CSV `file` with a header, whose first column has times like 2023-11-16 18:17:03.97")
	flags.StringVar(&s.chart, "chart", "", "`file` to write the SVG of answers in time against load to")
	flags.IntVar(&s.requests, "requests", 100_000, "least `number` of requests in a run")
	flags.IntVar(&s.numMixes, "mixes", 20, "`number` of random mixes")
	flags.Uint64Var(&s.firstSeed, "seed", 1001, "seed of the first mix")
}

func main() {
	var s settings
	s.register(flag.CommandLine)
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "goodput: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	if err := run(s, os.Stdout, simulator); err != nil {
		fmt.Fprintln(os.Stderr, "goodput:", err)
		os.Exit(1)
	}
}

func run(s settings, out io.Writer, engines ...engine) error {
	if s.requests < 1 || s.numMixes < 1 {
		return errors.New("-requests and -mixes must be positive")
	}
	t := table{settings: s, engines: engines, out: out}
	if err := t.print(); err != nil || s.chart == "" {
		return err
	}
	var svg bytes.Buffer
	if err := chart(&svg, s.requests); err != nil {
		return err
	}
	return os.WriteFile(s.chart, svg.Bytes(), 0o666)
}
