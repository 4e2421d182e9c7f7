// Package entrant puts this library, its peers and two batchers in plain Go
// behind the same two fronts, each set up as well as it can be.
//
// To add one, describe it in a file of its own and list it in [All].
package entrant

import (
	"context"
	"time"
)

// An Entrant is one way to batch.
type Entrant struct {
	Name string
	// NoTimeout reports that it cannot hold a batch open for a set time.
	NoTimeout bool
	// NewSink is nil for a variant that differs only in its Service.
	NewSink    SinkMaker
	NewService ServiceMaker
}

// Libraries returns the published peers.
func Libraries() []Entrant {
	return []Entrant{dataloadgenEntrant, bundlerEntrant, rillEntrant, gocloudEntrant, dataloaderEntrant}
}

// All returns this library, its peers and the plain Go batchers.
func All() []Entrant {
	return append(append([]Entrant{Batching}, Libraries()...), channelEntrant, Mutex, MutexNoCancel)
}

// Config holds the settings that all entrants of a row share.
type Config struct {
	BatchSize int
	Timeout   time.Duration
	// Workers is how many callbacks may run at once, where that can be set.
	Workers int
	// Backlog is the most items that can ever be outstanding. An entrant whose
	// queue must have a bound uses this one, so that no producer ever waits.
	Backlog int
}

// A Task stands for the Units consecutive units of work that start at First.
// Tasks travel as pointers, which an interface holds without allocating.
type Task struct {
	First uint64
	Units int
}

// Size returns the number of units.
func (t *Task) Size() int { return t.Units }

// A Sink takes tasks and gives nothing back.
type Sink struct {
	Add func(*Task) error
	// Flush starts the last batch without waiting for its timeout. No Add follows it.
	Flush func() error
	Close func() error
}

// A SinkMaker starts a Sink that hands its batches to process.
type SinkMaker func(c Config, process func([]*Task)) (Sink, error)

// A Service answers each request with a result.
type Service struct {
	Do    func(ctx context.Context, in uint64) (uint64, error)
	Close func() error
}

// A BatchFunc returns one result for each input. It may overwrite and return in.
type BatchFunc func(in []uint64) []uint64

// A ServiceMaker starts a Service that hands its batches to f.
type ServiceMaker func(c Config, f BatchFunc) (Service, error)

func nothing() error { return nil }

// infallible gives f the signature of Flush and Close.
func infallible(f func()) func() error {
	return func() error {
		f()
		return nil
	}
}
