package batching

import (
	"slices"

	"github.com/batching/batching/internal/core"
)

// A Batch is the tasks of one call to Process. It is never empty.
type Batch[T Task] struct {
	tasks []T
	size  int
}

// Tasks returns the tasks in order of admission.
func (b *Batch[T]) Tasks() []T { return b.tasks }

// Size returns the sum of the sizes that the tasks had on admission.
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
	reported  bool // err has been counted
	err       error
	tasks     []T // a copy for Fail, since Process may change its own
	failed    int // those that Fail has been given
}

// A loan is what Process gets and may keep, in one allocation.
type loan[T Task] struct {
	ctx   batchContext
	batch Batch[T]
}

func (q *Queue[T]) takeLocked(spare job, now core.Time) (job, *batchContext) {
	j, ok := spare.(*taskJob[T])
	if !ok {
		j = new(taskJob[T])
	}
	if !q.tasks.Take(now, &j.taken) {
		return j, nil
	}
	j.queue, j.lent = q, &loan[T]{ctx: batchContext{station: &q.station}}
	return j, &j.lent.ctx
}

// abortLocked leaves the tasks, which Process is promised.
func (q *Queue[T]) abortLocked() {}

func (j *taskJob[T]) dismissCallers() {}

func (j *taskJob[T]) reset() {
	*j = taskJob[T]{taken: core.Batch[T]{Pieces: emptied(j.taken.Pieces)}, tasks: emptied(j.tasks)}
}

func (j *taskJob[T]) run() {
	j.resolvePieces()
	if !j.processed {
		j.processed = true
		j.process()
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
		b.Entries = slices.Delete(b.Entries, at, at+1)
		b.Size -= p.Size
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
	if q.handler.Fail != nil {
		j.tasks = append(j.tasks, b.Entries...)
	}
	if q.aborted.Load() {
		ctx.end(cancelled)
	}
	j.lent.batch = Batch[T]{b.Entries, b.Size}
	ctx.begin(len(b.Entries), b.Size, b.Reason, b.Wait)
	guard(&j.err, func() error { return q.handler.Process(ctx, &j.lent.batch) })
}

// report passes on the error of Process.
func (j *taskJob[T]) report() {
	q := j.queue
	if !j.reported {
		j.reported = true
		q.count(failed, len(j.taken.Entries))
		if q.handler.Fail == nil {
			q.log("batching: Process failed", j.err)
		}
	}
	for j.failed < len(j.tasks) {
		j.failed++
		q.fail(j.tasks[j.failed-1], j.err)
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
