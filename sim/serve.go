package sim

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/core"
)

// A Config describes a server and its load.
type Config struct {
	Options batching.Options // Name, Clock and Logger have no effect
	Models  []Model

	// Requests that arrive, and batches that start, before Warmup are served but
	// not reported.
	Warmup time.Duration

	// OnBatch, if not nil, is called as each batch starts.
	OnBatch func(BatchRecord)
}

// A Model is a [batching.Batcher] whose callers use TryDo and never cancel. It has
// WithSize if any arrival has a size, or the options need lengths.
type Model struct {
	Options  batching.QueueOptions
	Cost     Cost
	Arrivals []Arrival // not changed, so runs can share them

	// Target is the latency within which a request is on time. 0 means
	// Options.LatencyTarget or, if that is 0 too, any latency.
	Target time.Duration
}

// A BatchRecord describes one batch.
type BatchRecord struct {
	batching.BatchInfo
	Model      int // index in Config.Models
	Worker     int
	Start, End time.Duration
	Requests   []int // indexes in the model's Arrivals; valid only during the call
}

// Run serves all the arrivals, and reports how that went. The same Config gives
// the same report, though with a LatencyTarget or a policy that keeps accounts,
// processors that round differently may not agree on it.
//
// All that happens at one instant is applied before a worker
// takes a batch: first ends of batches, then arrivals.
func Run(c Config) (Report, error) {
	s, err := newServer(c)
	if err == nil {
		err = s.run()
	}
	if err != nil {
		return Report{}, fmt.Errorf("sim: %w", err)
	}
	return s.report(), nil
}

// A server drives the core as a batching.Pool does, with heaps of events for its
// callers, workers and alarm.
type server struct {
	Config
	sched  *core.Scheduler
	queues []*queue
	now    core.Time

	arriving  timeHeap // queues, by their next arrival
	finishing timeHeap // workers
	workers   []worker
	free      []int // workers; the last is used first

	taken     core.Batch[int]
	questions []core.Question
}

// A queue's entries are indexes in its arrivals.
type queue struct {
	*Model
	core    core.Queue[int]
	seat    core.Seat
	padding *core.Padding
	order   []int // of the arrivals; nil if they are in order
	next    int
	keyed   bool
	tally   tally
}

type worker struct {
	queue   *queue
	run     core.Run
	outcome core.Outcome
}

func newServer(c Config) (*server, error) {
	devices, err := core.NewDevices(c.Options.Devices, func(d batching.Device) (string, map[string]int64, []batching.Device) {
		return d.Name, d.Limits, d.Parts
	})
	if err != nil {
		return nil, err
	}
	if c.Options.Workers, err = core.ResolveWorkers(c.Options.Workers, devices); err != nil {
		return nil, err
	}
	n, policy := c.Options.Workers, c.Options.Policy
	s := &server{
		Config:  c,
		sched:   core.NewScheduler(n, devices, policy != nil && policy != batching.RoundRobin()),
		workers: make([]worker, n),
	}
	for w := range n {
		s.free = append(s.free, n-1-w)
	}
	for i := range c.Models {
		if err := s.addQueue(&c.Models[i]); err != nil {
			return nil, fmt.Errorf("model %d (%q): %w", i, c.Models[i].Options.Name, err)
		}
	}
	return s, nil
}

func (s *server) addQueue(m *Model) error {
	switch {
	case m.Cost == nil:
		return errors.New("it has no Cost")
	case m.Target < 0:
		return fmt.Errorf("its Target is %v, and must not be negative", m.Target)
	}
	sized, sorted := m.Options.PadToLongest || m.Options.BucketByLength, true
	for i, a := range m.Arrivals {
		if a.At < 0 || a.At > maxTime || a.Size < 0 {
			return fmt.Errorf("arrival %d is at %v with size %d; neither may be negative, nor the time over %v", i, a.At, a.Size, maxTime)
		}
		sized, sorted = sized || a.Size > 0, sorted && (i == 0 || m.Arrivals[i-1].At <= a.At)
	}
	traits := core.Traits[int]{Shape: core.Runs, MayReject: true} // runs of 1 are never divided
	if sized {
		traits.Shape = core.Sized
	}
	opts, err := core.QueueOptions(m.Options).Resolve(traits.Shape)
	if err != nil {
		return err
	}

	q := &queue{Model: m, keyed: slices.ContainsFunc(m.Arrivals, func(a Arrival) bool { return a.Key != 0 })}
	q.core.Init(opts, traits)
	q.padding, q.seat.ID = q.core.Padding(), len(s.queues)
	q.tally.latencies = make([]time.Duration, 0, len(m.Arrivals))
	if !sorted {
		q.order = make([]int, len(m.Arrivals))
		for i := range q.order {
			q.order[i] = i
		}
		slices.SortFunc(q.order, func(i, j int) int { return cmp.Or(cmp.Compare(m.Arrivals[i].At, m.Arrivals[j].At), i-j) })
	}
	s.queues = append(s.queues, q)
	s.expect(q)
	return s.sched.Add(&q.seat, &opts)
}

// upcoming returns the index of the queue's next arrival.
func (q *queue) upcoming() int {
	if q.order != nil {
		return q.order[q.next]
	}
	return q.next
}

