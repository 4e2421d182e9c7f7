package modeltest

import (
	"context"
	"log/slog"
	"runtime"
	"slices"
	"strconv"

	"github.com/batching/batching"
)

// A gate holds a callback until a step says how it ends.
type gate struct {
	items  []item          // a batch, or the task to split
	ctx    context.Context // for a batch
	sizes  []int           // for a split
	ending chan ending
}

func (g *gate) fact() fact {
	if g.ctx == nil {
		return inSplit{g.items[0], g.sizes}
	}
	info, _ := batching.BatchInfoFromContext(g.ctx)
	select {
	case <-g.ctx.Done():
		return inCallback{g.items, info, true}
	default:
		return inCallback{g.items, info, false}
	}
}

// pass waits at a gate. If the ending is one that returns, so does pass, with the
// callback's error.
func (s *system) pass(g *gate) (ending, error) {
	g.ending = make(chan ending)
	s.mu.Lock()
	s.gates = append(s.gates, g)
	s.checkLimitsLocked()
	s.mu.Unlock()
	select {
	case how := <-g.ending:
		return how, act(how, g.items[0])
	case <-s.abandoned:
		return succeeds, nil
	}
}

// open lets the callback whose first item is given go on.
func (s *system) open(first item, how ending) {
	s.mu.Lock()
	g := find(s.gates, func(g *gate) bool { return g.items[0] == first })
	s.gates = without(s.gates, g)
	s.mu.Unlock()
	g.ending <- how
}

// batchContext returns the context of some batch that is in its callback.
func (s *system) batchContext() context.Context {
	s.mu.Lock()
	defer s.mu.Unlock()
	return find(s.gates, func(g *gate) bool { return g.ctx != nil }).ctx
}

// act carries out the endings that all callbacks have.
func act(how ending, culprit item) error {
	switch how {
	case panics:
		panic(culprit)
	case exits:
		runtime.Goexit()
	case fails:
		return itemError{culprit}
	}
	return nil
}

func (s *system) handler(spec queueSpec) batching.Handler[item] {
	h := batching.Handler[item]{Process: s.process, LazySplit: spec.Front == lazyQueue}
	if spec.Front.splits() {
		h.Split = s.split
	}
	if spec.Keyed {
		h.Key = func(task item) string { return strconv.Itoa(task.key) }
	}
	if spec.Fail != absent {
		h.Fail = func(task item, err error) {
			s.note(failCalled{task, classify(err)})
			_ = act(spec.Fail, task)
		}
	}
	return h
}

func batcherOptions(spec queueSpec) (options []batching.BatcherOption[item]) {
	if spec.Front == sizedBatcher {
		options = append(options, batching.WithSize(item.Size))
	}
	if spec.Keyed {
		options = append(options, batching.WithKey(func(it item) int { return it.key }))
	}
	return options
}

func (s *system) process(ctx context.Context, b *batching.Batch[item]) error {
	if info, _ := batching.BatchInfoFromContext(ctx); b.Size() != info.Size {
		s.note(violated{"Batch and BatchInfo have the same size"})
	}
	tasks := slices.Clone(b.Tasks())
	clear(b.Tasks()) // a callback owns its batch
	_, err := s.pass(&gate{items: tasks, ctx: ctx})
	return err
}

func (s *system) split(task item, sizes []int) ([]item, error) {
	how, err := s.pass(&gate{items: []item{task}, sizes: slices.Clone(sizes)})
	pieces := task.cut(sizes)
	clear(sizes)
	switch how {
	case miscounts:
		pieces = pieces[1:]
	case missizes:
		pieces[len(pieces)-1].size++
	}
	return pieces, err
}

func (s *system) batchFunc(ctx context.Context, in []item) ([]item, error) {
	out := slices.Clone(in)
	clear(in) // a callback owns its batch
	how, err := s.pass(&gate{items: out, ctx: ctx})
	errs := make([]error, len(out))
	switch how {
	case miscounts:
		return out[1:], nil
	case failsSome:
		for i := 0; i < len(out); i += 2 {
			errs[i] = itemError{out[i]}
		}
		fallthrough
	case failsNone:
		return out, &batching.BatchError{Errs: errs}
	case misreports:
		return out, &batching.BatchError{Errs: append(errs, nil)}
	default:
		return out, err
	}
}

// A logHandler notes the error in each record.
type logHandler struct{ s *system }

func (logHandler) Enabled(context.Context, slog.Level) bool { return true }
func (h logHandler) WithAttrs([]slog.Attr) slog.Handler     { return h }
func (h logHandler) WithGroup(string) slog.Handler          { return h }

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	var err error
	r.Attrs(func(a slog.Attr) bool {
		err, _ = a.Value.Any().(error)
		return err == nil
	})
	h.s.note(logged{classify(err)})
	return nil
}
