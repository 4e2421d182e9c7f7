package load

import (
	"errors"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

// Idle is a pool of open queues that have each run one task and then gone quiet,
// so that whatever a queue keeps from its last batch is counted.
type Idle struct {
	Queues    int
	BatchSize int
	Timeout   time.Duration
}

// Beside returns a turn that runs e on one more queue of the pool.
func (w Idle) Beside(e Enqueue) contest.Turn {
	return func(b contest.Budget) (contest.Sample, error) {
		pool, err := w.open()
		if err != nil {
			return nil, err
		}
		sample, err := e.Turn(entrant.OnPool(pool))(b)
		return sample, errors.Join(err, pool.Close())
	}
}

// Rest is a [contest.Turn] that leaves the pool alone, and measures its memory
// and how often any goroutine of the process wakes.
func (w Idle) Rest(b contest.Budget) (contest.Sample, error) {
	before := liveBytes()
	pool, err := w.open()
	if err != nil {
		return nil, err
	}
	sample := contest.Sample{BytesPerQueue: 0}
	if after := liveBytes(); w.Queues > 0 {
		sample[BytesPerQueue] = (after - before) / float64(w.Queues)
	}
	time.Sleep(b.Time / 8) // the runtime's own goroutines settle
	woken := wakeups()
	time.Sleep(b.Time)
	sample[Wakeups] = (wakeups() - woken) / b.Time.Seconds()
	return sample, pool.Close()
}

func (w Idle) open() (*batching.Pool, error) {
	c := config(w.BatchSize, w.Timeout, w.Queues)
	pool, err := entrant.NewPool(c)
	if err != nil || w.Queues == 0 {
		return pool, err
	}
	tasks, want := makeTasks(w.Queues, 1)
	got := newTally(w.BatchSize, want.units)
	handler := entrant.Handler(got.process)
	for i := range tasks {
		q, err := batching.NewQueue(pool, entrant.QueueOptions(c), handler)
		if err == nil {
			err = q.Schedule(&tasks[i])
		}
		if err != nil {
			return nil, errors.Join(err, pool.Close())
		}
	}
	<-got.reached
	if err := got.check(want); err != nil {
		return nil, errors.Join(err, pool.Close())
	}
	return pool, nil
}

// liveBytes returns the heap and stacks in use. It also returns free memory to
// the system, which leaves the runtime's scavenger no reason to wake.
func liveBytes() float64 {
	runtime.GC() // a sync.Pool takes two collections to empty
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc + stats.StackInuse)
}

// wakeups estimates how often goroutines have been woken, from the scheduler's
// latency histogram. That samples one wake-up in eight, so the one that ends a
// sleep vanishes in the median of the turns.
func wakeups() float64 {
	const samplingPeriod = 8
	sample := []metrics.Sample{{Name: "/sched/latencies:seconds"}}
	metrics.Read(sample)
	var n uint64
	for _, count := range sample[0].Value.Float64Histogram().Counts {
		n += count
	}
	return float64(n * samplingPeriod)
}
