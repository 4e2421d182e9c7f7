package pipeline

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"runtime"
)

const (
	defaultChunkSize = 5000
	defaultReadAhead = 100_000 // rows

	// maxParallel is far above any real use, and keeps a wrong count from taking
	// all memory.
	maxParallel = 1 << 16
)

// Options configures a [Graph]. The zero value is useful. The limits apply to
// each call of Do, DoMany, Stream or Prepare on its own, so that no caller can
// starve another.
type Options struct {
	// ChunkSize is the most rows that go through the graph together. A node works
	// through a chunk on one goroutine, so lower it for slow functions, as well as
	// for large rows. 0 means 5,000.
	ChunkSize int

	// ChunksInFlight is the most chunks that are running or waiting to be read, at
	// most 65,536. Stream and Prepare fill one more meanwhile. 0 means twice
	// GOMAXPROCS, or in Stream as many fewer, down to 1, as keep it within 100,000
	// rows of its reader.
	ChunksInFlight int

	// Workers is the most goroutines that run the functions of Map, Join and
	// Generate at once, at most 65,536. Waiting for a stage takes none. 0 means
	// twice GOMAXPROCS.
	Workers int

	// SpillDir is a directory, such as [os.TempDir], in which Prepare keeps what
	// its later phases need. Empty means memory. The package's documentation says
	// which types can go to files.
	SpillDir string

	// CompressSpill compresses the files in SpillDir, which costs processor time.
	CompressSpill bool

	streamChunks int // ChunksInFlight for Stream
	createSpill  func(dir string) (spillFile, error)
}

// resolve checks o and returns it with the defaults filled in.
func (o Options) resolve() (Options, error) {
	if err := cmp.Or(
		checkRange("ChunkSize", o.ChunkSize, math.MaxInt),
		checkRange("ChunksInFlight", o.ChunksInFlight, maxParallel),
		checkRange("Workers", o.Workers, maxParallel),
	); err != nil {
		return o, err
	}
	if o.CompressSpill && o.SpillDir == "" {
		return o, errors.New("pipeline: Options.CompressSpill is true, but Options.SpillDir is empty")
	}
	parallel := 2 * runtime.GOMAXPROCS(0)
	o.ChunkSize = cmp.Or(o.ChunkSize, defaultChunkSize)
	o.streamChunks = cmp.Or(o.ChunksInFlight, max(1, min(parallel, defaultReadAhead/o.ChunkSize-1)))
	o.ChunksInFlight = cmp.Or(o.ChunksInFlight, parallel)
	o.Workers = cmp.Or(o.Workers, parallel)
	o.createSpill = createTempFile
	return o, nil
}

func checkRange(field string, value, most int) error {
	switch {
	case value < 0:
		return fmt.Errorf("pipeline: Options.%s is %d, and must not be negative", field, value)
	case value > most:
		return fmt.Errorf("pipeline: Options.%s is %d, and must be at most %d", field, value, most)
	}
	return nil
}
