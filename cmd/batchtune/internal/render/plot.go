package render

import (
	"fmt"
	"html/template"
	"image/color"
	"strings"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgsvg"
)

// The widths of figures, in points.
const (
	fullWidth vg.Length = 720
	halfWidth vg.Length = 350
)

// The colours are Okabe and Ito's, which the colour-blind can tell apart.
var (
	palette = []color.RGBA{
		{0x00, 0x72, 0xb2, 0xff}, {0xe6, 0x9f, 0x00, 0xff}, {0x00, 0x9e, 0x73, 0xff},
		{0xcc, 0x79, 0xa7, 0xff}, {0x56, 0xb4, 0xe9, 0xff}, {0xf0, 0xe4, 0x42, 0xff},
		grey, // for all further models
	}
	grey      = color.RGBA{0x99, 0xa0, 0xa8, 0xff}
	pale      = color.RGBA{0xe6, 0xe9, 0xec, 0xff}
	ink       = color.RGBA{0x1f, 0x23, 0x28, 0xff}
	vermilion = color.RGBA{0xd5, 0x3e, 0x00, 0xff}
	slate     = color.RGBA{0x55, 0x66, 0x77, 0xff}
	sand      = color.RGBA{0xfb, 0xe3, 0xb0, 0xff}

	plotFont = font.Font{Typeface: "Liberation", Variant: "Sans", Size: 9.5}
)

// hue returns the index in the palette for a model.
func hue(model int) int { return min(model, len(palette)-1) }

// A figure is a chart on the page. Names stand only in its keys, which the template
// escapes, and never in its SVG.
type figure struct {
	Title, Caption string
	Keys           []key
	SVG            template.HTML
	Wide           bool
}

type key struct {
	Text  string
	Color string
}

func newKey(text string, c color.RGBA) key {
	return key{text, fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B)}
}

func newPlot(x, y string) *plot.Plot {
	p := plot.New()
	p.X.Label.Text, p.Y.Label.Text = x, y
	for _, axis := range []*plot.Axis{&p.X, &p.Y} {
		axis.Label.TextStyle.Font, axis.Tick.Label.Font = plotFont, plotFont
		axis.Color, axis.Tick.Color = grey, grey
		axis.Label.Padding, axis.Padding = 4, 2
		axis.Tick.Marker = roundTicks{}
	}
	grid := plotter.NewGrid()
	grid.Vertical.Color, grid.Horizontal.Color = nil, pale
	p.Add(grid)
	return p
}

// drawn returns f with the plot as its SVG.
func (f figure) drawn(p *plot.Plot, height vg.Length) (figure, error) {
	width := halfWidth
	if f.Wide {
		width = fullWidth
	}
	canvas := vgsvg.New(width, height)
	p.Draw(draw.Crop(draw.New(canvas), 0, -6, 2, -4))
	var file strings.Builder
	if _, err := canvas.WriteTo(&file); err != nil {
		return f, err
	}
	_, svg, _ := strings.Cut(file.String(), "<svg") // an XML prolog has no place in HTML
	f.SVG = template.HTML("<svg" + svg)
	return f, nil
}

// A box is a filled rectangle, in the units of the axes.
type box struct {
	left, right, bottom, top float64
	color                    color.Color
}

// boxes is a plotter that clips them to the axes, whose ranges it leaves alone.
type boxes struct {
	all []box
	gap vg.Length // taken off the right of each that can spare it
}

func (b boxes) Plot(c draw.Canvas, p *plot.Plot) {
	x, y := p.Transforms(&c)
	for _, box := range b.all {
		left, right, bottom, top := x(box.left), x(box.right), y(box.bottom), y(box.top)
		right -= min(b.gap, (right-left)/4)
		corners := []vg.Point{{X: left, Y: bottom}, {X: right, Y: bottom}, {X: right, Y: top}, {X: left, Y: top}}
		c.FillPolygon(box.color, c.ClipPolygonXY(corners))
	}
}
