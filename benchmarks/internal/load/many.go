package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

// Many is one caller that passes the same inputs to DoMany again and again.
// Checking the results is not timed.
type Many struct {
	Inputs    int
	BatchSize int
	Timeout   time.Duration
}

// Turn is a [contest.Turn].
func (w Many) Turn(b contest.Budget) (contest.Sample, error) {
	got := newTally(w.BatchSize, 0)
	pool, batcher, err := entrant.NewBatcher(config(w.BatchSize, w.Timeout, w.Inputs), got.answer)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	inputs := make([]uint64, w.Inputs)
	for i := range inputs {
		inputs[i] = rand.Uint64()
	}

	var m meter
	var want digest
	allocs := mallocs()
	err = repeat(b.Time, func() error {
		start := time.Now()
		results, err := batcher.DoMany(ctx, inputs)
		m.elapsed += time.Since(start)
		if err != nil {
			return err
		}
		if len(results) != len(inputs) {
			return fmt.Errorf("got %d results for %d inputs", len(results), len(inputs))
		}
		for i, in := range inputs {
			if err := checkResult(in, results[i]); err != nil {
				return err
			}
			want.add(in, 1)
		}
		return nil
	})
	m.allocs = mallocs() - allocs
	if err := errors.Join(err, pool.Close()); err != nil {
		return nil, err
	}
	err = m.credit(int(want.units), want, got)
	return m.sample(), err
}
