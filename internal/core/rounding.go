package core

import (
	"slices"
	"time"
)

// A Rounding says what becomes of a batch between two allowed sizes.
type Rounding uint8

// Package batching documents these.
const (
	PadUp Rounding = iota
	CutDown
	Cheapest
)

// roundUp returns the least allowed size that is at least n, or else n.
func roundUp(allowed []int, n int) int {
	if i, _ := slices.BinarySearch(allowed, n); i < len(allowed) {
		return allowed[i]
	}
	return n
}

// roundDown returns the greatest allowed size that is at most n, or the least of
// all. If there are none, it returns n.
func roundDown(allowed []int, n int) int {
	if i, exact := slices.BinarySearch(allowed, n); !exact && len(allowed) > 0 {
		return allowed[max(i-1, 0)]
	}
	return n
}

// A Padding is the rule by which a queue's batches are padded. It never changes,
// so it can be used without the queue.
type Padding struct {
	allowed     []int
	countsItems bool
	toLongest   bool
	runs        bool
}

// Padding returns the queue's rule, or nil if its batches are not padded.
func (q *Queue[E]) Padding() *Padding {
	o := &q.opts
	if len(o.AllowedSizes) == 0 && !o.PadToLongest {
		return nil
	}
	return &Padding{o.AllowedSizes, o.countsItems(q.shape), o.PadToLongest, q.shape == Runs}
}

// Pad returns the items and the size of a batch with its padding, which copies
// the first item where it counts items. sizes is by item, or empty if all are 1.
func (p *Padding) Pad(items, size int, sizes []int) (paddedItems, paddedSize int) {
	switch {
	case p == nil:
		return items, size
	case !p.countsItems && !p.runs:
		return items, roundUp(p.allowed, size)
	}
	n := roundUp(p.allowed, items)
	switch {
	case len(sizes) == 0:
		return n, n
	case p.toLongest:
		return n, mulSub(n, slices.Max(sizes), 0)
	default:
		return n, add(size, mulSub(n-items, sizes[0], 0))
	}
}

// Rows returns which of the results of Pad is an allowed size.
func (p *Padding) Rows(paddedItems, paddedSize int) int {
	if p != nil && p.countsItems {
		return paddedItems
	}
	return paddedSize
}

// A sizeCosts is what the batches of each allowed size have taken.
type sizeCosts struct {
	took    []time.Duration // 0 until one has run
	choices int
}

// learn believes a lower time at once and a higher one slowly: a batch can be
// held up by many things, the first by compiling, but not be sped up.
func (c *sizeCosts) learn(allowed []int, rows int, took time.Duration) {
	i, ok := slices.BinarySearch(allowed, rows)
	if !ok {
		return
	}
	if old := c.took[i]; old > 0 && old < took {
		took = old + (took-old)/8
	}
	c.took[i] = max(took, 1)
}

// cutTo returns the allowed size to which a batch of n rows should be cut, or n.
func (q *Queue[E]) cutTo(n int) int {
	allowed := q.opts.AllowedSizes
	up, exact := slices.BinarySearch(allowed, n)
	if exact || up == 0 || up == len(allowed) {
		return n
	}
	down := allowed[up-1]
	if q.opts.Rounding == CutDown {
		return down
	}

	const explore = 32 // every so often the other way is tried, in case it has become cheaper
	c := q.sizeCosts
	cut := float64(c.took[up-1])/float64(down) < float64(c.took[up])/float64(n) // also if only up is known
	if c.choices++; cut != (c.choices%explore == 0) {
		return down
	}
	return n
}
