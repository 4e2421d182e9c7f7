package contest

import (
	"cmp"
	"errors"
	"image/color"
	"io"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

const (
	chartColumns            = 2
	panelWidth, panelHeight = 340, 185 // points
	panelGap                = 16
	barWidth                = 10
)

var (
	subjectColor = color.RGBA{R: 0x00, G: 0x7d, B: 0x9c, A: 0xff}
	rivalColor   = color.RGBA{R: 0xb8, G: 0xbe, B: 0xc4, A: 0xff}
	chartFont    = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 10}
)

// Chart writes an SVG with a panel of bars for each charted row, in which the
// contestant named subject stands out.
func Chart(w io.Writer, results []Result, subject string) error {
	results = slices.DeleteFunc(slices.Clone(results), func(r Result) bool { return !r.Charted })
	if len(results) == 0 {
		return errors.New("none of the rows that ran is charted")
	}
	tiles := draw.Tiles{
		Cols: min(chartColumns, len(results)),
		Rows: (len(results) + chartColumns - 1) / chartColumns,
		PadX: panelGap, PadLeft: panelGap, PadRight: panelGap,
		PadY: panelGap, PadTop: panelGap, PadBottom: panelGap,
	}
	svg := vgsvg.New(vg.Length(tiles.Cols*panelWidth), vg.Length(tiles.Rows*panelHeight))
	canvas := draw.New(svg)
	canvas.SetColor(color.White) // legible on a dark page too
	canvas.Fill(canvas.Path())
	for i, r := range results {
		p, err := panel(r, subject)
		if err != nil {
			return err
		}
		p.Draw(tiles.At(canvas, i%tiles.Cols, i/tiles.Cols))
	}
	_, err := svg.WriteTo(w)
	return err
}

// panel plots a row's first metric, with the lowest figure at the top.
func panel(r Result, subject string) (*plot.Plot, error) {
	metric := r.Metrics[0]
	var names []string
	for _, c := range r.Contestants {
		names = append(names, c.Name)
	}
	slices.SortFunc(names, func(a, b string) int {
		return cmp.Compare(r.Medians[b][metric], r.Medians[a][metric])
	})

	p := plot.New()
	p.Title.Text = r.Title + "\n" + string(metric) + ", lower is better"
	p.Title.TextStyle.Font = chartFont
	p.Title.Padding = 6
	var figures plotter.XYLabels
	for i, name := range names {
		value := r.Medians[name][metric]
		bar, err := plotter.NewBarChart(plotter.Values{value}, barWidth)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.Color = true, float64(i), rivalColor
		bar.LineStyle.Width = 0
		if name == subject {
			bar.Color = subjectColor
		}
		p.Add(bar)
		figures.XYs = append(figures.XYs, plotter.XY{X: value, Y: float64(i)})
		figures.Labels = append(figures.Labels, number(value))
	}
	labels, err := plotter.NewLabels(figures)
	if err != nil {
		return nil, err
	}
	labels.Offset = vg.Point{X: 4, Y: 1}
	for i := range labels.TextStyle {
		labels.TextStyle[i].Font = chartFont
		labels.TextStyle[i].YAlign = draw.YCenter
	}
	p.Add(labels)
	p.HideX()
	p.X.Max *= 1.2 // room for the longest bar's figure
	p.NominalY(names...)
	p.Y.Tick.Label.Font = chartFont
	return p, nil
}
