package entrant

import (
	"context"
	"sync"
)

// A request carries a result back through a batcher that has no results of its
// own. Requests and their channels are reused, so a call allocates neither.
type request struct {
	value uint64        // the input, then the result
	done  chan struct{} // receives one signal once value is the result
}

var requests = sync.Pool{New: func() any { return &request{done: make(chan struct{}, 1)} }}

func newRequest(in uint64) *request {
	r := requests.Get().(*request)
	r.value = in
	return r
}

// release returns the result and gives r up. An abandoned request may still be
// in a batch, and must not be released.
func (r *request) release() uint64 {
	out := r.value
	requests.Put(r)
	return out
}

// compute replaces each request's input with its result.
func compute(batch []*request, f BatchFunc) {
	in := make([]uint64, len(batch))
	for i, r := range batch {
		in[i] = r.value
	}
	for i, out := range f(in) {
		batch[i].value = out
	}
}

// A oneWay batcher takes items of any type and gives nothing back. Its stop
// function runs all that was added and waits for it.
type oneWay[T any] func(c Config, process func([]T)) (add func(T) error, stop func())

// oneWayEntrant builds both fronts on a one-way batcher. A caller of the
// service waits for its request or its context.
func oneWayEntrant(name string, forTasks oneWay[*Task], forRequests oneWay[*request]) Entrant {
	return Entrant{
		Name: name,
		NewSink: func(c Config, process func([]*Task)) (Sink, error) {
			add, stop := forTasks(c, process)
			return Sink{Add: add, Flush: infallible(stop), Close: nothing}, nil
		},
		NewService: func(c Config, f BatchFunc) (Service, error) {
			add, stop := forRequests(c, func(batch []*request) {
				compute(batch, f)
				for _, r := range batch {
					r.done <- struct{}{}
				}
			})
			do := func(ctx context.Context, in uint64) (uint64, error) {
				r := newRequest(in)
				if err := add(r); err != nil {
					return 0, err
				}
				select {
				case <-r.done:
					return r.release(), nil
				case <-ctx.Done():
					return 0, ctx.Err()
				}
			}
			return Service{Do: do, Close: infallible(stop)}, nil
		},
	}
}
