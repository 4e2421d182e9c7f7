package main

import (
	"image/color"
	"io"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"

	"github.com/batching/batching/internal/workload"
)

var chartFont = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}

// A series is one line in each panel.
type series struct {
	name  string
	style draw.LineStyle
	setup workload.Setup
}

// chart writes an SVG of the answers in time against the load, from the simulator.
func chart(w io.Writer, requests int) error {
	const width, height, gap = 700, 310, 14 // points
	svg := vgsvg.New(width, height)
	canvas := draw.New(svg)
	canvas.SetColor(color.White) // legible on a dark page too
	canvas.Fill(canvas.Path())
	tiles := draw.Tiles{Cols: 2, Rows: 1, PadX: 2 * gap, PadLeft: gap, PadRight: gap, PadTop: gap, PadBottom: gap}
	for i, work := range []workload.Work{workload.Alone(), workload.Eight()} {
		p, err := panel([]string{aloneName, eightName}[i], &bench{Work: work, requests: requests}, i == 0)
		if err != nil {
			return err
		}
		p.Draw(tiles.At(canvas, i, 0))
	}
	_, err := svg.WriteTo(w)
	return err
}

func panel(title string, b *bench, legend bool) (*plot.Plot, error) {
	const step, maxLoad, maxAnswered = 250, 12_000, 10_000
	p := plot.New()
	p.Title.Text = title + ", 8 workers"
	p.X.Label.Text, p.Y.Label.Text = "Requests offered a second", "Answered in time a second"
	p.X.Tick.Marker, p.Y.Tick.Marker = thousands, thousands
	p.Legend.Top, p.Legend.Left, p.Legend.XOffs = true, true, 8
	for _, f := range []*font.Font{
		&p.Title.TextStyle.Font, &p.Legend.TextStyle.Font,
		&p.X.Label.TextStyle.Font, &p.Y.Label.TextStyle.Font, &p.X.Tick.Label.Font, &p.Y.Tick.Label.Font,
	} {
		*f = chartFont
	}

	tuned, _ := b.tune()
	orange := color.RGBA{R: 0xd9, G: 0x73, B: 0x1a, A: 0xff}
	for _, s := range []series{
		{"Latency target", draw.LineStyle{Color: color.RGBA{G: 0x7d, B: 0x9c, A: 0xff}, Width: 2.5}, workload.Targets()},
		{"Size and timeout tuned for goodput", draw.LineStyle{Color: orange, Width: 1.5}, tuned.setup()},
		{
			"Size and a short queue tuned for overload", draw.LineStyle{Color: orange, Width: 1.5, Dashes: []vg.Length{4, 3}},
			b.tuneForOverload(1.5 * b.Ceiling()).setup(),
		},
		{"Batch 32, timeout 0", draw.LineStyle{Color: color.Gray{Y: 0x90}, Width: 1.5}, untuned},
	} {
		points := plotter.XYs{{}}
		for rate := float64(step); rate <= maxLoad; rate += step {
			points = append(points, plotter.XY{X: rate, Y: b.answered(simulator, s.setup, rate)})
		}
		line := &plotter.Line{XYs: points, LineStyle: s.style}
		if p.Add(line); legend {
			p.Legend.Add(s.name, line)
		}
	}
	p.Y.Max = maxAnswered
	return p, b.err
}

var thousands = plot.ConstantTicks{
	{Value: 0, Label: "0"}, {Value: 2000, Label: "2,000"}, {Value: 4000, Label: "4,000"}, {Value: 6000, Label: "6,000"},
	{Value: 8000, Label: "8,000"}, {Value: 10_000, Label: "10,000"}, {Value: 12_000, Label: "12,000"},
}
