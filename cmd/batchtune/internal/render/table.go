package render

import (
	"fmt"
	"slices"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/cmd/batchtune/internal/study"
	"github.com/batching/batching/cmd/batchtune/internal/workload"
	"github.com/batching/batching/sim"
)

// A table has a row for each setting and model. The text and the page show the same.
type table struct {
	Header []string
	Rows   [][]string
	Labels int // the first columns, which hold words where the others hold figures
}

// An entry is one model under one setting.
type entry struct {
	outcome          *study.Outcome
	model            *workload.Model
	options          batching.QueueOptions
	report, stressed sim.QueueReport
}

type column struct {
	title string
	shown bool
	cell  func(entry) string
}

func resultTable(s *study.Study) table {
	latency := func(pick func(sim.QueueReport) time.Duration) func(entry) string {
		return func(e entry) string { return orNone(pick(e.report), duration) }
	}
	pads := slices.ContainsFunc(s.Workload, func(m workload.Model) bool { return m.Options.PadToLongest || m.Options.AllowedSizes != nil })
	return newTable(s, []column{
		{"target", len(s.Workload) > 1, func(e entry) string { return e.model.Target.String() }},
		{"on time", true, func(e entry) string { return onTime(e.report) }},
		{fmt.Sprintf("at +%v%%", s.Goal.Headroom), s.Goal.Headroom > 0, func(e entry) string { return onTime(e.stressed) }},
		{"refused", true, func(e entry) string { return integer(e.report.Refused()) }},
		{"p50", true, latency(func(q sim.QueueReport) time.Duration { return q.P50 })},
		{"p99", true, latency(func(q sim.QueueReport) time.Duration { return q.P99 })},
		{"max", true, latency(func(q sim.QueueReport) time.Duration { return q.Max })},
		{"mean batch", true, func(e entry) string { return fmt.Sprintf("%.1f", e.report.MeanBatchSize()) }},
		{"padding", pads, func(e entry) string { return percent(paddingShare(e.report)) }},
		{"worker use", true, func(e entry) string { return percent(e.report.WorkerUse) }},
	})
}

func optionTable(s *study.Study) table {
	return newTable(s, []column{
		{"Policy", len(s.Workload) > 1, func(e entry) string { return string(e.outcome.Policy) }},
		{"MaxBatchSize", true, func(e entry) string { return orNone(e.options.MaxBatchSize, integer) }},
		{"BatchTimeout", true, func(e entry) string { return orNone(e.options.BatchTimeout, time.Duration.String) }},
		{"LatencyTarget", true, func(e entry) string { return orNone(e.options.LatencyTarget, time.Duration.String) }},
		{"MaxEnqueuedBatches", true, func(e entry) string { return orNone(e.options.MaxEnqueuedBatches, integer) }},
	})
}

func newTable(s *study.Study, figures []column) table {
	hidden := func(c column) bool { return !c.shown }
	labels := slices.DeleteFunc([]column{
		{"setting", true, func(e entry) string { return string(e.outcome.Label) }},
		{"model", len(s.Workload) > 1, func(e entry) string { return name(e.options.Name) }},
	}, hidden)
	columns := slices.Concat(labels, slices.DeleteFunc(figures, hidden))

	t := table{Labels: len(labels)}
	for _, c := range columns {
		t.Header = append(t.Header, c.title)
	}
	for i := range s.Outcomes {
		for _, e := range entries(s, &s.Outcomes[i]) {
			var row []string
			for _, c := range columns {
				row = append(row, c.cell(e))
			}
			t.Rows = append(t.Rows, row)
		}
	}
	return t
}

func entries(s *study.Study, o *study.Outcome) (all []entry) {
	for i := range s.Workload {
		all = append(all, entry{o, &s.Workload[i], o.Queues[i], o.Report.Queues[i], o.Stressed.Queues[i]})
	}
	return all
}

func orNone[N int | time.Duration](n N, format func(N) string) string {
	if n == 0 {
		return none
	}
	return format(n)
}

// paddingShare returns the part of what the model computes that is padding.
func paddingShare(q sim.QueueReport) float64 {
	return float64(q.Padding) / float64(max(q.Size+q.Padding, 1))
}
