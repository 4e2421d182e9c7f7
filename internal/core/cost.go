package core

import (
	"math"
	"slices"
)

const (
	// Sizes within a quarter of an octave share a knot: 1 to 8 have about one each,
	// and a billion needs at most 120.
	knotsPerOctave = 4
	// A knot is the mean of about its last 8 batches, and the noise of the last 32.
	knotGain, noiseGain = 1.0 / 8, 1.0 / 32
	// A knot that is not seen again lasts for knotLife batches for each that it
	// rests on, up to knotTrust. A wrong one cannot bar its size for ever, and a
	// well-founded one is seldom tried again.
	knotLife, knotTrust = 256, 16
	// A size is avoided as dear only once its knot rests on this many batches. One
	// that was held up by chance would otherwise bar it until the knot lapses.
	kneeTrust = 4
)

// A curve learns how long a queue's batches take on one device, in nanoseconds by
// size: a rising broken line through the sizes seen. Until it has seen one, every
// batch is free.
type curve struct {
	knots   []knot  // by size
	reach   float64 // how many times the largest size seen the slope is trusted for
	slope   float64 // of the top octave
	noise   float64 // mean relative error
	odd     float64 // the last batch's time over its mean, if that was an outlier, or 0
	kneed   bool    // some size is clearly cheaper by the unit than a larger one
	batches int
	excused int // slow first batches that were not counted
}

type knot struct {
	size, cost float64 // running means
	bucket     int
	n, seen    int // batches that it rests on, and curve.batches at the last
}

// bucketOf numbers the knot of a size. A power of two ends its bucket.
func bucketOf(n float64) int { return int(math.Ceil(knotsPerOctave * math.Log2(n))) }

func (c *curve) known() bool { return len(c.knots) > 0 }

// margin is twice the mean error, which is the edge of uniform noise, and a hair
// so that rounding does not make an exact fit late.
func (c *curve) margin() float64 { return 1.001 + 2*c.noise }

// predict returns a time that a batch of size n seldom exceeds.
func (c *curve) predict(n float64) float64 { return c.mean(n) * c.margin() }

// point returns knot i or, just past the last, where the slope leads. Trusting it
// that far is what explores larger sizes. Beyond, batching is taken to gain nothing.
func (c *curve) point(i int) (size, cost float64) {
	if i < len(c.knots) {
		return c.knots[i].size, c.knots[i].cost
	}
	top := &c.knots[i-1]
	return c.reach * top.size, top.cost + c.slope*(c.reach-1)*top.size
}

func (c *curve) mean(n float64) float64 {
	if !c.known() {
		return 0
	}
	x, y := c.point(0)
	if n <= x {
		return y
	}
	for i := 1; i <= len(c.knots); i++ {
		size, cost := c.point(i)
		if n <= size {
			return y + (cost-y)*(n-x)/(size-x)
		}
		x, y = size, cost
	}
	return y * n / x
}

// fit returns the largest n for which predict(n) + gap×n is within the budget, or 0.
func (c *curve) fit(budget, gap float64) float64 {
	if !c.known() {
		return 0
	}
	margin := c.margin()
	x, y := 0.0, c.knots[0].cost*margin
	if y > budget {
		return 0
	}
	for i := 0; i <= len(c.knots); i++ {
		size, cost := c.point(i)
		total := cost*margin + gap*size
		if total > budget {
			return x + (size-x)*(budget-y)/(total-y)
		}
		x, y = size, total
	}
	return x * budget / y
}

// best returns n, or a smaller size that has been clearly cheaper by the unit: the
// edge of a step, or the knee of a convex cost.
func (c *curve) best(n float64) float64 {
	if n <= 1 || !c.kneed {
		return n
	}
	next := 0
	for next < len(c.knots)-1 && c.knots[next].bucket < bucketOf(n) {
		next++
	}
	if c.knots[next].n < kneeTrust {
		return n
	}
	best, each := n, c.mean(n)/n/(1.05*c.margin())
	for i := range c.knots {
		if k := &c.knots[i]; k.size < n && k.cost < each*k.size {
			best, each = min(n, math.Ceil(k.size)), k.cost/k.size
		}
	}
	return best
}

// observe records that a batch of size n ≥ 1 took d > 0.
func (c *curve) observe(n, d float64) {
	c.batches++
	// Accidents only make a batch slower, so a much faster one is believed at once:
	// what came before was a warm-up or a stall.
	if 3*d < c.mean(n) {
		c.knots = c.knots[:0]
	}
	bucket := bucketOf(n)
	i, found := slices.BinarySearchFunc(c.knots, bucket, func(k knot, b int) int { return k.bucket - b })
	if c.known() {
		d = c.temper(n, d, found)
	}
	if !found {
		c.knots = slices.Insert(c.knots, i, knot{bucket: bucket})
	}
	k := &c.knots[i]
	k.n, k.seen = min(k.n+1, knotTrust), c.batches
	gain := max(knotGain, 1/float64(k.n))
	k.size += gain * (n - k.size)
	k.cost += gain * (d - k.cost)

	// The line is kept rising, in favour of the newest evidence.
	for j := range c.knots {
		if other := &c.knots[j]; j < i {
			other.cost = min(other.cost, k.cost)
		} else {
			other.cost = max(other.cost, k.cost)
		}
	}
	c.knots = slices.DeleteFunc(c.knots, func(k knot) bool { return c.batches-k.seen > knotLife*k.n })

	top := c.knots[len(c.knots)-1]
	c.slope = 0
	if low := max(top.size/2, c.knots[0].size); low < top.size {
		c.slope = min((top.cost-c.mean(low))/(top.size-low), top.cost/top.size)
	}
	c.kneed = false
	for i, least := 0, math.Inf(1); i <= len(c.knots); i++ {
		size, cost := c.point(i)
		c.kneed = c.kneed || least*1.05*c.margin()*size < cost
		least = min(least, cost/size)
	}
}

// temper returns what to believe of a batch's time, and learns the noise from it.
// One slow batch is an outlier and is clipped. Two slow or two fast in a row are a
// change, and scale the whole line by the milder.
func (c *curve) temper(n, d float64, seenBefore bool) float64 {
	mean, limit := c.mean(n), 1.1+4*c.noise
	if !seenBefore {
		limit = max(limit, 2) // the mean was a guess
	}
	switch ratio := d / mean; {
	case ratio <= limit && ratio >= 1/limit:
		c.odd = 0
	case c.odd == 0 || (c.odd > 1) != (ratio > 1):
		c.odd = ratio
	default:
		scale := min(ratio, c.odd)
		if ratio < 1 {
			scale = max(ratio, c.odd)
		}
		for i := range c.knots {
			c.knots[i].cost *= scale
		}
		mean, c.odd = mean*scale, 0
	}
	d = min(d, mean*limit)
	if seenBefore {
		c.noise += max(noiseGain, 1/float64(c.batches)) * (math.Abs(d/mean-1) - c.noise)
	}
	return d
}
