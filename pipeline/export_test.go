package pipeline

import "io"

// The timings of a feed.
const (
	Linger      = linger
	SourceGrace = sourceGrace
)

// A SpillFile is a temporary file of Prepare.
type SpillFile = interface {
	io.WriteCloser
	io.ReaderAt
}

// WrapSpills passes each temporary file that g creates through wrap.
func (g *Graph[In, Out]) WrapSpills(wrap func(SpillFile) SpillFile) {
	g.opts.createSpill = func(dir string) (spillFile, error) {
		f, err := createTempFile(dir)
		if err != nil {
			return nil, err
		}
		return wrap(f), nil
	}
}
