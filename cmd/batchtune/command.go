package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/batching/batching/cmd/batchtune/internal/flags"
	"github.com/batching/batching/cmd/batchtune/internal/study"
	"github.com/batching/batching/cmd/batchtune/internal/trace"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
)

type verb string

const (
	tune   verb = "tune"
	replay verb = "replay"
)

const overview = `Batchtune chooses the options of package batching by simulation.

  batchtune tune    search for the fewest workers and the best options
  batchtune replay  run one setting

Each lists its flags with -h.
`

var examples = map[verb]string{
	tune:   "batchtune tune -trace requests.csv -speed 500 -per-item 1ms -per-batch 5ms -workers 8 -target 50ms",
	replay: "batchtune replay -rate 2000 -costs 1=6ms,32=37ms -workers 4 -max-batch 16 -timeout 2ms -target 50ms",
}

// A command is a parsed command line.
type command struct {
	verb verb

	model  workload.Spec // with models, their defaults
	models string        // a path, like trace and report
	length time.Duration

	trace  string
	format trace.Format
	speed  float64

	workers int
	policy  study.Policy
	goal    study.Goal

	json   bool
	report string
}

// A section is a group of flags in the help.
type section struct {
	title  string
	define func(*flag.FlagSet)
}

// parse always returns a command. If help is asked for, it writes that and returns
// flag.ErrHelp.
func parse(args []string, help io.Writer) (*command, error) {
	c := &command{speed: 1, policy: study.RoundRobin, goal: study.Goal{OnTime: 99, Headroom: 10}}
	switch {
	case len(args) == 0:
		return c, errors.New("expected a command: tune or replay")
	case slices.Contains([]string{"help", "-h", "-help", "--help"}, args[0]):
		if len(args) > 1 {
			return parse([]string{args[1], "-h"}, help)
		}
		fmt.Fprint(help, overview)
		return c, flag.ErrHelp
	case examples[verb(args[0])] == "":
		return c, fmt.Errorf("%q is not a command; there are tune and replay", args[0])
	}
	c.verb = verb(args[0])
	pristine := *c

	fs := flag.NewFlagSet(c.title(), flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	for _, s := range c.sections() {
		s.define(fs)
	}
	err := fs.Parse(args[1:])
	if errors.Is(err, flag.ErrHelp) {
		pristine.writeHelp(help)
	}
	if err != nil {
		return c, err
	}
	return c, c.check(fs)
}

func (c *command) title() string {
	if c.verb == "" {
		return "batchtune"
	}
	return "batchtune " + string(c.verb)
}

func (c *command) writeHelp(w io.Writer) {
	fmt.Fprintf(w, "Example:\n  %s\n", examples[c.verb])
	for _, s := range c.sections() {
		fmt.Fprintf(w, "\n%s:\n", s.title)
		fs := flag.NewFlagSet("", flag.ContinueOnError)
		fs.SetOutput(w)
		s.define(fs)
		fs.PrintDefaults()
	}
}

func (c *command) sections() []section {
	own := section{"The search", c.searchFlags}
	if c.verb == replay {
		own = section{"The setting", c.settingFlags}
	}
	return []section{own, {"Models", c.modelFlags}, {"The trace", c.traceFlags}, {"The result", c.resultFlags}}
}

func (c *command) searchFlags(fs *flag.FlagSet) {
	c.workers = 64
	flags.Number(fs, &c.workers, "workers", 1, workload.MaxWorkers, "the largest `number` of workers to choose")
}

func (c *command) settingFlags(fs *flag.FlagSet) {
	flags.Number(fs, &c.workers, "workers", 1, workload.MaxWorkers, "the `number` of workers (required)")
	flags.Choice(fs, &c.policy, "policy", study.Policies, "the pool's `policy`")
	c.model.SettingFlags(fs)
}

func (c *command) modelFlags(fs *flag.FlagSet) {
	fs.StringVar(&c.models, "models", "", "a `file` of models in YAML or JSON, whose keys are these flags; flags give their defaults")
	flags.Duration(fs, &c.length, "duration", "with -rate: the `time` for which requests arrive (default that of the trace, or 1m)")
	c.model.ModelFlags(fs)
}

func (c *command) traceFlags(fs *flag.FlagSet) {
	f := &c.format
	fs.StringVar(&c.trace, "trace", "", "a `file` of requests in CSV or JSON Lines, or - for standard input")
	flags.Number(fs, &c.speed, "speed", 1e-6, 1e9, "replay the trace faster by this `factor`")
	fs.StringVar(&f.Time, "time-column", "", "the `name` of the column of times")
	fs.StringVar(&f.Size, "size-column", "", "the `name` of the column of sizes, or "+trace.None)
	fs.StringVar(&f.Model, "model-column", "", "the `name` of the column of models, or "+trace.None)
	flags.Choice(fs, &f.Unit, "time-unit", trace.Units, "the `unit` of times that are numbers")
	flags.Choice(fs, &f.Order, "date-order", trace.Orders, "the `order` of a date such as 01/02/24")
	flags.Choice(fs, &f.Decimal, "decimal", trace.Decimals, "the `mark` before a fraction")
}

func (c *command) resultFlags(fs *flag.FlagSet) {
	flags.Percent(fs, &c.goal.OnTime, "on-time", 10, 100, "the `percent` of each model's requests that must meet its target")
	flags.Percent(fs, &c.goal.Headroom, "headroom", 0, 1000, "the `percent` more load under which that should still hold")
	fs.BoolVar(&c.json, "json", false, "print the result alone, as JSON")
	fs.StringVar(&c.report, "report", "", "also write a page with charts to this HTML `file`")
}

// check refuses what is missing, and what would have no effect.
func (c *command) check(fs *flag.FlagSet) error {
	switch {
	case fs.NArg() > 0:
		return fmt.Errorf("%q is not a flag; files go after -trace or -models", fs.Arg(0))
	case c.workers == 0:
		return errors.New("the number of workers is missing; give -workers")
	case c.trace == "" && (c.speed != 1 || c.format != trace.Format{}):
		return errors.New("-speed and the flags for columns need -trace")
	case sameFile(c.report, c.trace) || sameFile(c.report, c.models):
		return fmt.Errorf("-report would overwrite the input %q", c.report)
	case c.models != "":
		return nil
	case (c.trace == "") == (c.model.Rate == 0):
		return errors.New("requests come from either -trace or -rate; give one")
	case c.trace != "" && c.length > 0:
		return errors.New("-duration goes with -rate, not with -trace")
	default:
		return c.model.Check()
	}
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}
