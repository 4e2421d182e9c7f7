package render

import (
	"fmt"
	"slices"
	"time"

	"gonum.org/v1/plot/vg"

	"github.com/batching/batching/cmd/batchtune/internal/study"
)

// useFigure shows the busy workers over the whole run.
func useFigure(s *study.Study, t study.Timeline) (figure, error) {
	top, step := 1.08*float64(s.Best().Workers), t.Step.Seconds() // the shade shows above a full pool
	bars := boxes{all: []box{{t.From.Seconds(), max(t.To, t.From+t.Step).Seconds(), 0, top, sand}}}
	for i, busy := range t.Busy {
		if busy > 0 {
			bars.all = append(bars.all, box{float64(i) * step, float64(i+1) * step, 0, busy, slate})
		}
	}
	p := newPlot("time, s", "busy workers")
	p.Add(bars)
	p.X.Min, p.X.Max = 0, float64(len(t.Busy))*step
	p.Y.Min, p.Y.Max = 0, top
	p.Y.Tick.Marker = roundTicks{least: 1}
	return figure{Title: "Workers over the whole run", Caption: "The timeline below shows the shaded stretch."}.drawn(p, 180)
}

// timelineFigure shows each batch of the busiest stretch on its worker.
func timelineFigure(s *study.Study, t study.Timeline) (figure, error) {
	bars := boxes{gap: 0.75}
	for _, b := range t.Batches {
		left, right, row := milliseconds(b.Start-t.From), milliseconds(b.End-t.From), float64(b.Worker+1)
		bars.all = append(bars.all, box{left, right, row - 0.4, row + 0.4, palette[hue(b.Model)]})
		if b.Late {
			bars.all = append(bars.all, box{left, right, row - 0.4, row - 0.1, vermilion})
		}
	}
	p := newPlot(fmt.Sprintf("ms after %v", t.From.Round(time.Microsecond)), "worker")
	p.Add(bars)
	p.X.Min, p.X.Max = 0, milliseconds(t.To-t.From)
	p.Y.Min, p.Y.Max = 0.5, float64(t.Workers)+0.5
	p.Y.Tick.Marker = roundTicks{least: 1}

	f := figure{Title: "Timeline of the workers", Caption: "Each bar is a batch, in the stretch where most requests arrive.", Wide: true}
	if all := s.Best().Workers; t.Workers < all {
		f.Caption += fmt.Sprintf(" These are the first %d workers of %d.", t.Workers, all)
	}
	if f.Keys = modelKeys(s); slices.ContainsFunc(t.Batches, func(b study.Batch) bool { return b.Late }) {
		f.Keys = append(f.Keys, newKey("has a late request", vermilion))
	}
	return f.drawn(p, 50+vg.Length(min(18*t.Workers, 400)))
}
