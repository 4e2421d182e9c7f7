package batching_test

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

var errBoom = errors.New("boom")

// bubble runs a subtest in virtual time.
func bubble(t *testing.T, name string, f func(*testing.T)) {
	t.Helper()
	t.Run(name, func(t *testing.T) { synctest.Test(t, f) })
}

// advance is synctest.Sleep for a fake clock.
func advance(clock *batching.FakeClock, d time.Duration) {
	clock.Advance(d)
	synctest.Wait()
}

// A journal is a list that goroutines share.
type journal[V any] struct {
	mu      sync.Mutex
	entries []V
}

func (j *journal[V]) add(v V) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, v)
}

func (j *journal[V]) all() []V {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.entries)
}

// A gate holds callbacks until the test lets them pass, or ends.
type gate struct {
	passes  chan struct{}
	testEnd <-chan struct{}
}

func newGate(t *testing.T) gate {
	t.Helper()
	return gate{make(chan struct{}), t.Context().Done()}
}

func (g gate) wait() {
	select {
	case <-g.passes:
	case <-g.testEnd:
	}
}

func (g gate) passOne() {
	g.passes <- struct{}{}
	synctest.Wait()
}

func (g gate) open() {
	close(g.passes)
	synctest.Wait()
}

// A pending is a call on its own goroutine.
type pending[V any] struct {
	done chan struct{}
	val  V
	err  error
}

// start makes a call, and returns when it has returned or is blocked.
func start[V any](call func() (V, error)) *pending[V] {
	p := &pending[V]{done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.val, p.err = call()
	}()
	synctest.Wait()
	return p
}

func startErr(call func() error) *pending[struct{}] {
	return start(func() (struct{}, error) { return struct{}{}, call() })
}

// returned reports whether the call returns without time passing.
func (p *pending[V]) returned() bool {
	synctest.Wait()
	select {
	case <-p.done:
		return true
	default:
		return false
	}
}

func (p *pending[V]) requireValue(t *testing.T, want V) {
	t.Helper()
	p.requireErr(t, nil)
	require.Equal(t, want, p.val)
}

// requireErr requires that the call has returned want, which may be nil.
func (p *pending[V]) requireErr(t *testing.T, want error) {
	t.Helper()
	require.True(t, p.returned(), "the call is still blocked")
	require.ErrorIs(t, p.err, want)
}

// A crash is a way for a user's function not to return.
type crash struct {
	name string
	do   func()
	text string // in the message of the PanicError
}

var (
	panics = []crash{
		{"panic", func() { panic("boom") }, "boom"},
		{"panic with an error", func() { panic(errBoom) }, "boom"},
		{"panic with nil", func() { panic(nil) }, "nil"},
	}
	crashes = append(slices.Clip(panics), crash{"Goexit", func() { runtime.Goexit() }, "Goexit"})
)

func (c crash) requireReported(t *testing.T, err error) {
	t.Helper()
	var pe *batching.PanicError
	require.ErrorAs(t, err, &pe)
	require.ErrorContains(t, pe, c.text)
	require.Contains(t, string(pe.Stack), "helpers_test.go", "the stack leads to the crash")
}

func newPool(t *testing.T, opts batching.Options) *batching.Pool {
	t.Helper()
	p, err := batching.NewPool(opts)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, p.Close()) })
	return p
}

// soloPool returns a pool of one worker.
func soloPool(t *testing.T) *batching.Pool {
	t.Helper()
	return newPool(t, batching.Options{Workers: 1})
}

// busyPool returns a pool whose only worker is held until the gate opens.
func busyPool(t *testing.T) (*batching.Pool, gate) {
	t.Helper()
	p := soloPool(t)
	return p, occupy(t, p)
}

// occupy holds one worker, with a queue of its own, until the gate opens.
func occupy(t *testing.T, p *batching.Pool) gate {
	t.Helper()
	g := newGate(t)
	schedule(t, newQueue(t, p, batching.QueueOptions{}, handle(func([]task) { g.wait() })), 1)
	synctest.Wait()
	return g
}

// A task keeps its id in its pieces.
type task struct{ id, size int }

func (t task) Size() int { return t.size }

func cut(whole task, sizes []int) ([]task, error) {
	pieces := make([]task, len(sizes))
	for i, size := range sizes {
		pieces[i] = task{whole.id, size}
	}
	return pieces, nil
}

// handle returns a handler that only calls f.
func handle[T batching.Task](f func([]T)) batching.Handler[T] {
	return batching.Handler[T]{Process: func(_ context.Context, b *batching.Batch[T]) error {
		f(b.Tasks())
		return nil
	}}
}

func newQueue[T batching.Task](t *testing.T, p *batching.Pool, opts batching.QueueOptions, h batching.Handler[T]) *batching.Queue[T] {
	t.Helper()
	q, err := batching.NewQueue(p, opts, h)
	require.NoError(t, err)
	return q
}

func schedule(t *testing.T, q *batching.Queue[task], sizes ...int) {
	t.Helper()
	for _, size := range sizes {
		require.NoError(t, q.Schedule(task{size: size}))
	}
}

