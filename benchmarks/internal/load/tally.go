package load

import (
	"fmt"
	"sync/atomic"

	"github.com/batching/batching/benchmarks/internal/entrant"
)

// A digest sums up units of work, in any order and however they are cut. Units
// have random numbers, so a repeated one cannot stand in for a lost one.
type digest struct {
	units int64
	sum   uint64
}

// add counts the n units from first on. Unit u adds 2u+1 to the sum.
func (d *digest) add(first uint64, n int) {
	d.units += int64(n)
	d.sum += uint64(n) * (2*first + uint64(n))
}

// A tally is the callback of every contestant: it counts what it is given.
type tally struct {
	batchSize int64
	goal      int64         // the units at which reached is signalled
	reached   chan struct{} // holds one signal

	units, batches, oversized atomic.Int64
	sum                       atomic.Uint64
}

func newTally(batchSize int, goal int64) *tally {
	return &tally{batchSize: int64(batchSize), goal: goal, reached: make(chan struct{}, 1)}
}

// process is the callback of a sink.
func (t *tally) process(batch []*entrant.Task) {
	var d digest
	for _, task := range batch {
		d.add(task.First, task.Units)
	}
	t.record(d)
}

// answer is the callback of a service. It allocates nothing, so that all
// allocations are the contestant's.
func (t *tally) answer(batch []uint64) []uint64 {
	var d digest
	for i, in := range batch {
		d.add(in, 1)
		batch[i] = resultOf(in)
	}
	t.record(d)
	return batch
}

func resultOf(in uint64) uint64 { return ^in }

func checkResult(in, out uint64) error {
	if out != resultOf(in) {
		return fmt.Errorf("wrong result for %#x: got %#x, want %#x", in, out, resultOf(in))
	}
	return nil
}

func (t *tally) record(batch digest) {
	if batch.units > t.batchSize {
		t.oversized.Add(1)
	}
	t.batches.Add(1)
	t.sum.Add(batch.sum)
	// Whoever sees the units must also see the rest, so they are added last.
	if t.units.Add(batch.units) >= t.goal && t.goal > 0 {
		select {
		case t.reached <- struct{}{}:
		default:
		}
	}
}

func (t *tally) check(want digest) error {
	switch units, oversized := t.units.Load(), t.oversized.Load(); {
	case units != want.units:
		return fmt.Errorf("processed %d units of work, want %d", units, want.units)
	case t.sum.Load() != want.sum:
		return fmt.Errorf("of %d units of work, some were lost and others repeated", units)
	case oversized > 0:
		return fmt.Errorf("%d batches held more than %d units", oversized, t.batchSize)
	}
	return nil
}
