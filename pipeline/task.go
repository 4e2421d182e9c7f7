package pipeline

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/batching/batching/internal/async"
	"github.com/batching/batching/internal/foreign"
)

// A task is one step's work on one chunk.
type task struct {
	chunk   *chunk
	step    *step
	column  anyColumn
	arrived atomic.Int32  // inputs that are finished, if it waits for several
	events  atomic.Uint32 // see note
	behind  *task         // in the crew's line
	progress
}

// A task's progress is owned by the goroutine that runs it, and then only read.
type progress struct {
	row      int     // the one at work
	errs     []error // by row, its own and its inputs'; nil if no row has failed
	skipped  int     // rows that had failed in its inputs
	failed   int     // rows that it failed itself
	begun    bool
	isWorker bool // it holds a place in chunk.workers
	begunAt  time.Duration
	call     async.Call // from submit
}

func (t *task) init(c *chunk, s *step) {
	t.chunk, t.step, t.column = c, s, s.constant
	if t.column == nil {
		t.column = s.def.values.newColumn()
	}
}

func (t *task) reset() {
	t.column.reset()
	t.progress = progress{}
	if t.step.waits > 1 {
		t.arrived.Store(0)
	}
	if t.step.def.submit != nil {
		t.events.Store(0)
	}
}

// input returns the column of the task's nth input.
func input[T any](t *task, n int) *column[T] {
	return columnOf[T](t.chunk.tasks[t.step.reads[n]].column)
}

// output returns the slice in which the task is to put a value for each row.
func output[T any](t *task) []T { return columnOf[T](t.column).alloc(t.chunk.rows) }

// work runs the task, and then those that it is handed.
//
// Rows need no deferred call of their own: when user code panics or ends the
// goroutine, the rows at fault are failed and a new goroutine goes on from there.
func (t *task) work() {
	defer func() {
		if t == nil {
			return
		}
		if err := foreign.PanicError(recover()); t.step.def.kind.rowwise() {
			t.fail(t.row, err)
		} else {
			t.failAll(err)
		}
		t.chunk.crew.assign(t)
	}()
	for clock := now(); t != nil; t = t.chunk.finish(t, clock) {
		if t.begun || t.begin(clock) {
			clock = t.compute()
		}
		if t.isWorker {
			<-t.chunk.workers
		}
	}
}

// compute fills the column of a task that has begun, and returns the time.
func (t *task) compute() time.Duration {
	t.step.def.compute(t)
	clock := now()
	if rows := t.chunk.rows - t.skipped; rows > 0 {
		t.step.meter.add(int64(rows), int64(t.failed), clock-t.begunAt)
	}
	return clock
}

// begin waits for a worker if it needs one, and reports whether the task is still
// wanted. A worker is held only while a function runs, so it always comes free.
func (t *task) begin(clock time.Duration) bool {
	c := t.chunk
	if c.workers != nil && t.step.def.kind.rowwise() {
		c.workers <- struct{}{}
		t.isWorker, clock = true, now()
	}
	if c.ctx.Err() != nil {
		return false
	}
	for _, from := range t.step.reads {
		if errs := c.tasks[from].errs; errs != nil {
			t.inherit(errs)
		}
	}
	t.begun, t.begunAt = true, clock
	return true
}

// inherit skips the rows that have failed in an input.
func (t *task) inherit(errs []error) {
	for row, err := range errs {
		if err != nil && t.mark(row, err) {
			t.skipped++
		}
	}
}

// mark gives a row its error, unless it has one, and reports whether it did.
func (t *task) mark(row int, err error) bool {
	if t.errs == nil {
		t.errs = make([]error, t.chunk.rows)
	}
	if t.errs[row] != nil {
		return false
	}
	t.errs[row] = err
	return true
}

// enter moves to a row, and reports whether it is to be computed.
func (t *task) enter(row int) bool {
	t.row = row
	return (t.errs == nil || t.errs[row] == nil) && !t.chunk.halted.Load()
}

func (t *task) fail(row int, err error) {
	c := t.chunk
	if c.abort != nil && c.ctx.Err() == nil {
		c.abort(t.step.blame(fmt.Errorf("row %d: %w", c.first+int64(row), err)))
	}
	t.mark(row, t.step.blame(err))
	t.failed++
}

// failAll fails the rows that have not failed yet.
func (t *task) failAll(err error) {
	c := t.chunk
	if c.abort != nil {
		c.abort(t.step.blame(fmt.Errorf("rows %d to %d: %w", c.first, c.first+int64(c.rows)-1, err)))
	}
	err = t.step.blame(err)
	for row := range c.rows {
		if t.mark(row, err) {
			t.failed++
		}
	}
}

// results returns the graph's output for a finished chunk, only to be read. A
// failed row has the zero value. errs is nil if no row has failed.
func results[Out any](c *chunk) (vals []Out, errs []error) {
	t := &c.tasks[c.plan.out]
	vals = columnOf[Out](t.column).view(c.rows)
	for row, err := range t.errs {
		if err != nil {
			clear(vals[row : row+1])
		}
	}
	return vals, t.errs
}
