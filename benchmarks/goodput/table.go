package main

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/batching/batching/internal/workload"
)

// A table prints a Markdown row for each goal. It has a figure for each engine,
// and the last decides. Baselines always come from the simulator.
type table struct {
	settings
	engines []engine
	out     io.Writer
	benches []*bench
}

func (t *table) bench(w workload.Work) *bench {
	b := &bench{Work: w, requests: t.requests}
	t.benches = append(t.benches, b)
	return b
}

func (t *table) print() error {
	var names []string
	for _, e := range t.engines {
		names = append(names, "Target, "+e.name)
	}
	t.line("Work", strings.Join(names, " | "), "Against", "Ratio", "Goal", "Result")
	fmt.Fprintln(t.out, strings.Repeat("|---", 5+len(names))+"|")

	for _, section := range []struct {
		name  string
		print func() error
	}{{"poisson", t.poisson}, {"noise", t.noise}, {"trace", t.bursts}, {"mixes", t.mixes}} {
		if t.run.MatchString(section.name) {
			if err := section.print(); err != nil {
				return err
			}
		}
	}
	var errs []error
	for _, b := range t.benches {
		errs = append(errs, b.err)
	}
	return errors.Join(errs...)
}

func (t *table) line(cells ...string) { fmt.Fprintln(t.out, "|", strings.Join(cells, " | "), "|") }

// row prints figures against a baseline, and returns the ratio. A goal of 0 is none.
func (t *table) row(work string, figures []float64, against string, baseline, goal float64) float64 {
	var cells []string
	for _, f := range figures {
		cells = append(cells, fmt.Sprintf("%.0f", f))
	}
	ratio := figures[len(figures)-1] / baseline
	t.verdict(work, cells, fmt.Sprintf("%s: %.0f", against, baseline), ratio, goal)
	return ratio
}

func (t *table) verdict(work string, cells []string, against string, ratio, goal float64) {
	wanted, result := fmt.Sprintf("%.2f", goal), "met"
	if goal == 0 {
		wanted, result = "", ""
	} else if !(ratio >= goal) {
		result = "**missed**"
	}
	t.line(work, strings.Join(cells, " | "), against, fmt.Sprintf("%.3f", ratio), wanted, result)
}

// goodputs returns the goodput with targets on each engine.
func (t *table) goodputs(b *bench) (all []float64) {
	for _, e := range t.engines {
		all = append(all, b.goodput(e, workload.Targets()))
	}
	return all
}

func (t *table) againstTuned(name string, b *bench, ours []float64, goal float64) float64 {
	best, goodput := b.tune()
	return t.row(name, ours, fmt.Sprintf("tuned (%d%%, %d%%)", best.batch, best.timeout), goodput, goal)
}

const aloneName, eightName = "Model A alone", "Eight queues"

func (t *table) poisson() error {
	eight, alone := t.bench(workload.Eight()), t.bench(workload.Alone())
	ofEight, ofAlone := t.goodputs(eight), t.goodputs(alone)
	t.againstTuned(eightName, eight, ofEight, 1.35)
	t.row(eightName, ofEight, "batch 32, timeout 0", eight.goodput(simulator, untuned), 2.7)
	t.againstTuned(aloneName, alone, ofAlone, 1)
	t.row(aloneName, ofAlone, "batch 32, timeout 0", alone.goodput(simulator, untuned), 0)
	t.row(aloneName, ofAlone, "ceiling", alone.Ceiling(), 0.9)
	for _, times := range []float64{2, 10} {
		t.overload(eightName, eight, ofEight, times)
		t.overload(aloneName, alone, ofAlone, times)
	}
	return nil
}

func (t *table) overload(name string, b *bench, goodputs []float64, times float64) {
	var (
		rates []float64
		cells []string
		least float64
	)
	for i, e := range t.engines {
		var all float64
		all, least = b.kept(e, workload.Targets(), goodputs[i], times)
		rates, cells = append(rates, all*goodputs[i]), append(cells, fmt.Sprintf("%.0f%%", 100*least))
	}
	name = fmt.Sprintf("%s, %g× offered", name, times)
	t.row(name, rates, "its goodput", goodputs[len(goodputs)-1], 0.95)
	if len(b.Models) > 1 {
		t.verdict(name, cells, "the worst model's own", least, 0.8)
	}
}

// vary measures both works with a change, under which they must stay ahead.
func (t *table) vary(how string, change func(*bench)) {
	for i, w := range []workload.Work{workload.Eight(), workload.Alone()} {
		b := t.bench(w)
		change(b)
		t.againstTuned([]string{eightName, aloneName}[i]+", "+how, b, t.goodputs(b), 1)
	}
}

func (t *table) noise() error {
	t.vary("±20% noise", func(b *bench) { b.Noise = 0.2 })
	return nil
}

func (t *table) bursts() error {
	if t.trace == "" {
		t.line("Bursty trace: not run without -trace")
		return nil
	}
	trace, err := readTrace(t.trace)
	if err == nil {
		t.vary("bursty trace", func(b *bench) { b.Trace = trace })
	}
	return err
}

func (t *table) mixes() error {
	var ratios []float64
	for i := range t.numMixes {
		seed := t.firstSeed + uint64(i)
		b := t.bench(workload.Mix(seed))
		name := fmt.Sprintf("Mix %d: %d models, %d workers", seed, len(b.Models), b.Workers)
		ratios = append(ratios, t.againstTuned(name, b, t.goodputs(b), 0))
		b.arrivals = nil
	}
	slices.Sort(ratios)
	n, blank := len(ratios), make([]string, len(t.engines))
	t.verdict(fmt.Sprintf("%d mixes, median", n), blank, "tuned", (ratios[(n-1)/2]+ratios[n/2])/2, 1.2)
	t.verdict(fmt.Sprintf("%d mixes, lowest", n), blank, "tuned", ratios[0], 0.97)
	return nil
}
