package pipeline

// A store keeps one node's values during Prepare, chunk by chunk.
type store interface {
	// add copies the values.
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

// newStore returns a store that gives the values back in chunks of
// Options.ChunkSize, of which only the last may be short.
func (typeOf[T]) newStore(opts *Options) (store, error) {
	s := &chunker[T]{store: &memoryStore[T]{}, size: opts.ChunkSize}
	var err error
	if opts.SpillDir != "" {
		s.store, err = newFileStore[T](opts)
	}
	return s, err
}

// A chunker adds full chunks to a store, so that the short ones of a slow source do
// not become the batches of every later phase.
type chunker[T any] struct {
	store
	size    int
	pending []T
}

func (s *chunker[T]) add(c anyColumn, rows int) error {
	for vals := columnOf[T](c).view(rows); len(vals) > 0; {
		n := min(len(vals), s.size-len(s.pending))
		s.pending, vals = append(s.pending, vals[:n]...), vals[n:]
		if len(s.pending) == s.size {
			if err := s.flush(); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *chunker[T]) flush() error {
	vals := s.pending
	s.pending = vals[:0]
	return s.store.add(&column[T]{vals: vals, mask: -1}, len(vals))
}

func (s *chunker[T]) seal() error {
	if len(s.pending) > 0 {
		if err := s.flush(); err != nil {
			return err
		}
	}
	s.pending = nil
	return s.store.seal()
}

type memoryStore[T any] struct{ chunks [][]T }

func (s *memoryStore[T]) add(c anyColumn, rows int) error {
	s.chunks = append(s.chunks, columnOf[T](c).gather(rows, nil))
	return nil
}

func (s *memoryStore[T]) seal() error { return nil }

func (s *memoryStore[T]) open() storeReader {
	next := 0
	return func(c anyColumn, _ int) error {
		columnOf[T](c).lend(s.chunks[next])
		next++
		return nil
	}
}

func (s *memoryStore[T]) discard() {}
