package modeltest

import (
	"time"

	"github.com/batching/batching"
)

// A step is one thing that a user does.
type step interface {
	onModel(*model)
	onSystem(*system)
}

// addQueue adds a queue or batcher. Those that are accepted are numbered from 0.
type addQueue queueSpec

func (st addQueue) onModel(m *model)   { m.addQueue(queueSpec(st)) }
func (st addQueue) onSystem(s *system) { s.addQueue(queueSpec(st)) }

// submit begins a call that brings work, with a context of its own.
type submit struct {
	Call     int
	Queue    int
	Method   method
	Sizes    []int
	Keys     []int // if the queue has keys
	Priority batching.Priority
	Expired  bool // the context has ended already
	Nested   bool // the context derives from that of a running batch
}

func (st submit) onModel(m *model)   { m.submit(st) }
func (st submit) onSystem(s *system) { s.submit(st) }

func (st submit) items() []item {
	items := make([]item, len(st.Sizes))
	for i, size := range st.Sizes {
		items[i] = item{call: st.Call, index: i, size: size}
		if st.Keys != nil {
			items[i].key = st.Keys[i]
		}
	}
	return items
}

// shutdown begins a call of Close or Shutdown.
type shutdown struct {
	Call    int
	Queue   int  // or wholePool
	Limited bool // Shutdown, with a context of its own
}

const wholePool = -1

func (st shutdown) onModel(m *model)   { m.shutdown(st) }
func (st shutdown) onSystem(s *system) { s.shutdown(st) }

// cancel ends the context of a call, which may have returned.
type cancel struct{ Call int }

func (st cancel) onModel(m *model)   { m.cancel(st.Call) }
func (st cancel) onSystem(s *system) { s.cancels[st.Call]() }

// setService calls EnableDevice or DisableDevice.
type setService struct {
	Device string
	In     bool
}

func (st setService) onModel(m *model)   { m.setService(st) }
func (st setService) onSystem(s *system) { s.setService(st) }

// reconfigure calls Reconfigure.
type reconfigure struct {
	Queue   int
	Options batching.QueueOptions
}

func (st reconfigure) onModel(m *model) { m.reconfigure(st) }
func (st reconfigure) onSystem(s *system) {
	s.note(reconfigured{classify(s.queues[st.Queue].Reconfigure(st.Options))})
}

// flush calls Flush.
type flush struct{ Queue int }

func (st flush) onModel(m *model)   { m.queues[st.Queue].flush() }
func (st flush) onSystem(s *system) { s.queues[st.Queue].Flush() }

// advance moves the clock.
type advance struct{ By time.Duration }

func (st advance) onModel(m *model)   { m.now += st.By }
func (st advance) onSystem(s *system) { s.clock.Advance(st.By) }

// endBatch lets the Process or BatchFunc with the given first item go on.
type endBatch struct {
	First item
	How   ending
}

func (st endBatch) onModel(m *model)   { m.endBatch(st.First, st.How) }
func (st endBatch) onSystem(s *system) { s.open(st.First, st.How) }

// endSplit lets the Split of a task go on.
type endSplit struct {
	Task item
	How  ending
}

func (st endSplit) onModel(m *model)   { m.endSplit(st.Task, st.How) }
func (st endSplit) onSystem(s *system) { s.open(st.Task, st.How) }
