package modeltest

import (
	"slices"
	"time"

	"github.com/batching/batching"
)

// A model is what a pool promises to do. It caches nothing and has no timers:
// after each step, it applies the rules until none has an effect.
type model struct {
	poolSpec
	now    time.Duration
	closed bool

	queues   []*queue // by id
	rotation []*queue // by when each last started a batch, or else was added
	running  []*batch // one for each busy worker
	calls    []*call  // that have not returned
	closers  []*closer
	splits   []*split // that are inside Split

	served float64 // batches by weight, of the queue that last started one

	tree     tree
	disabled map[string]bool
	draining []string // one for each channel from DisableDevice that is open

	step   int // from 1
	events []fact

	// raced says that what a user sees now depends on how goroutines were scheduled.
	raced bool
}

func newModel(spec poolSpec) *model {
	return &model{poolSpec: spec, tree: flatten("", spec.Devices), disabled: map[string]bool{}}
}

func (m *model) addQueue(spec queueSpec) {
	if m.closed {
		m.note(added{batching.ErrClosed})
		return
	}
	if len(m.tree) > 0 && len(m.leavesFor(spec.Options)) == 0 {
		m.note(added{errMalformed})
		return
	}
	q := &queue{queueSpec: spec, id: len(m.queues)}
	m.queues = append(m.queues, q)
	m.rotation = append(m.rotation, q)
	m.note(added{})
}

func (m *model) openQueues() []*queue {
	return filter(m.queues, func(q *queue) bool { return !q.closed })
}

// apply takes a step, and then applies the first rule that has an effect, for as
// long as there is one.
func (m *model) apply(st step) {
	m.step++
	st.onModel(m)
	for m.admitOne() || m.tellOne() || m.strandOne() || m.drainOne() || m.startOne() || m.prepareOne() || m.closeOne() { //nolint:revive // the condition does the work
	}
}

// startOne gives a free worker the next batch of the queue whose turn it is.
func (m *model) startOne() bool {
	q, device := m.place(m.contenders())
	if q == nil || len(m.running) == m.Workers {
		return false
	}
	b := q.take(m.now)
	b.device = device
	m.raced = m.raced || slices.ContainsFunc(m.running, (*batch).isVoid) // which may or may not have ended
	m.running = append(m.running, b)
	m.takeTurn(q)
	return true
}

func (m *model) inFlight(q *queue) int {
	return len(filter(m.running, func(b *batch) bool { return b.queue == q }))
}

func (m *model) note(event fact) { m.events = append(m.events, event) }

// facts lists what holds now, and what has happened since it was last called.
func (m *model) facts() []fact {
	facts := slices.Concat(m.events, m.deviceFacts())
	m.events = nil
	var total batching.Stats
	for _, q := range m.queues {
		stats := q.stats
		stats.Enqueued, stats.Waiting, stats.Running = q.numEnqueued(), len(q.line), m.inFlight(q)
		facts = append(facts, queueState{q.id, q.numEnqueued(), q.capacity(), stats})
		addFields(&total, stats)
	}
	for _, b := range m.inCallback() {
		facts = append(facts, b.fact())
	}
	for _, s := range m.splits {
		facts = append(facts, inSplit{s.task, s.sizes})
	}
	return append(facts, poolState{total})
}

// find returns the first element that matches, or nil.
func find[T any](s []*T, match func(*T) bool) *T {
	if i := slices.IndexFunc(s, match); i >= 0 {
		return s[i]
	}
	return nil
}

// filter returns a new slice of the elements that match.
func filter[T any](s []T, match func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(s), func(v T) bool { return !match(v) })
}

// including returns s with v, at the end if it is new.
func including[T comparable](s []T, v T) []T {
	if slices.Contains(s, v) {
		return s
	}
	return append(s, v)
}

func without[T comparable](s []T, v T) []T {
	return filter(s, func(other T) bool { return other != v })
}
