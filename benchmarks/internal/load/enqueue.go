package load

import (
	"cmp"
	"errors"
	"math/rand/v2"
	"runtime"
	"time"

	"github.com/batching/batching/benchmarks/internal/contest"
	"github.com/batching/batching/benchmarks/internal/entrant"
)

// Enqueue is producers adding tasks, made beforehand, as fast as they can. Every
// round gives the same tasks to a new sink and lasts until all are processed.
type Enqueue struct {
	Producers int
	BatchSize int
	Timeout   time.Duration
	TaskSize  int // 0: 1
	Queues    int // how many the sink deals to, so that each gets whole batches; 0: 1
}

// Turn returns the turn of the contestant that newSink starts.
func (e Enqueue) Turn(newSink entrant.SinkMaker) contest.Turn {
	return func(b contest.Budget) (contest.Sample, error) {
		step := e.BatchSize * cmp.Or(e.Queues, 1)
		tasks, want := makeTasks(max(b.Items/step, 1)*step, cmp.Or(e.TaskSize, 1))
		var m meter
		err := repeat(b.Time, func() error { return e.round(&m, newSink, tasks, want) })
		return m.sample(), err
	}
}

func (e Enqueue) round(m *meter, newSink entrant.SinkMaker, tasks []entrant.Task, want digest) error {
	got := newTally(e.BatchSize, want.units)
	sink, err := newSink(config(e.BatchSize, e.Timeout, len(tasks)), got.process)
	if err != nil {
		return err
	}
	produce := func(p int) error {
		share := tasks[p*len(tasks)/e.Producers : (p+1)*len(tasks)/e.Producers]
		for i := range share {
			if err := sink.Add(&share[i]); err != nil {
				return err
			}
		}
		return nil
	}
	drain := func() error {
		if err := sink.Flush(); err != nil {
			return err
		}
		<-got.reached
		return nil
	}
	if err := errors.Join(m.race(e.Producers, produce, drain), sink.Close()); err != nil {
		return err
	}
	return m.credit(len(tasks), want, got)
}

func makeTasks(n, size int) ([]entrant.Task, digest) {
	tasks := make([]entrant.Task, n)
	var d digest
	for i := range tasks {
		tasks[i] = entrant.Task{First: rand.Uint64(), Units: size}
		d.add(tasks[i].First, size)
	}
	return tasks, d
}

// config gives every contestant one worker for each CPU.
func config(batchSize int, timeout time.Duration, backlog int) entrant.Config {
	return entrant.Config{BatchSize: batchSize, Timeout: timeout, Workers: runtime.GOMAXPROCS(0), Backlog: backlog}
}
