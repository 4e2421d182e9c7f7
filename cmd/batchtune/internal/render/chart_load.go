package render

import (
	"image/color"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"

	"github.com/batching/batching/cmd/batchtune/internal/study"
	"github.com/batching/batching/sim"
)

var labelColors = map[study.Label]color.RGBA{
	study.Given: palette[0], study.Tuned: palette[0], study.Paced: palette[1], study.Defaults: grey,
}

// A sweep holds reports by outcome and by load.
type sweep struct {
	*study.Study
	reports [][]sim.Report
}

func (s sweep) latencyFigure() (figure, error) {
	f := figure{Title: "Latency against load", Caption: "Of the requests that are served. The dashed line is the target."}
	target, label := milliseconds(s.Workload[0].Target), "p99 latency, ms"
	if len(s.Workload) > 1 {
		target, label = 100, "worst p99 latency, % of its target"
	}
	p, curves, err := s.plot(&f, label, target, func(r sim.Report) float64 { return target * study.Tail(r, s.Workload) })
	if err != nil {
		return f, err
	}
	// A setting that collapses leaves the chart, so as not to flatten the others.
	p.Y.Min, p.Y.Max = 0, min(1.05*p.Y.Max, max(3*target, 1.5*curves[0][slices.Index(study.Loads, 1)].Y))
	return f.drawn(p, 210)
}

func (s sweep) onTimeFigure() (figure, error) {
	f := figure{Title: "On time against load", Caption: "Of all requests, the refused included. The dashed line is the goal."}
	label := "on time, %"
	if len(s.Workload) > 1 {
		label = "worst model's share on time, %"
	}
	p, _, err := s.plot(&f, label, s.Goal.OnTime, func(r sim.Report) float64 { return 100 * r.Queues[study.Worst(r)].OnTimeShare() })
	if err != nil {
		return f, err
	}
	p.Y.Min, p.Y.Max = max(p.Y.Min-1, 0), 100
	return f.drawn(p, 210)
}

// plot draws a curve for each outcome and a dashed line, and gives f its keys.
func (s sweep) plot(f *figure, label string, dashed float64, value func(sim.Report) float64) (*plot.Plot, []plotter.XYs, error) {
	p := newPlot("load, % of that given", label)
	var curves []plotter.XYs
	for i, o := range s.Outcomes {
		var curve plotter.XYs
		for j, load := range study.Loads {
			curve = append(curve, plotter.XY{X: 100 * load, Y: value(s.reports[i][j])})
		}
		curves, f.Keys = append(curves, curve), append(f.Keys, newKey(string(o.Label), labelColors[o.Label]))
	}
	for i, curve := range slices.Backward(curves) { // the best on top
		line, points, err := plotter.NewLinePoints(curve)
		if err != nil {
			return nil, nil, err
		}
		c := labelColors[s.Outcomes[i].Label]
		line.Color, line.Width = c, 1.5
		points.GlyphStyle = draw.GlyphStyle{Color: c, Radius: 2, Shape: draw.CircleGlyph{}}
		p.Add(line, points)
	}
	mark, err := plotter.NewLine(plotter.XYs{{X: p.X.Min, Y: dashed}, {X: p.X.Max, Y: dashed}})
	if err != nil {
		return nil, nil, err
	}
	mark.Color, mark.Width, mark.Dashes = ink, 0.75, []vg.Length{4, 3}
	p.Add(mark)
	p.X.Tick.Marker = roundTicks{least: 50}
	return p, curves, nil
}
