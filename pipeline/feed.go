package pipeline

import (
	"cmp"
	"errors"
	"iter"
	"math"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// linger is how long the first row of a chunk waits for the rest.
	linger = time.Millisecond
	// sourceGrace is how long a source that was told to stop is waited for.
	sourceGrace = 100 * time.Millisecond
)

// A feed cuts a source into chunks, starts them, and hands them to a reader in
// order.
//
// The source has its own goroutine, which may block between any two rows, so
// others must be able to start the rows that it has left in buf. A channel or lock
// for each row would cost more than the rest of a simple graph. Instead the source
// writes a row, publishes it in filled, and takes the lock only if buf is full or
// watched is false. Whoever takes rows clears watched before reading filled, so
// each row is either taken or makes the source set the timer again.
type feed[In any] struct {
	*run
	started chan *chunk   // has room for the window; closed after the last
	exited  chan struct{} // closed when the source has returned
	err     error         // of the source; set before started is closed

	// Only the source writes buf and filled. Except to add a row, it holds mu.
	buf     []In
	filled  atomic.Int64
	watched atomic.Bool // a new row will start without the source's help

	mu      sync.Mutex
	room    sync.Cond // flying has fallen, or stopped is set
	timer   *time.Timer
	taken   int   // rows of buf that have started
	count   int64 // rows of the source that have started
	flying  int
	fresh   *chunk // see unlock
	due     bool   // the rows in buf have lingered, and wait only for room
	stopped bool
}

// startFeed begins to read source. The caller must call stop.
func startFeed[In any](r *run, source iter.Seq[In]) *feed[In] {
	r.begin(math.MaxInt64)
	f := &feed[In]{
		run:     r,
		started: make(chan *chunk, r.window),
		exited:  make(chan struct{}),
		buf:     make([]In, 1),
	}
	f.room.L = &f.mu
	go guard(func() error { return f.read(source) }, f.finish)
	return f
}

func (f *feed[In]) read(source iter.Seq[In]) error {
	if source == nil {
		return errors.New("the source is nil")
	}
	if f.ctx.Err() != nil {
		return nil
	}
	source(func(row In) bool {
		n := f.filled.Load()
		f.buf[n] = row
		f.filled.Store(n + 1)
		return int(n+1) < len(f.buf) && f.watched.Load() || f.attend()
	})
	return nil
}

// attend starts a chunk that is full, makes room in buf for another row, and
// reports whether that is wanted.
func (f *feed[In]) attend() bool {
	f.mu.Lock()
	defer f.unlock()
	f.flushLocked(f.opts.ChunkSize)
	if f.stopped || f.ctx.Err() != nil {
		return false
	}
	waiting := f.waitingLocked()
	if waiting == len(f.buf) {
		grown := make([]In, waiting+min(3*waiting, f.opts.ChunkSize-waiting))
		copy(grown, f.buf)
		f.buf = grown
	} else if f.taken > 0 {
		copy(f.buf, f.buf[f.taken:][:waiting])
		f.taken = 0
		f.filled.Store(int64(waiting))
	}
	if waiting > 0 && !f.watched.Swap(true) {
		if f.timer == nil {
			f.timer = time.AfterFunc(linger, f.lingered)
		} else {
			f.timer.Reset(linger)
		}
	}
	return true
}

// finish starts the last rows, once the source has returned.
func (f *feed[In]) finish(err error) {
	if err != nil {
		f.err = f.plan.steps[inputVertex].blame(err)
	}
	f.mu.Lock()
	f.flushLocked(1)
	close(f.started)
	f.unlock()
	close(f.exited)
}

func (f *feed[In]) waitingLocked() int { return int(f.filled.Load()) - f.taken }

// flushLocked starts the waiting rows if there are enough, waiting for room.
func (f *feed[In]) flushLocked(enough int) {
	for !f.stopped && f.waitingLocked() >= enough {
		if f.flying < f.window {
			f.startLocked()
		} else {
			f.room.Wait()
		}
	}
}

func (f *feed[In]) lingered() {
	f.mu.Lock()
	defer f.unlock()
	f.due = f.waitingLocked() > 0
	f.startIfDueLocked()
}

func (f *feed[In]) startIfDueLocked() {
	if f.due && !f.stopped && f.flying < f.window {
		f.startLocked()
	}
}

// startLocked makes a chunk of the waiting rows, of which there are some.
func (f *feed[In]) startLocked() {
	f.due = false
	f.watched.Store(false)
	c := f.nextChunk(f.count, f.waitingLocked())
	copy(inputColumn[In](c).alloc(c.rows), f.buf[f.taken:])
	f.taken += c.rows
	f.count += int64(c.rows)
	f.flying++
	f.started <- c
	f.fresh = c
}

// unlock releases f.mu, and then starts the chunk that was made under it, if any.
func (f *feed[In]) unlock() {
	c := f.fresh
	f.fresh = nil
	f.mu.Unlock()
	if c != nil {
		c.start()
	}
}

// drain passes each finished chunk to use, in order. It returns when ctx or the
// source has ended, with the error of either.
func (f *feed[In]) drain(use func(*chunk)) error {
	for f.ctx.Err() == nil {
		select {
		case c, ok := <-f.started:
			if !ok {
				return cmp.Or(f.ctx.Err(), f.err)
			}
			c.deliver(use)
			f.release()
		case <-f.ctx.Done():
		}
	}
	return f.ctx.Err()
}

// release frees the room of a chunk that has been read.
func (f *feed[In]) release() {
	f.mu.Lock()
	defer f.unlock()
	f.flying--
	f.startIfDueLocked()
	f.room.Signal()
}

// stop waits for the chunks that were never read, and for the source. If there are
// such chunks, it first calls cancel, which must end ctx.
func (f *feed[In]) stop(cancel func()) {
	f.mu.Lock()
	f.stopped = true
	f.watched.Store(false)
	if f.timer != nil {
		f.timer.Stop()
	}
	f.room.Signal()
	f.mu.Unlock()

	for len(f.started) > 0 {
		cancel()
		(<-f.started).wait()
	}
	f.end()
	select {
	case <-f.exited:
	case <-time.After(sourceGrace):
	}
}
