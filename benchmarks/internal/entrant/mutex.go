package entrant

import (
	"context"
	"sync"
	"time"
)

// Mutex is the least that batches in plain Go: one mutex, a slice for each
// batch, one timer and Config.Workers goroutines. One channel close wakes a
// batch's callers. It has no bounds, sizes, errors or recovery, and a caller
// whose context ends leaves its item behind.
var Mutex = Entrant{
	Name: "mutex",
	NewSink: func(c Config, process func([]*Task)) (Sink, error) {
		m := startMutex(c, false, func(b *mutexBatch[*Task]) { process(b.items) })
		add := func(t *Task) error {
			m.add(t)
			return nil
		}
		return Sink{Add: add, Flush: m.close, Close: nothing}, nil
	},
	NewService: func(c Config, f BatchFunc) (Service, error) {
		m := startMutexService(c, f)
		do := func(ctx context.Context, in uint64) (uint64, error) {
			b, i := m.add(in)
			select {
			case <-b.done:
				return b.items[i], nil
			case <-ctx.Done():
				return 0, ctx.Err()
			}
		}
		return Service{Do: do, Close: m.close}, nil
	},
}

// MutexNoCancel is [Mutex] with callers that ignore their contexts. The gap
// between the two is the price of cancellation.
var MutexNoCancel = Entrant{
	Name: "mutex-no-cancel",
	NewService: func(c Config, f BatchFunc) (Service, error) {
		m := startMutexService(c, f)
		do := func(_ context.Context, in uint64) (uint64, error) {
			b, i := m.add(in)
			<-b.done
			return b.items[i], nil
		}
		return Service{Do: do, Close: m.close}, nil
	},
}

type mutexBatch[T any] struct {
	items []T            // the inputs, then the results
	done  chan struct{}  // nil unless callers wait
	next  *mutexBatch[T] // in the line of due batches
	due   bool
}

type mutexBatcher[T any] struct {
	config  Config
	awaited bool // whether callers wait for batches
	timer   *time.Timer
	workers sync.WaitGroup

	mu         sync.Mutex
	wake       sync.Cond
	open       *mutexBatch[T] // fills until it is full or a worker takes it
	head, tail *mutexBatch[T] // the due batches
	closed     bool
}

func startMutexService(c Config, f BatchFunc) *mutexBatcher[uint64] {
	return startMutex(c, true, func(b *mutexBatch[uint64]) {
		b.items = f(b.items)
		close(b.done)
	})
}

func startMutex[T any](c Config, awaited bool, run func(*mutexBatch[T])) *mutexBatcher[T] {
	m := &mutexBatcher[T]{config: c, awaited: awaited}
	m.wake.L = &m.mu
	m.timer = time.AfterFunc(time.Hour, m.flush)
	for range c.Workers {
		m.workers.Go(func() {
			for b := m.take(); b != nil; b = m.take() {
				run(b)
			}
		})
	}
	return m
}

// add returns the item's batch and its index there.
func (m *mutexBatcher[T]) add(item T) (*mutexBatch[T], int) {
	m.mu.Lock()
	if m.open == nil {
		m.openLocked()
	}
	b, i := m.open, len(m.open.items)
	b.items = append(b.items, item)
	if len(b.items) == m.config.BatchSize {
		m.flushLocked()
		m.open = nil
	}
	m.mu.Unlock()
	return b, i
}

func (m *mutexBatcher[T]) openLocked() {
	m.open = &mutexBatch[T]{items: make([]T, 0, m.config.BatchSize)}
	if m.awaited {
		m.open.done = make(chan struct{})
	}
	if m.config.Timeout == 0 {
		m.flushLocked()
	} else {
		m.timer.Reset(m.config.Timeout)
	}
}

// flush makes the open batch due.
func (m *mutexBatcher[T]) flush() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.flushLocked()
}

func (m *mutexBatcher[T]) flushLocked() {
	b := m.open
	if b == nil || b.due {
		return
	}
	b.due = true
	if m.head == nil {
		m.head = b
	} else {
		m.tail.next = b
	}
	m.tail = b
	m.wake.Signal()
}

// take waits for a due batch. It returns nil once m is closed and drained.
func (m *mutexBatcher[T]) take() *mutexBatch[T] {
	m.mu.Lock()
	defer m.mu.Unlock()
	for m.head == nil {
		if m.closed {
			return nil
		}
		m.wake.Wait()
	}
	b := m.head
	m.head = b.next
	if m.open == b {
		m.open = nil
	}
	return b
}

func (m *mutexBatcher[T]) close() error {
	m.timer.Stop()
	m.mu.Lock()
	m.flushLocked()
	m.closed = true
	m.mu.Unlock()
	m.wake.Broadcast()
	m.workers.Wait()
	return nil
}