func startScheduleWait(ctx context.Context, q *batching.Queue[task], size int) *pending[struct{}] {
	return startErr(func() error { return q.ScheduleWait(ctx, task{size: size}) })
}

// A splitMode says whether and where a queue splits its tasks.
type splitMode string

const (
	unsplit splitMode = "unsplit"
	eager   splitMode = "eager"
	lazy    splitMode = "lazy"
)

func inEachMode(t *testing.T, f func(*testing.T, splitMode)) {
	t.Helper()
	bubble(t, string(unsplit), func(t *testing.T) { f(t, unsplit) })
	inSplittingModes(t, f)
}

func inSplittingModes(t *testing.T, f func(*testing.T, splitMode)) {
	t.Helper()
	for _, m := range []splitMode{eager, lazy} {
		bubble(t, string(m), func(t *testing.T) { f(t, m) })
	}
}

// A sink records what a queue's callbacks are given.
type sink struct {
	batches  journal[[]task]
	failures journal[failure]
	then     func() // if not nil, ends each Process
}

type failure struct {
	task task
	err  error
}

func (s *sink) handler(m splitMode) batching.Handler[task] {
	h := handle(func(tasks []task) {
		s.batches.add(tasks)
		if s.then != nil {
			s.then()
		}
	})
	h.Fail = func(failed task, err error) { s.failures.add(failure{failed, err}) }
	if m != unsplit {
		h.Split, h.LazySplit = cut, m == lazy
	}
	return h
}

// sizes returns the sizes in each batch that starts without time passing.
func (s *sink) sizes() [][]int {
	synctest.Wait()
	var all [][]int
	for _, tasks := range s.batches.all() {
		var sizes []int
		for _, piece := range tasks {
			sizes = append(sizes, piece.size)
		}
		all = append(all, sizes)
	}
	return all
}

type (
	intBatcher = batching.Batcher[int, int]
	intFunc    = batching.BatchFunc[int, int]
)

// sizeIsValue makes each item its own size.
var sizeIsValue = batching.WithSize(func(n int) int { return n })

// negate is the BatchFunc whose results most tests expect.
func negate(_ context.Context, in []int) ([]int, error) { return negated(in), nil }

func negated(in []int) []int {
	out := make([]int, len(in))
	for i, n := range in {
		out[i] = -n
	}
	return out
}

// upTo returns 1 to n.
func upTo(n int) []int {
	s := make([]int, n)
	for i := range s {
		s[i] = i + 1
	}
	return s
}

// A spy is negate with a record of its batches.
type spy struct {
	batches  journal[[]int]
	contexts journal[context.Context]
	then     func() // if not nil, runs before each return
}

func (s *spy) run(ctx context.Context, in []int) ([]int, error) {
	s.batches.add(in)
	s.contexts.add(ctx)
	if s.then != nil {
		s.then()
	}
	return negated(in), nil
}

// seen returns the batches that start without time passing.
func (s *spy) seen() [][]int {
	synctest.Wait()
	return s.batches.all()
}

func newBatcher(t *testing.T, p *batching.Pool, opts batching.QueueOptions, fn intFunc, options ...batching.BatcherOption[int]) *intBatcher {
	t.Helper()
	b, err := batching.NewBatcher(p, opts, fn, options...)
	require.NoError(t, err)
	return b
}

func startDo(ctx context.Context, b *intBatcher, in int) *pending[int] {
	return start(func() (int, error) { return b.Do(ctx, in) })
}

// startEach calls Do for each input, in order of arrival.
func startEach(ctx context.Context, b *intBatcher, in ...int) []*pending[int] {
	calls := make([]*pending[int], len(in))
	for i, n := range in {
		calls[i] = startDo(ctx, b, n)
	}
	return calls
}

func startDoMany(ctx context.Context, b *intBatcher, in ...int) *pending[[]int] {
	return start(func() ([]int, error) { return b.DoMany(ctx, in) })
}

// A logbook is a slog.Handler that keeps the attributes of each record.
type logbook struct {
	journal[map[string]any]
	then func() // if not nil, ends each Handle
}

func (l *logbook) Enabled(context.Context, slog.Level) bool { return true }
func (l *logbook) WithAttrs([]slog.Attr) slog.Handler       { return l }
func (l *logbook) WithGroup(string) slog.Handler            { return l }

func (l *logbook) Handle(_ context.Context, r slog.Record) error {
	attrs := map[string]any{slog.LevelKey: r.Level}
	for a := range r.Attrs {
		attrs[a.Key] = a.Value.Any()
	}
	l.add(attrs)
	if l.then != nil {
		l.then()
	}
	return nil
}

// errs returns the errors that are logged without time passing.
func (l *logbook) errs() []error {
	synctest.Wait()
	var errs []error
	for _, attrs := range l.all() {
		err, _ := attrs["error"].(error)
		errs = append(errs, err)
	}
	return errs
}

// loggedPool returns a pool of one worker, and its log.
func loggedPool(t *testing.T) (*batching.Pool, *logbook) {
	t.Helper()
	log := new(logbook)
	return newPool(t, batching.Options{Name: "pool", Workers: 1, Logger: slog.New(log)}), log
}
