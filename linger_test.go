package batching

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching/internal/core"
)

func TestLingeringStopsForAWhileOnceItHasTakenATimeSlice(t *testing.T) {
	clock := NewFakeClock()
	p, err := NewPool(Options{Clock: clock})
	require.NoError(t, err)
	s := new(station)
	s.growing.Store(true)
	require.False(t, p.lingersLocked(s), "no caller is on its way back")
	s.answered.Store(1)

	takeAfter := func(d time.Duration) (lingersAgain bool) {
		clock.Advance(d)
		p.lingerer.note(core.Time(clock.Now().Sub(NewFakeClock().Now())))
		return p.lingersLocked(s)
	}
	require.True(t, p.lingersLocked(s))
	require.True(t, takeAfter(time.Millisecond))
	require.False(t, takeAfter(10*time.Millisecond))
	require.False(t, takeAfter(199*time.Millisecond))
	require.True(t, takeAfter(time.Millisecond))
	require.False(t, takeAfter(time.Hour))
	require.True(t, takeAfter(time.Second))
}
