package pipeline

import "slices"

// A store keeps one node's values during Prepare. However they are added, it
// returns them in chunks of Options.ChunkSize, of which only the last may be short.
type store interface {
	add(c anyColumn, rows int) error
	// seal follows the last add, and comes before the first open.
	seal() error
	// open returns a reader at the first chunk. Readers may run concurrently.
	open() storeReader
	// discard frees the store, in whatever state it is.
	discard()
}

// A storeReader fills an empty column with the next chunk, which has so many rows.
type storeReader func(c anyColumn, rows int) error

// A shelf is a store that is given whole chunks, and may not keep the slice.
type shelf[T any] interface {
	put([]T) error
	seal() error
	open() storeReader
	discard()
}

func (typeOf[T]) newStore(opts *Options) (store, error) {
	s := &chunker[T]{shelf: &memoryShelf[T]{}, size: opts.ChunkSize}
	var err error
	if opts.SpillDir != "" {
		s.shelf, err = newFileShelf[T](opts)
	}
	return s, err
}

// A chunker makes a store of a shelf, so that the short chunks of a slow source do
// not become the batches of every later phase.
type chunker[T any] struct {
	shelf[T]
	size    int
	pending []T
}

func (s *chunker[T]) add(c anyColumn, rows int) error {
	for vals := columnOf[T](c).view(rows); len(vals) > 0; {
		n := min(len(vals), s.size-len(s.pending))
		s.pending, vals = append(s.pending, vals[:n]...), vals[n:]
		if len(s.pending) == s.size {
			if err := s.put(s.pending); err != nil {
				return err
			}
			s.pending = s.pending[:0]
		}
	}
	return nil
}

func (s *chunker[T]) seal() error {
	if len(s.pending) > 0 {
		if err := s.put(s.pending); err != nil {
			return err
		}
	}
	s.pending = nil
	return s.shelf.seal()
}

type memoryShelf[T any] struct{ chunks [][]T }

func (s *memoryShelf[T]) put(vals []T) error {
	s.chunks = append(s.chunks, slices.Clone(vals))
	return nil
}

func (s *memoryShelf[T]) seal() error { return nil }

func (s *memoryShelf[T]) open() storeReader {
	next := 0
	return func(c anyColumn, _ int) error {
		columnOf[T](c).lend(s.chunks[next])
		next++
		return nil
	}
}

func (s *memoryShelf[T]) discard() {}
