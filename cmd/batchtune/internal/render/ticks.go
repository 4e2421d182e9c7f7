package render

import (
	"math"
	"strconv"

	"gonum.org/v1/plot"
)

// roundTicks marks an axis at multiples of 1, 2 or 5 times a power of ten.
type roundTicks struct {
	least float64 // step; 1 for an axis that counts
}

func (r roundTicks) Ticks(lo, hi float64) (ticks []plot.Tick) {
	const most = 8
	rough := max((hi-lo)/most, r.least, 1e-9)
	power := math.Pow(10, math.Floor(math.Log10(rough)))
	step := 10 * power
	for _, factor := range []float64{5, 2, 1} {
		if factor*power >= rough {
			step = factor * power
		}
	}
	decimals := max(0, -int(math.Floor(math.Log10(step)+1e-9)))
	for i := range most + 1 {
		if at := (math.Ceil(lo/step) + float64(i)) * step; at <= hi {
			ticks = append(ticks, plot.Tick{Value: at, Label: strconv.FormatFloat(at, 'f', decimals, 64)})
		}
	}
	return ticks
}
