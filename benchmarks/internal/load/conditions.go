package load

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
)

// Longer returns turn with n times the budget.
func Longer(n int, turn contest.Turn) contest.Turn {
	return func(b contest.Budget) (contest.Sample, error) {
		return turn(contest.Budget{Time: b.Time * time.Duration(n), Items: b.Items * n})
	}
}

// Crowded returns turn with a goroutine spinning on every CPU. These give way
// only when preempted, every 10 ms or so, and the turn is longer to span many
// such slices.
func Crowded(turn contest.Turn) contest.Turn {
	return Longer(4, func(b contest.Budget) (contest.Sample, error) {
		var stop atomic.Bool
		var spinners sync.WaitGroup
		defer spinners.Wait()
		defer stop.Store(true)
		for range runtime.GOMAXPROCS(0) {
			spinners.Go(func() {
				for !stop.Load() { //nolint:revive // Spinning is the point.
				}
			})
		}
		return turn(b)
	})
}
