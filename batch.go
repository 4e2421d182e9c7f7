package batching

import (
	"context"
	"slices"

	"github.com/batching/batching/internal/core"
)

// A Batch is the tasks of one call to Process. It is never empty.
type Batch[T Task] struct {
	tasks []T
	size  int
}

// Tasks returns the tasks by falling priority, and then in order of admission.
func (b *Batch[T]) Tasks() []T { return b.tasks }

// Size returns the sum of the sizes that the tasks had on admission. How much to
// pad it by is in [BatchInfo].
func (b *Batch[T]) Size() int { return b.size }

// A taskJob runs one batch of a [Queue]. Each step is crossed off before it calls
// user code, so that run can go on after runtime.Goexit.
type taskJob[T Task] struct {
	queue *Queue[T]
	lent  *loan[T]
	taken core.Batch[T]

	resolved  int  // placeholders dealt with
	dropped   int  // those of failed splits
	processed bool // Process has been called, or need not be
	err       error
	tasks     []T        // a copy, since Process may change its own
	halves    *bisection // if err is being isolated
	fault     fault      // what the tasks count as, if they were rejected instead of run
	reported  bool       // the failures have been counted
	told      int        // tasks for which Fail has been considered
}

// A loan is what Process gets and may keep, in one allocation.
type loan[T Task] struct {
	ctx   batchContext
	batch Batch[T]
}

func (q *Queue[T]) takeLocked(spare job, o core.Offer) (job, *batchContext) {
	j, ok := spare.(*taskJob[T])
	if !ok {
		j = new(taskJob[T])
	}
	if !q.tasks.Take(o, &j.taken) {
		return j, nil
	}
	j.queue, j.lent = q, &loan[T]{ctx: batchContext{station: &q.station}}
	return j, &j.lent.ctx
}

// abortLocked leaves the tasks, which Process is promised.
func (q *Queue[T]) abortLocked() {}

func (j *taskJob[T]) dismissCallers() {}

func (j *taskJob[T]) succeeded() bool { return j.err == nil }

func (j *taskJob[T]) account() ([]*tracedCall, error) { return nil, j.err }

func (j *taskJob[T]) late(now core.Time) (n int) {
	for _, deadline := range j.taken.Deadlines {
		if deadline < now {
			n++
		}
	}
	return n
}

func (j *taskJob[T]) reset() {
	deadlines := j.taken.Deadlines[:0]
	sizes, pieces, tasks := core.Emptied(j.taken.Sizes), core.Emptied(j.taken.Pieces), core.Emptied(j.tasks)
	*j = taskJob[T]{}
	j.taken.Sizes, j.taken.Deadlines, j.taken.Pieces, j.tasks = sizes, deadlines, pieces, tasks
}

func (j *taskJob[T]) run() {
	j.resolvePieces()
	if !j.processed {
		j.processed = true
		j.process()
	}
	if j.err != nil && j.queue.isolates {
		j.isolate()
	}
	j.lent.ctx.end(finished)
	if j.err != nil {
		j.report()
	}
}

// resolvePieces exchanges placeholders for pieces, and drops those whose split
// failed. The batch that has a failed task's first piece tells Fail.
func (j *taskJob[T]) resolvePieces() {
	b := &j.taken
	for j.resolved < len(b.Pieces) {
		p := b.Pieces[j.resolved]
		task, err := p.Of.Piece(p.Index)
		j.resolved++
		at := p.At - j.dropped
		if err == nil {
			b.Entries[at] = task
			continue
		}
		b.Size -= b.Sizes[at]
		b.Entries, b.Sizes = slices.Delete(b.Entries, at, at+1), slices.Delete(b.Sizes, at, at+1)
		if len(b.Deadlines) > 0 {
			b.Deadlines = slices.Delete(b.Deadlines, at, at+1)
		}
		j.dropped++
		if p.Index == 0 {
			j.queue.count(failed, 1)
			j.queue.fail(task, err)
		}
	}
}

func (j *taskJob[T]) process() {
	q, b, ctx := j.queue, &j.taken, &j.lent.ctx
	if len(b.Entries) == 0 {
		return
	}
	if q.handler.Fail != nil || q.isolates {
		j.tasks = append(j.tasks, b.Entries...)
	}
	if q.aborted.Load() {
		ctx.end(cancelled)
	}
	j.lent.batch = Batch[T]{b.Entries, b.Size}
	ctx.begin(len(b.Entries), b.Size, b.Sizes, b.Reason, b.Wait)
	guard(&j.err, func() error { return q.handler.Process(ctx, &j.lent.batch) })
}

func (j *taskJob[T]) isolate() {
	if j.halves == nil {
		j.halves = newBisection(len(j.tasks), j.err)
	}
	j.halves.run(&j.lent.ctx, j.taken.Sizes, func(ctx context.Context, p part, e *extent) error {
		return j.queue.handler.Process(ctx, &Batch[T]{slices.Clone(j.tasks[p.lo:p.hi]), e.size})
	})
}

// errOf returns the error of task i, in a batch that has failed.
func (j *taskJob[T]) errOf(i int) error {
	if j.halves != nil {
		return j.halves.errs[i]
	}
	return j.err
}

// report passes on the errors of Process.
func (j *taskJob[T]) report() {
	q := j.queue
	if !j.reported {
		j.reported = true
		var last error
		failures := 0
		for i := range j.taken.Entries {
			if err := j.errOf(i); err != nil {
				last, failures = err, failures+1
			}
		}
		q.count(failed, failures)
		if q.handler.Fail == nil && last != nil {
			q.log("batching: Process failed", last)
		}
	}
	j.tellFail()
}

func (j *taskJob[T]) tellFail() {
	for j.queue.handler.Fail != nil && j.told < len(j.tasks) {
		i := j.told
		j.told++
		if err := j.errOf(i); err != nil {
			j.queue.fail(j.tasks[i], err)
		}
	}
}

// fail calls Fail, and logs if that fails too.
func (q *Queue[T]) fail(task T, cause error) {
	var err error
	defer func() {
		if err != nil {
			q.log("batching: Fail failed", err)
		}
	}()
	guard(&err, func() error {
		q.handler.Fail(task, cause)
		return nil
	})
}
