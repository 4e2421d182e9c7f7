package batching

import "context"

// A Priority orders the tasks of one queue; the default is 0. Between queues, the
// pool's [Policy] decides.
//
// Higher goes first, also in the line for room, and lower fills what is left of
// its batches unless SeparatePriorities is set. When the queue is full, a task
// evicts work of the lowest priority below its own, a key's youngest first, which
// ends with [ErrEvicted]. A [Queue] evicts only if its handler has Fail, and not
// from where an eager Split is under way. Enough higher work starves the lower.
type Priority int8

// WithPriority returns a context that gives its calls a priority.
func WithPriority(ctx context.Context, p Priority) context.Context {
	s := scopeOf(ctx)
	s.priority = p
	return &scopeContext{ctx, s}
}

// PriorityFromContext returns what [WithPriority] has set, or 0.
func PriorityFromContext(ctx context.Context) Priority { return scopeOf(ctx).priority }

// A scope is all that this package reads from a context. It is under one key,
// since each lookup walks the whole chain of contexts.
type scope struct {
	priority Priority
	batch    *batchContext // that the context derives from, if any
	extent   *extent       // of that batch, or of the part that is being retried
}

type scopeKey struct{}

func scopeOf(ctx context.Context) scope {
	switch c := ctx.Value(scopeKey{}).(type) {
	case *scopeContext:
		return c.scope
	case *batchContext:
		return scope{batch: c, extent: &c.extent}
	default:
		return scope{}
	}
}

// within reports whether the scope is that of a batch which is running on p.
func (s scope) within(p *Pool) bool {
	return s.batch != nil && s.batch.station.pool == p && s.batch.state.Load()&finished == 0
}

type scopeContext struct {
	context.Context
	scope scope
}

func (c *scopeContext) Value(key any) any {
	if key == (scopeKey{}) {
		return c
	}
	return c.Context.Value(key)
}
