package batching

import (
	"time"

	"github.com/batching/batching/internal/core"
)

// Go runs a goroutine that has just been woken before all others. With a timeout of
// 0, one caller and one worker can thus pass batches of one back and forth while
// the other callers, already answered, wait for a processor. So a free worker
// lingers: it leaves a batch that can still grow until those callers have resumed,
// unless other queues have work too. A lone caller never waits for this, and nobody
// yields, which on a busy machine would cost a time slice.
//
// If the answered callers are stuck behind other work, lingering costs such a slice
// too. A pool that sees this happen does without it for a while.
const (
	lingerTooLong  = 5 * time.Millisecond
	lingerPause    = 20 // times as long as it has lingered
	maxLingerPause = time.Second
)

// A lingerer is a pool's experience of lingering. It is guarded by pool.mu.
type lingerer struct {
	active   bool
	since    core.Time
	paused   bool
	resumeAt core.Time
}

// lingersLocked reports whether a free worker should leave the first batch of s,
// the only queue that is ready.
func (p *Pool) lingersLocked(s *station) bool {
	l := &p.lingerer
	if l.paused || !s.growing.Load() || s.answered.Load() == 0 {
		return false
	}
	if !l.active {
		l.active, l.since = true, p.alarm.now()
	}
	return true
}

// note is called whenever a worker takes a batch.
func (l *lingerer) note(now core.Time) {
	l.paused = l.paused && now < l.resumeAt
	if took := now.Sub(l.since); l.active && took > lingerTooLong {
		l.paused, l.resumeAt = true, now.Add(min(took, maxLingerPause/lingerPause)*lingerPause)
	}
	l.active = false
}

// resumed records that n answered callers are running again.
func (s *station) resumed(n int) {
	if s.answered.Add(-int64(n)) == 0 && s.growing.Load() {
		s.pool.mu.Lock()
		s.pool.unlock()
	}
}
