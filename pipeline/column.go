package pipeline

import "slices"

// A column holds one node's values for the rows of one chunk. Only that node
// writes it, and others read it afterwards.
type column[T any] struct {
	vals []T
	mask int // -1; or 0 if vals is one value that stands for every row
	own  []T // storage that is used again; zero beyond its length, unless T is flat
	flat bool
}

// An anyColumn is a *column of any type. Types are erased once a chunk, and never
// once a row.
type anyColumn interface {
	// reset forgets the values, so that an idle column keeps nothing alive.
	reset()
	// clone returns a copy with a value for each row, which outlives the chunk.
	clone(rows int) anyColumn
	// len returns the number of values.
	len() int
}

// A valueType makes the containers for a node's values.
type valueType interface {
	newColumn() anyColumn
	newStore(*Options) (store, error)
	checkSpillable() error
}

type typeOf[T any] struct{ flat bool }

func (t typeOf[T]) newColumn() anyColumn { return &column[T]{mask: -1, flat: t.flat} }

// constantColumn returns a column that any number of chunks can share.
func constantColumn[T any](v T) *column[T] { return &column[T]{vals: []T{v}} }

// columnOf cannot fail: the compiler has checked the types of all edges.
func columnOf[T any](c anyColumn) *column[T] { return c.(*column[T]) }

func (c *column[T]) len() int { return len(c.vals) }

func (c *column[T]) constant() bool { return c.mask == 0 }

func (c *column[T]) at(row int) T { return c.vals[row&c.mask] }

// lend makes the column show vals instead of its own storage.
func (c *column[T]) lend(vals []T) { c.vals = vals }

// alloc returns the slice that the column shows, to be written. Unless it has one
// already, that is its own storage.
func (c *column[T]) alloc(rows int) []T {
	if c.vals == nil {
		c.own = slices.Grow(c.own, rows)[:rows]
		c.vals = c.own
	}
	return c.vals
}

// gather returns a new slice of the rows without an error. errs may be nil.
func (c *column[T]) gather(rows int, errs []error) []T {
	if errs == nil && !c.constant() {
		return slices.Clone(c.vals)
	}
	live := make([]T, 0, rows)
	for i := range rows {
		if errs == nil || errs[i] == nil {
			live = append(live, c.at(i))
		}
	}
	return live
}

// view returns a value for each row, only to be read.
func (c *column[T]) view(rows int) []T {
	if c.constant() {
		return c.gather(rows, nil)
	}
	return c.vals
}

func (c *column[T]) clone(rows int) anyColumn {
	return &column[T]{vals: c.gather(rows, nil), mask: -1}
}

func (c *column[T]) reset() {
	if c.constant() {
		return
	}
	if !c.flat {
		clear(c.own)
	}
	c.vals, c.own = nil, c.own[:0]
}
