package batching

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/batching/batching/internal/core"
)

// WarmUp calls the function with copies of sample, so that no caller has to wait
// while the model compiles or loads. Each of AllowedSizes that the limits admit
// runs once, smallest first, on each device that the batcher may use and that is
// in service. Without AllowedSizes, one batch of one item does. To warm several
// keys or lengths, call it with a sample of each.
//
// The batches run on the pool's workers, within MaxInFlight and the limits of the
// devices. They count in the pool's Stats but not in the batcher's, and [Cheapest]
// does not learn from them.
//
// WarmUp stops at the first failure, and its error names the size and the device.
// That is [ErrTaskTooLarge] if MaxBatchSize has no room for so many of the sample.
// If ctx ends, WarmUp cancels its batches and returns that error at once. With the
// context of a batch on the same pool, it returns [ErrNestedCall].
//
// If traffic has begun, WarmUp waits for the running batches. Calls are still
// admitted, but do not run until it has finished. If the batcher is closed, WarmUp
// starts no more batches and returns [ErrClosed], or [ErrAborted] if Shutdown gives
// up; Close waits for those that it has started.
func (b *Batcher[In, Out]) WarmUp(ctx context.Context, sample In) error {
	it := core.Item{Size: 1}
	if err := b.describe(sample, &it); err != nil {
		return fmt.Errorf("batching: warm-up: %w", err)
	}
	return b.warmUp(ctx, func(ctx context.Context, w *warmUp, n int) error {
		items := w.fewestItems(n)
		if it.Size <= w.opts.MaxBatchSize/n {
			items = n
		}
		ctx, e, err := w.measure(ctx, n, slices.Repeat([]int{it.Size}, items))
		if err != nil {
			return err
		}
		o, err := b.invoke(ctx, slices.Repeat([]In{sample}, items), e.paddedItems)
		return cmp.Or(err, cmp.Or(o.errs...))
	})
}

// WarmUp gives Process batches to warm up on, as [Batcher.WarmUp] describes.
//
// For each batch it calls sample, on a worker, for tasks that come to the allowed
// size n: in their summed sizes or, with PadToLongest, in their number. Without
// AllowedSizes n is 1, and any batch within the limits will do. The tasks are not
// split, and do not go to Fail.
func (q *Queue[T]) WarmUp(ctx context.Context, sample func(n int) []T) error {
	if sample == nil {
		return errors.New("batching: the sample function is nil")
	}
	return q.warmUp(ctx, func(ctx context.Context, w *warmUp, n int) error {
		tasks := sample(n)
		sizes := make([]int, len(tasks))
		for i, task := range tasks {
			sizes[i] = task.Size()
		}
		ctx, e, err := w.measure(ctx, n, sizes)
		if err != nil {
			return err
		}
		return q.handler.Process(ctx, &Batch[T]{tasks, e.size})
	})
}

// A warmUp runs a queue's callback on samples. Its batches go through a temporary
// queue for each device, so the scheduler places them like any others, while the
// queue itself is paused and lends them its MaxInFlight.
type warmUp struct {
	station *station
	try     trialFunc
	ctx     context.Context // its cause is the first failure
	stop    context.CancelCauseFunc
	quiet   chan struct{} // closed when the batches that were running have finished
	done    chan struct{} // closed when the queue has resumed

	// As they were when the queue was paused.
	opts    core.QueueOptions
	devices []*core.Device
}

// A trialFunc gives the queue's callback one batch of the allowed size n.
type trialFunc func(ctx context.Context, w *warmUp, n int) error

