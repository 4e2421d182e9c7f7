package pipeline

import (
	"sync"
)

// A chunk is consecutive rows on their way through a plan.
//
// No goroutine directs it. Whichever finishes a task goes on with one of the tasks
// that became ready, and gives each of the others to the crew, so a chain
// needs one goroutine and none ever waits for another task. Each task leads to a
// sink, so once the sinks are done no goroutine touches the chunk.
//
// Once ctx has ended, tasks are cut short and the columns mean nothing.
type chunk struct {
	run
	first int64 // index of the first row
	rows  int
	tasks []task // like plan.steps
	sinks sync.WaitGroup
}

// newChunk returns a chunk whose given columns are yet to be filled.
func (r run) newChunk(first int64, rows int) *chunk {
	c, ok := r.plan.idle.Get().(*chunk)
	if !ok {
		c = &chunk{tasks: make([]task, len(r.plan.steps))}
		for at := range c.tasks {
			c.tasks[at].init(c, &r.plan.steps[at])
		}
	}
	c.run, c.first, c.rows = r, first, rows
	c.sinks.Add(r.plan.sinks)
	return c
}

// column returns the values of a vertex.
func (c *chunk) column(v int) anyColumn { return c.tasks[c.plan.position[v]].column }

// start sets the chunk going. With help, the caller takes part for as long as its
// own line of tasks lasts.
func (c *chunk) start(help bool) {
	roots := c.plan.roots
	for i, at := range roots {
		if t := &c.tasks[at]; help && i == len(roots)-1 {
			t.work()
		} else {
			c.crew.assign(t)
		}
	}
}

// wait must be called once after start.
func (c *chunk) wait() { c.sinks.Wait() }

// finish makes the tasks that waited only for t ready, and returns one of them for
// the caller to run, or nil.
func (c *chunk) finish(t *task) (next *task) {
	wakes := t.step.wakes
	if len(wakes) == 0 {
		c.sinks.Done()
	}
	for _, at := range wakes {
		waiter := &c.tasks[at]
		if waits := waiter.step.waits; waits > 1 && waiter.arrived.Add(1) < waits {
			continue
		}
		if next != nil {
			c.crew.assign(next)
		}
		next = waiter
	}
	return next
}

// recycle gives up a chunk that has run to its end.
func (c *chunk) recycle() {
	for at := range c.tasks {
		c.tasks[at].reset()
	}
	p := c.plan
	c.run = run{}
	p.idle.Put(c)
}

// deliver waits for the chunk, and passes it to use unless it was cut short.
func (c *chunk) deliver(use func(*chunk)) {
	if c.wait(); c.ctx.Err() == nil {
		use(c)
		c.recycle()
	}
}
