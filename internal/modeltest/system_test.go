package modeltest

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/batching/batching"
)

// A system takes steps on a real pool. Whatever can block runs on a goroutine of
// its own.
type system struct {
	clock   *batching.FakeClock
	pool    *batching.Pool
	tree    tree
	queues  []realQueue
	cancels map[int]context.CancelFunc // by call

	abandoned chan struct{} // closed to open all gates for good

	mu      sync.Mutex
	options map[string]batching.QueueOptions // by name
	gates   []*gate
	events  []fact
}

// A realQueue is a Queue or a Batcher.
type realQueue interface {
	closable
	NumEnqueued() int
	Capacity() int
	Stats() batching.Stats
	Reconfigure(batching.QueueOptions) error
	Flush()
}

type closable interface {
	Close() error
	Shutdown(context.Context) error
}

func newSystem(t *testing.T, spec poolSpec) *system {
	t.Helper()
	s := &system{
		clock:     batching.NewFakeClock(),
		tree:      flatten("", spec.Devices),
		options:   map[string]batching.QueueOptions{},
		cancels:   map[int]context.CancelFunc{},
		abandoned: make(chan struct{}),
	}
	var err error
	s.pool, err = batching.NewPool(batching.Options{
		Name: t.Name(), Workers: spec.Workers, Policy: policies[spec.Policy], Devices: spec.Devices,
		Clock: s.clock, Logger: slog.New(logHandler{s}),
	})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func (s *system) addQueue(spec queueSpec) {
	var q realQueue
	var err error
	if spec.Front.isBatcher() {
		q, err = batching.NewBatcher(s.pool, spec.Options, s.batchFunc, batcherOptions(spec)...)
	} else {
		q, err = batching.NewQueue(s.pool, spec.Options, s.handler(spec))
	}
	if err == nil {
		s.queues = append(s.queues, q)
		s.mu.Lock()
		s.options[spec.Options.Name] = spec.Options
		s.mu.Unlock()
	}
	s.note(added{classify(err)})
}

func (s *system) submit(st submit) {
	parent := context.Background()
	if st.Nested {
		parent = context.WithoutCancel(s.batchContext())
	}
	if st.Priority != 0 {
		parent = batching.WithPriority(parent, st.Priority)
	}
	ctx := s.newContext(parent, st.Call)
	if st.Expired {
		s.cancels[st.Call]()
	}
	q, in := s.queues[st.Queue], st.items()
	s.begin(st.Call, func() ([]item, error) {
		out, err := invoke(ctx, q, st.Method, in)
		if !slices.Equal(in, st.items()) {
			s.note(violated{"the input is neither changed nor handed on"})
		}
		clear(in) // it is the caller's again
		return out, err
	})
}

func invoke(ctx context.Context, q realQueue, m method, in []item) ([]item, error) {
	queue, _ := q.(*batching.Queue[item])
	batcher, _ := q.(*batching.Batcher[item, item])
	switch m {
	case schedule:
		return nil, queue.Schedule(in[0])
	case trySchedule:
		return nil, queue.TrySchedule(ctx, in[0])
	case scheduleWait:
		return nil, queue.ScheduleWait(ctx, in[0])
	case do:
		return asSlice(batcher.Do(ctx, in[0]))
	case tryDo:
		return asSlice(batcher.TryDo(ctx, in[0]))
	case doMany:
		return batcher.DoMany(ctx, in)
	default:
		return batcher.TryDoMany(ctx, in)
	}
}

func asSlice(out item, err error) ([]item, error) {
	if out == (item{}) {
		return nil, err
	}
	return []item{out}, err
}

func (s *system) shutdown(st shutdown) {
	var target closable = s.pool
	if st.Queue != wholePool {
		target = s.queues[st.Queue]
	}
	ctx := s.newContext(context.Background(), st.Call)
	s.begin(st.Call, func() ([]item, error) {
		if st.Limited {
			return nil, target.Shutdown(ctx)
		}
		return nil, target.Close()
	})
}

func (s *system) newContext(parent context.Context, call int) (ctx context.Context) {
	ctx, s.cancels[call] = context.WithCancel(parent)
	return ctx
}

// begin starts a call, and notes how it ends.
func (s *system) begin(call int, f func() ([]item, error)) {
	go func() {
		end := returned{Call: call, Err: errNoReturn}
		defer func() { s.note(end) }()
		out, err := f()
		end.Results, end.Err = append(end.Results, out...), classify(err)
	}()
}

func (s *system) note(event fact) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.events = append(s.events, event)
}

// facts lists what holds now, and what has happened since it was last called.
func (s *system) facts() []fact {
	s.mu.Lock()
	defer s.mu.Unlock()
	facts := s.events
	s.events = nil
	for id, q := range s.queues {
		facts = append(facts, queueState{id, q.NumEnqueued(), q.Capacity(), q.Stats()})
	}
	for _, d := range s.pool.Devices() {
		facts = append(facts, d)
	}
	for _, g := range s.gates {
		facts = append(facts, g.fact())
	}
	return append(facts, poolState{s.pool.Stats()})
}

// abandon unblocks what it can when a script is given up, so that the bubble can end.
func (s *system) abandon() {
	close(s.abandoned)
	for _, cancel := range s.cancels {
		cancel()
	}
	_ = s.pool.Close()
}

// classify reduces an error to what is promised of it, in the model's terms.
func classify(err error) error {
	var (
		perItem  *batching.BatchError
		panicked *batching.PanicError
		own      itemError
	)
	switch {
	case err == nil:
		return nil
	case errors.As(err, &perItem):
		errs := make([]error, len(perItem.Errs))
		for i, err := range perItem.Errs {
			errs[i] = classify(err)
		}
		return &batching.BatchError{Errs: errs}
	case errors.As(err, &panicked):
		if culprit, ok := panicked.Value.(item); ok {
			return panickedError{culprit}
		}
		return errExited
	case errors.As(err, &own):
		return own
	}
	for _, known := range sentinels {
		if errors.Is(err, known) {
			return known
		}
	}
	return errMalformed
}

var sentinels = []error{
	batching.ErrQueueFull, batching.ErrTaskTooLarge, batching.ErrInvalidSize,
	batching.ErrClosed, batching.ErrAborted, batching.ErrNestedCall, batching.ErrEvicted, context.Canceled,
}