func (s *station) warmUp(ctx context.Context, try trialFunc) error {
	if scopeOf(ctx).within(s.pool) {
		return ErrNestedCall
	}
	w := &warmUp{station: s, try: try, quiet: make(chan struct{}), done: make(chan struct{})}
	w.ctx, w.stop = context.WithCancelCause(context.Background())
	defer w.stop(nil)

	for ctx.Err() == nil {
		holder, err := w.pause()
		if err != nil {
			return err
		}
		if holder == w {
			go func() {
				defer w.resume()
				select {
				case <-w.quiet:
					w.warmDevices()
				case <-w.ctx.Done():
				}
			}()
		}
		select {
		case <-holder.done:
			if holder == w {
				return context.Cause(w.ctx)
			}
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// pause pauses the queue unless another warm-up has, and returns the one that has.
func (w *warmUp) pause() (holder *warmUp, err error) {
	s, p := w.station, w.station.pool
	p.mu.Lock()
	defer p.unlock()
	s.mu.Lock()
	defer p.updateLocked(s)
	if s.closing {
		return nil, ErrClosed
	}
	if s.warming != nil {
		return s.warming, nil
	}
	s.warming = w
	s.seat.Pause(true)
	if len(s.running) == 0 {
		close(w.quiet)
	}
	w.opts, w.devices = *s.backlog.Options(), s.seat.Leaves()
	if len(w.devices) == 0 {
		w.devices = []*core.Device{nil}
	}
	return w, nil
}

// resume undoes pause.
func (w *warmUp) resume() {
	defer close(w.done)
	s, p := w.station, w.station.pool
	p.mu.Lock()
	defer p.unlock()
	s.mu.Lock()
	defer p.updateLocked(s)
	s.seat.Pause(false)
	s.warming = nil
}

// warmDevices warms as many devices at once as MaxInFlight allows.
func (w *warmUp) warmDevices() {
	todo := make(chan *core.Device, len(w.devices))
	for _, d := range w.devices {
		todo <- d
	}
	close(todo)
	var wg sync.WaitGroup
	for range min(cmp.Or(w.opts.MaxInFlight, len(w.devices)), len(w.devices)) {
		wg.Go(func() {
			for d := range todo {
				if w.proceed() {
					w.warm(d)
				}
			}
		})
	}
	wg.Wait()
}

// proceed reports whether another batch is to start.
func (w *warmUp) proceed() bool {
	p := w.station.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if w.station.closing {
		w.stop(ErrClosed)
	}
	return w.ctx.Err() == nil
}

// A trial is the task of running one batch of an allowed size.
type trial int

func (trial) Size() int { return 1 }

// A trialQueue drops its waiting tasks when it is aborted or stranded.
type trialQueue struct{ Queue[trial] }

func (q *trialQueue) abortLocked() { q.tasks.Discard() }

func (s *station) isTrial() bool {
	_, ok := s.front.(*trialQueue)
	return ok
}

// warm runs the sizes on a device, which is nil if the pool has none.
func (w *warmUp) warm(d *core.Device) {
	sizes, where := w.sizes(), ""
	opts := QueueOptions{
		Name: w.opts.Name, Weight: w.opts.Weight, Needs: w.opts.Needs,
		MaxBatchSize: 1, MaxEnqueuedBatches: len(sizes), MaxInFlight: 1,
	}
	if d != nil {
		opts.Devices, where = []string{d.Path()}, fmt.Sprintf(" on device %q", d.Path())
	}
	q := new(trialQueue)
	q.impatient = true // once closed, it does not wait for a device that is out of service
	q.handler = Handler[trial]{
		Process: func(ctx context.Context, b *Batch[trial]) error {
			if !w.proceed() {
				return nil
			}
			return w.try(ctx, w, int(b.tasks[0]))
		},
		Fail: func(n trial, err error) {
			w.stop(fmt.Errorf("batching: warm-up of size %d%s: %w", n, where, err))
		},
	}
	if err := open(w.station.pool, &q.station, q, &q.tasks, opts, core.Traits[trial]{}); err != nil {
		w.stop(err)
		return
	}
	for _, n := range sizes {
		if err := q.Schedule(trial(n)); err != nil {
			w.stop(err)
		}
	}
	// These fail only if the warm-up has stopped, or the device is to be left out.
	_ = q.Shutdown(w.ctx)
	_ = q.Close()
}

// sizes returns the allowed sizes that a batch can have under the limits.
func (w *warmUp) sizes() []int {
	o := &w.opts
	if len(o.AllowedSizes) == 0 {
		return []int{1}
	}
	countsItems := o.PadToLongest || w.station.backlog.Shape() == core.Sized
	return slices.DeleteFunc(slices.Clone(o.AllowedSizes), func(n int) bool {
		return w.fewestItems(n) > o.MaxBatchSize || countsItems && n > o.MaxBatchItems
	})
}

// fewestItems returns how many items of a batch of the allowed size n count against
// MaxBatchSize at least. With WithSize alone, the padding does not.
func (w *warmUp) fewestItems(n int) int {
	o := &w.opts
	if o.PadToLongest || w.station.backlog.Shape() != core.Sized {
		return n
	}
	if i := slices.Index(o.AllowedSizes, n); i > 0 {
		return o.AllowedSizes[i-1] + 1
	}
	return 1
}

// measure checks that items of the sizes make a batch of the allowed size n, and
// returns a context whose BatchInfo describes it.
func (w *warmUp) measure(ctx context.Context, n int, sizes []int) (context.Context, *extent, error) {
	if len(sizes) == 0 || slices.Min(sizes) < 1 {
		return nil, nil, fmt.Errorf("%w: the sample has the sizes %v", ErrInvalidSize, sizes)
	}
	s, o := w.station, &w.opts
	e := s.extentOf(part{0, len(sizes)}, sizes)
	size, rows := e.size, s.padding.Rows(e.paddedItems, e.paddedSize)
	if o.PadToLongest {
		size = e.paddedSize
	}
	switch {
	case size > o.MaxBatchSize:
		return nil, nil, tooLarge(size, o.MaxBatchSize)
	case o.MaxBatchItems > 0 && e.items > o.MaxBatchItems:
		return nil, nil, fmt.Errorf("%w: it has %d items, and the limit is %d", ErrTaskTooLarge, e.items, o.MaxBatchItems)
	case len(o.AllowedSizes) > 0 && rows != n:
		return nil, nil, fmt.Errorf("%w: the sample makes a batch of %d", ErrInvalidSize, rows)
	}
	return &scopeContext{ctx, scope{batch: scopeOf(ctx).batch, extent: &e}}, &e, nil
}
