package pipeline

import (
	"bufio"
	"compress/flate"
	"fmt"
	"io"
	"math"
	"os"
)

const spillBuffer = 64 << 10 // bytes

// A spillFile is gone once it is closed.
type spillFile interface {
	io.WriteCloser
	io.ReaderAt
}

// createTempFile returns a file that only its owner can open. Where the system
// allows, it loses its name at once, so that even a killed process leaves nothing.
func createTempFile(dir string) (spillFile, error) {
	f, err := os.CreateTemp(dir, "pipeline-*.spill")
	if err != nil {
		return nil, err
	}
	if os.Remove(f.Name()) != nil {
		return namedFile{f}, nil
	}
	return f, nil
}

type namedFile struct{ *os.File }

func (f namedFile) Close() error {
	_ = f.File.Close() // its contents no longer matter
	return os.Remove(f.Name())
}

// A fileStore keeps chunks in one file, as one stream.
type fileStore[T any] struct {
	dir        string
	file       spillFile
	buffer     *bufio.Writer
	compressor *flate.Writer // nil without compression
	encode     func([]T) error
}

func newFileStore[T any](opts *Options) (store, error) {
	s := &fileStore[T]{dir: opts.SpillDir}
	var err error
	if s.file, err = opts.createSpill(s.dir); err != nil {
		return nil, s.explain("creating", err)
	}
	s.buffer = bufio.NewWriterSize(s.file, spillBuffer)
	var w io.Writer = s.buffer
	if opts.CompressSpill {
		s.compressor, _ = flate.NewWriter(w, flate.BestSpeed) // fails only for a bad level
		w = s.compressor
	}
	s.encode = newEncoder[T](w)
	return s, nil
}

func (s *fileStore[T]) add(c anyColumn, rows int) error {
	return s.explain("writing", s.encode(columnOf[T](c).view(rows)))
}

func (s *fileStore[T]) seal() error {
	if s.compressor != nil {
		if err := s.compressor.Close(); err != nil {
			return s.explain("writing", err)
		}
	}
	return s.explain("writing", s.buffer.Flush())
}

func (s *fileStore[T]) open() storeReader {
	var r io.Reader = bufio.NewReaderSize(io.NewSectionReader(s.file, 0, math.MaxInt64), spillBuffer)
	if s.compressor != nil {
		r = flate.NewReader(r)
	}
	decode := newDecoder[T](r)
	return func(c anyColumn, rows int) error {
		return s.explain("reading", decode(columnOf[T](c).alloc(rows)))
	}
}

func (s *fileStore[T]) discard() { _ = s.file.Close() }

func (s *fileStore[T]) explain(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s a temporary file in Options.SpillDir %q: %w", doing, s.dir, err)
}
