package batchingnats

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/propagation"

	"github.com/batching/batching"
	"github.com/batching/batching/pipeline"
)

// A queue is a stage that can be full, and whose error for a whole call says that none
// of it has run: a Batcher or a Swappable.
type queue[In, Out any] interface {
	TryDoMany(context.Context, []In) ([]Out, error)
	Stats() batching.Stats
}

// A handler is the typed part of a server.
type handler[In, Out any] struct {
	server     *Server
	model      Model[In, Out]
	propagator propagation.TextMapPropagator
	stage      pipeline.Stage[In, Out]
	queue      queue[In, Out] // the stage, or nil
}

func newHandler[In, Out any](s *Server, m Model[In, Out], stage pipeline.Stage[In, Out]) *handler[In, Out] {
	h := &handler[In, Out]{server: s, model: m, propagator: m.propagator(), stage: stage}
	switch q := stage.(type) { // not a type that embeds one, whose own DoMany would be bypassed
	case *batching.Batcher[In, Out]:
		h.queue = q
	case *batching.Swappable[In, Out]:
		h.queue = q
	}
	return h
}

// answer runs a request that the gate has admitted, and replies to it.
func (h *handler[In, Out]) answer(ctx context.Context, r *request) ending {
	frames, err := r.frames()
	if err != nil {
		r.fail(statusFailed, err)
		return unrun
	}
	if len(frames) > 1 && h.queue != nil && !r.despiteFull && h.queue.Stats().Waiting > 0 {
		r.fail(statusRefused, batching.ErrQueueFull)
		return unrun
	}

	in := make([]In, 0, len(frames))
	for i, f := range frames {
		v, err := h.model.Inputs.decode("input", f.data)
		if frames[i] = (frame{}); err == nil {
			in = append(in, v)
		} else {
			frames[i] = h.server.failure(err)
		}
	}
	var results []outcome[Out]
	if len(in) > 0 {
		if results, err = h.run(ctx, r, in); err != nil {
			return h.failWhole(ctx, r, err)
		}
	}

	how := unrun
	r.reply(func(i int) frame {
		if frames[i].failed {
			return frames[i]
		}
		result := results[0]
		if results = results[1:]; errors.Is(result.err, batching.ErrTooLate) {
			how = max(how, neglected)
		} else if !errors.Is(result.err, batching.ErrEvicted) {
			how = answered
		}
		return h.encode(result)
	})
	return how
}

// run calls the stage. A single item takes room only if there is some. A chunk may be
// larger than the whole queue, so it waits for room, having found nobody else waiting.
func (h *handler[In, Out]) run(ctx context.Context, r *request, in []In) ([]outcome[Out], error) {
	ctx = h.propagator.Extract(ctx, carrier(r.msg.Header))
	if r.priority != 0 {
		ctx = batching.WithPriority(ctx, r.priority)
	}
	if h.queue != nil && r.items <= 1 && !r.despiteFull {
		return doMany[In, Out](h.tryOne).outcomes(ctx, in)
	}
	return doMany[In, Out](h.stage.DoMany).outcomes(ctx, in)
}

// tryOne is DoMany for one item, without the wait for room. TryDo would not do: its
// refusal cannot be told from a model's error.
func (h *handler[In, Out]) tryOne(ctx context.Context, in []In) ([]Out, error) {
	out, err := h.queue.TryDoMany(ctx, in)
	if ofItem := errors.Unwrap(err); ofItem != nil { // its size was refused
		return make([]Out, 1), &batching.BatchError{Errs: []error{ofItem}}
	}
	return out, err
}

func (h *handler[In, Out]) failWhole(ctx context.Context, r *request, err error) ending {
	switch {
	case h.queue != nil && isRefusal(err):
		r.fail(statusRefused, err)
	case h.server.life.ctx.Err() != nil:
		r.fail(statusFailed, batching.ErrAborted)
	default:
		if r.fail(statusFailed, err); ctx.Err() != nil {
			return neglected
		}
		if h.queue == nil {
			return answered
		}
	}
	return unrun
}

// isRefusal does not look inside err, where a size or key function may have put anything.
func isRefusal(err error) bool {
	return err == batching.ErrQueueFull || err == batching.ErrClosed || err == batching.ErrTooLate //nolint:errorlint // see above
}

func (h *handler[In, Out]) encode(result outcome[Out]) frame {
	if result.err != nil {
		return h.server.failure(result.err)
	}
	data, err := h.model.Outputs.encode("result", result.value)
	if err != nil {
		return h.server.failure(err)
	}
	return frame{data: data}
}
