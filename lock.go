package batching

import "sync"

// A mutex guards sections that take nanoseconds.
//
// Such a section costs far less than moving its data to another core, and a
// sync.Mutex that is fought over moves it on every call. Here the loser stays
// away for a while, which lets the winner make many calls from its own cache. It
// never yields the processor, which on a busy machine would cost a whole time
// slice, and after a few tries it waits like any other.
type mutex struct{ sync.Mutex }

// How long the first pause is, roughly in cycles.
const (
	brief   = 64   // for those who hold others up while they wait
	patient = 8192 // for producers, whose total speed matters more than who is next
)

func (m *mutex) Lock() {
	if !m.TryLock() {
		m.contend(brief)
	}
}

// contend pauses for the given time, and then ever longer, until it has the lock.
func (m *mutex) contend(cycles int) {
	const maxCycles = 32768
	for ; cycles <= maxCycles; cycles *= 2 {
		for range cycles { // the empty loop is the pause
		}
		if m.TryLock() {
			return
		}
	}
	m.Mutex.Lock()
}
