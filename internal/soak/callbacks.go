package main

import (
	"context"
	"errors"
	"slices"

	"github.com/batching/batching"
)

// serve checks a batch, enters it in the account, and takes the time it costs.
func (l *lane) serve(ctx context.Context, items []*item) {
	s, size := l.soak, 0
	running := l.inFlight.Add(1)
	defer l.inFlight.Add(-1)
	defer l.holdMemory(ctx)()
	for _, it := range items {
		size += it.size
		it.arrive(&s.faults)
		if it.call.lane != l {
			s.faults.add("%v: got an item of %v", l, it.call.lane)
		}
		if it.key() != items[0].key() {
			s.faults.add("%v: a batch with keys %q and %q", l, items[0].key(), it.key())
		}
	}
	switch {
	case size < 1 || size > l.opts.MaxBatchSize+maxGrowth:
		s.faults.add("%v: a batch of size %d", l, size)
	case l.opts.MaxInFlight > 0 && running > int64(l.opts.MaxInFlight):
		s.faults.add("%v: %d batches at once", l, running)
	case l.drained.Load():
		s.faults.add("%v: a batch after Close returned", l)
	}
	s.served.items.Add(int64(len(items)))
	s.served.size.Add(int64(size))
	s.served.batches[items[0].batch].Add(1)
	s.load.work(size)
}

// process is a Handler.Process.
func (l *lane) process(ctx context.Context, b *batching.Batch[*item]) error {
	l.serve(ctx, b.Tasks())
	l.soak.served.taskUnits.Add(int64(b.Size()))
	fate := b.Tasks()[0].batch
	err := fate.newErr()
	for _, it := range b.Tasks() {
		it.ran, it.err = true, err
	}
	if err != nil {
		l.soak.served.failsDue.Add(int64(len(b.Tasks())))
	}
	return fate.act(err)
}

// split is a Handler.Split.
func (l *lane) split(task *item, sizes []int) ([]*item, error) {
	s := l.soak
	if task.ran {
		s.faults.add("%v: a task was split twice", l)
	}
	task.ran, task.err = true, task.split.newErr()
	s.served.splits[task.split].Add(1)
	if task.err != nil && l.front == lazyQueue {
		task.arrive(&s.faults) // it goes to Fail instead of Process
		s.served.taskUnits.Add(int64(task.size))
		s.served.failsDue.Add(1)
	}

	var pieces []*item
	unit := 0
	for _, size := range sizes {
		pieces = append(pieces, &item{call: task.call, size: size, unit: unit, units: size, batch: task.batch})
		unit += size
	}
	if task.split == miscounts {
		pieces = pieces[1:]
	}
	return pieces, task.split.act(task.err)
}

// fail is a Handler.Fail.
func (l *lane) fail(task *item, err error) {
	if o, _ := classify(task, err); task.call.mayDrop(o) {
		task.arrive(&l.soak.faults)
		l.soak.served.taskUnits.Add(int64(task.size))
		l.soak.served.dropped[o].Add(1)
		return
	}
	l.soak.served.fails.Add(1)
	if !task.got(err) {
		l.soak.faults.add("%v: Fail got %v for a task that had %v", l, err, task.err)
	}
	task.ran = false // so that a second call shows
}

// answer is a BatchFunc.
func (l *lane) answer(ctx context.Context, in []*item) ([]*item, error) {
	l.serve(ctx, in)
	fate := in[0].batch
	err := fate.newErr()
	errs := make([]error, len(in))
	for i, it := range in {
		if errs[i] = err; fate == failsSome && i%2 == 0 {
			errs[i] = fails.newErr()
		}
		it.ran, it.err = true, errs[i]
	}
	switch fate {
	case miscounts:
		return in[1:], nil
	case failsSome:
		return in, &batching.BatchError{Errs: errs}
	default:
		return in, fate.act(err)
	}
}

// got reports whether err is what the item's callback made of it.
func (it *item) got(err error) bool {
	var panicked *batching.PanicError
	switch {
	case !it.ran:
		return false
	case errors.Is(it.err, errExited):
		return errors.As(err, &panicked)
	case errors.Is(it.err, errMiscounted):
		return err != nil && !slices.ContainsFunc(endings, func(e ending) bool { return errors.Is(err, e.err) })
	default:
		return errors.Is(err, it.err)
	}
}
