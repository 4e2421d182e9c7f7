package pipeline

import (
	"sync"
	"sync/atomic"
	"time"
)

// A chunk is consecutive rows on their way through a plan.
//
// No goroutine directs it. Whichever finishes a task submits those that became ready
// to their batchers, goes on with one of the rest, and gives the others to the crew,
// so none ever waits for another task. Each task leads to a sink, so once the sinks
// are done the chunk is at rest.
//
// Once ctx has ended, tasks are cut short, the columns mean nothing, and the chunk
// is not used again.
type chunk struct {
	*run
	first int64 // index of the first row
	rows  int
	tasks []task       // like plan.steps
	sinks atomic.Int32 // that are not done
	done  sync.WaitGroup

	older *chunk // in run.newest
	spare *chunk // in run.spares
}

func newChunk(p *plan) *chunk {
	c := &chunk{tasks: make([]task, len(p.steps))}
	for at := range c.tasks {
		c.tasks[at].init(c, &p.steps[at])
	}
	return c
}

// column returns the values of a vertex.
func (c *chunk) column(v int) anyColumn { return c.tasks[c.plan.position[v]].column }

// start sets the chunk going. It neither blocks nor runs users' functions.
func (c *chunk) start() {
	roots, clock := c.plan.roots, now()
	if len(roots) == 0 {
		c.end()
	}
	for _, at := range roots {
		if t := &c.tasks[at]; !t.submit(clock) {
			c.crew.assign(t)
		}
	}
}

// finish starts the tasks that waited only for t, except that it may return one
// for the caller to run.
func (c *chunk) finish(t *task, clock time.Duration) (next *task) {
	wakes := t.step.wakes
	if len(wakes) == 0 && c.sinks.Add(-1) == 0 {
		c.end()
	}
	for _, at := range wakes {
		waiter := &c.tasks[at]
		if waits := waiter.step.waits; waits > 1 && waiter.arrived.Add(1) < waits || waiter.submit(clock) {
			continue
		}
		if next != nil {
			c.crew.assign(next)
		}
		next = waiter
	}
	return next
}

func (c *chunk) end() {
	if c.helped {
		c.crew.dismiss()
	}
	c.done.Done()
}

func (c *chunk) wait() { c.done.Wait() }

// deliver waits for the chunk, and passes it to use unless it was cut short.
func (c *chunk) deliver(use func(*chunk)) {
	if c.wait(); c.ctx.Err() == nil {
		use(c)
		c.recycle(c)
	}
}
