package load

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/benchmarks/internal/contest"
)

// A Placement says how the queues of a [Dispatch] use devices.
type Placement string

// The placements. All but the first have 64 devices, 8 to a host.
const (
	NoDevices Placement = "none"
	Anywhere  Placement = "anywhere"
	Pinned    Placement = "pinned"   // each queue to one device
	Distinct  Placement = "distinct" // anywhere, and no two queues need the same memory
)

const (
	numHosts, devicesPerHost = 8, 8
	deviceMemory             = 1 << 20

	// A backlog has so many batches a queue, and at least minBacklog. Only its
	// first half is timed, so that most queues stay ready whatever the policy.
	batchesPerQueue, minBacklog = 2, 4_000
)

// Dispatch is a pool that works through a backlog of one-task batches with a
// callback that does nothing, so that little but choosing and placing is timed.
type Dispatch struct {
	Policy    batching.Policy
	Queues    int
	Placement Placement

	// Busy keeps a batch running on every device but the last, and gives the pool
	// a worker for each slot. Otherwise it has one worker, and every device is free.
	Busy bool
}

type unit struct{}

func (unit) Size() int { return 1 }

func devicePath(i int) string {
	return fmt.Sprintf("h%d/d%d", i/devicesPerHost%numHosts, i%devicesPerHost)
}

func (w Dispatch) options() batching.Options {
	opts := batching.Options{Workers: 1, Policy: w.Policy}
	if w.Placement == NoDevices {
		return opts
	}
	if w.Busy {
		opts.Workers = 0
	}
	for h := range numHosts {
		host := batching.Device{Name: fmt.Sprint("h", h)}
		for d := range devicesPerHost {
			limits := map[string]int64{"memory": deviceMemory}
			host.Parts = append(host.Parts, batching.Device{Name: fmt.Sprint("d", d), Limits: limits})
		}
		opts.Devices = append(opts.Devices, host)
	}
	return opts
}

func (w Dispatch) queueOptions(i int) batching.QueueOptions {
	opts := batching.QueueOptions{MaxBatchSize: 1, MaxEnqueuedBatches: minBacklog, Weight: 1 + i%2}
	switch w.Placement {
	case Pinned:
		opts.Devices = []string{devicePath(i)}
	case Distinct:
		opts.Needs = map[string]int64{"memory": int64(1 + i)}
	}
	return opts
}

// Turn is a [contest.Turn]. It times one backlog, however long the budget.
func (w Dispatch) Turn(b contest.Budget) (sample contest.Sample, err error) {
	pool, err := batching.NewPool(w.options())
	if err != nil {
		return nil, err
	}
	total := int64(min(max(batchesPerQueue*w.Queues, minBacklog), max(b.Items, 2)))
	var (
		ran           atomic.Int64
		elapsed       time.Duration
		start         time.Time
		begin, timed  = make(chan struct{}), make(chan struct{})
		release, stop = context.WithCancel(context.Background())
	)
	defer func() {
		stop()
		if err = errors.Join(err, pool.Close()); err == nil && ran.Load() != total {
			err = fmt.Errorf("%d batches ran of %d", ran.Load(), total)
		}
	}()
	if err := w.hold(pool, begin, release.Done()); err != nil {
		return nil, err
	}
	handler := batching.Handler[unit]{Process: func(context.Context, *batching.Batch[unit]) error {
		switch ran.Add(1) {
		case 1: // every queue has its first rank
			start = time.Now()
		case 1 + total/2:
			elapsed = time.Since(start)
			close(timed)
		}
		return nil
	}}
	queues := make([]*batching.Queue[unit], min(w.Queues, int(total)))
	for i := range queues {
		if queues[i], err = batching.NewQueue(pool, w.queueOptions(i), handler); err != nil {
			return nil, err
		}
	}
	for i := range int(total) {
		if err := queues[i%len(queues)].Schedule(unit{}); err != nil {
			return nil, err
		}
	}
	runtime.GC()
	close(begin)
	<-timed
	return contest.Sample{NsPerBatch: float64(elapsed) / float64(total/2)}, nil
}

// hold occupies every worker: one until begin or end is closed, and any others
// until end is.
func (w Dispatch) hold(pool *batching.Pool, begin, end <-chan struct{}) error {
	workers := 1
	if w.Busy {
		workers = numHosts * devicesPerHost
	}
	for i := range workers {
		var started sync.WaitGroup
		started.Add(1)
		var until <-chan struct{}
		if i == workers-1 {
			until = begin
		}
		q, err := batching.NewQueue(pool, batching.QueueOptions{}, batching.Handler[unit]{
			Process: func(context.Context, *batching.Batch[unit]) error {
				started.Done()
				select {
				case <-until:
				case <-end:
				}
				return nil
			},
		})
		if err != nil {
			return err
		}
		if err := q.Schedule(unit{}); err != nil {
			return err
		}
		started.Wait()
	}
	return nil
}
