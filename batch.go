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
	batchContext
	queue *Queue[T]
	taken core.Batch[T]
	batch Batch[T]

	dropped   int  // placeholders of failed splits
	processed bool // Process has been called, or need not be
	reported  bool // err has been counted
	err       error
	toFail    []T // a copy of the tasks, since Process may change its own
}

func (q *Queue[T]) takeLocked(now core.Time) job {
	j := &taskJob[T]{queue: q}
	if !q.tasks.Take(now, &j.taken) {
		return nil
	}
	return j
}

// abortLocked leaves the tasks, which Process is promised.
func (q *Queue[T]) abortLocked() {}

func (j *taskJob[T]) abort() { j.end(cancelled) }

func (j *taskJob[T]) run() {
	j.resolvePieces()
	if !j.processed {
		j.processed = true
		j.process()
	}
	j.end(finished)
	if j.err != nil {
		j.report()
	}
}

// resolvePieces exchanges placeholders for pieces, and drops those whose split
// failed. The batch that has a failed task's first piece tells Fail.
func (j *taskJob[T]) resolvePieces() {
	b := &j.taken
	for len(b.Pieces) > 0 {
		p := b.Pieces[0]
		task, err := p.Of.Piece(p.Index)
		b.Pieces = b.Pieces[1:]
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
	q, b := j.queue, &j.taken
	if len(b.Entries) == 0 {
		return
	}
	if q.handler.Fail != nil {
		j.toFail = slices.Clone(b.Entries)
	}
	if q.aborted.Load() {
		j.abort()
	}
	j.batch = Batch[T]{b.Entries, b.Size}
	j.begin(len(b.Entries), b.Size, b.Reason, b.Wait)
	guard(&j.err, func() error { return q.handler.Process(&j.batchContext, &j.batch) })
}

// report passes on the error of Process.
func (j *taskJob[T]) report() {
	q := j.queue
	if !j.reported {
		j.reported = true
		q.count(failed, j.items)
		if q.handler.Fail == nil {
			q.log("batching: Process failed", j.err)
		}
	}
	for len(j.toFail) > 0 {
		task := j.toFail[0]
		j.toFail = j.toFail[1:]
		q.fail(task, j.err)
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