// expect schedules the queue's next arrival, if there is one.
func (s *server) expect(q *queue) {
	if q.next < len(q.Arrivals) {
		s.arriving.push(int64(q.Arrivals[q.upcoming()].At), q.seat.ID)
	}
}

func (s *server) run() error {
	for {
		next := min(core.Time(s.arriving.first()), core.Time(s.finishing.first()), s.sched.WakeAt())
		if next == core.Never {
			if !s.flush() {
				return nil
			}
			next = s.now
		}
		s.now = max(s.now, next)
		s.sched.SetTime(s.now)
		for core.Time(s.finishing.first()) <= s.now {
			s.finish(s.finishing.pop())
		}
		for core.Time(s.arriving.first()) <= s.now {
			s.arrive(s.queues[s.arriving.pop()])
		}
		for seat := s.sched.Expired(s.now); seat != nil; seat = s.sched.Expired(s.now) {
			s.update(s.queues[seat.ID])
		}
		if err := s.dispatch(); err != nil {
			return err
		}
	}
}

// flush lets go the batches that would wait for ever, as closing their queues
// would, and reports whether there were any.
func (s *server) flush() (found bool) {
	for _, q := range s.queues {
		if q.core.Len() > 0 {
			q.core.Close(s.now)
			s.update(q)
			found = true
		}
	}
	return found
}

func (s *server) arrive(q *queue) {
	i := q.upcoming()
	a := &q.Arrivals[i]
	q.next++
	s.expect(q)

	it := core.Item{Size: max(a.Size, 1), Priority: int8(a.Priority)}
	if q.keyed {
		it.Key = arrivalKey(a.Key)
	}
	joined, mayBeStale := false, true
	if it.Key == nil && it.Priority == 0 {
		_, joined, mayBeStale = q.core.Join(i, it.Size)
	}
	if !joined {
		verdict := q.core.Judge(it, s.now)
		if mayBeStale = verdict == core.Fits; mayBeStale {
			q.core.Add(i, it, s.now)
		} else if a.At >= s.Warmup {
			q.tally.refuse(verdict)
		}
	}
	if mayBeStale && q.core.Stale() {
		s.update(q)
	}
}

type arrivalKey int32

func (k arrivalKey) Hash() uint64              { return uint64(k) }
func (k arrivalKey) Equal(other core.Key) bool { return k == other }
func (k arrivalKey) Clone() core.Key           { return k }

// update has a queue report, and counts what it has rejected.
func (s *server) update(q *queue) {
	rejected := q.core.Report(&q.seat)
	if q.Options.BatchTimeout == 0 {
		q.core.Growing() // a batcher asks, and then reports once more; a pacer plans at each report
	}
	if !rejected {
		return
	}
	for b, cause, ok := q.core.TakeRejected(); ok; b, cause, ok = q.core.TakeRejected() {
		for _, i := range b.Entries {
			if q.Arrivals[i].At >= s.Warmup {
				q.tally.rejected[cause]++
			}
		}
	}
}

// dispatch gives batches to the free workers.
func (s *server) dispatch() error {
	for len(s.free) > 0 {
		if s.sched.HasUnranked() {
			s.questions = s.sched.Unranked(s.questions[:0])
			for _, q := range s.questions {
				q.Seat.SetRank(s.Options.Policy.Rank(batching.QueueState(q.State)))
			}
		}
		seat, device := s.sched.Next()
		if seat == nil {
			break
		}
		q, b := s.queues[seat.ID], &s.taken
		*b = core.Batch[int]{Entries: b.Entries[:0], Sizes: b.Sizes[:0], Deadlines: b.Deadlines[:0]}
		if q.core.Take(s.sched.Offer(device), b) {
			if err := s.start(q, device); err != nil {
				return err
			}
		}
		s.update(q)
	}
	return nil
}

// start puts the batch that has been taken on a worker.
func (s *server) start(q *queue, device *core.Device) error {
	b := &s.taken
	items, size := q.padding.Pad(b.Tasks, b.Size, b.Sizes)
	info := batching.BatchInfo{
		Queue: q.Options.Name, Device: device.Path(), Items: b.Tasks, Size: b.Size,
		Padding: size - b.Size, PaddingItems: items - b.Tasks, Reason: batching.Reason(b.Reason), Wait: b.Wait,
	}
	start, took := time.Duration(s.now), q.Cost(info)
	if took < 0 || took > maxTime || start > 20*maxTime {
		return fmt.Errorf("model %d (%q): a batch of size %d takes %v from %v on, which is negative or too long",
			q.seat.ID, q.Options.Name, size, took, start)
	}

	w := s.free[len(s.free)-1]
	s.free = s.free[:len(s.free)-1]
	s.workers[w] = worker{q, q.seat.Start(device), core.Outcome{Device: device, Items: items, Size: size, Took: took, OK: true}}
	s.finishing.push(int64(start+took), w)

	record := BatchRecord{info, q.seat.ID, w, start, start + took, b.Entries}
	q.tally.count(&record, q.Arrivals, s.Warmup)
	if s.OnBatch != nil {
		s.OnBatch(record)
	}
	return nil
}

func (s *server) finish(i int) {
	w := &s.workers[i]
	q := w.queue
	s.free = append(s.free, i)
	if q.seat.Finish(w.run, w.outcome.Took) || q.core.Learns() {
		q.core.Learn(w.outcome)
		s.update(q)
	}
}
