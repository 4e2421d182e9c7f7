package batching_test

import (
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/batching/batching"
)

func TestFakeClockMovesOnlyForwardAndWhenTold(t *testing.T) {
	clock := batching.NewFakeClock()
	origin := time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)
	clock.Advance(-time.Hour)
	assert.Equal(t, origin, clock.Now())
	clock.Advance(time.Second)
	assert.Equal(t, origin.Add(time.Second), clock.Now())
}

func TestAdvanceCallsWhatIsDueInOrder(t *testing.T) {
	clock := batching.NewFakeClock()
	var calls []string
	after := func(d time.Duration, name string) func() bool {
		return clock.At(clock.Now().Add(d), func() { calls = append(calls, name) })
	}
	after(3, "late")
	after(2, "second")
	stopFirst := after(1, "first")
	after(2, "third")
	stop := after(1, "stopped")
	assert.True(t, stop())
	assert.False(t, stop())

	clock.Advance(2)
	assert.Equal(t, []string{"first", "second", "third"}, calls)
	assert.False(t, stopFirst())
}

func TestFakeClockNeverCallsInsideAt(t *testing.T) {
	synctest.Test(t, func(*testing.T) {
		clock, called := batching.NewFakeClock(), make(chan struct{})
		clock.At(clock.Now(), func() { called <- struct{}{} })
		<-called
	})
}

func TestPoolWithAClockIgnoresRealTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock, g := batching.NewFakeClock(), newGate(t)
		got := sink{then: g.wait}
		q := newQueue(t, newPool(t, batching.Options{Workers: 1, Clock: clock}), pairs, got.handler(unsplit))
		schedule(t, q, 1)
		synctest.Sleep(2 * pairs.BatchTimeout)
		assert.Empty(t, got.sizes())
		advance(clock, pairs.BatchTimeout)
		advance(clock, time.Second)
		g.open()
		assert.Equal(t, pairs.BatchTimeout, q.Stats().WaitTime)
		assert.Equal(t, time.Second, q.Stats().RunTime)
	})
}

func TestClockMayJumpToTheEndOfTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := batching.NewFakeClock()
		var got sink
		schedule(t, newQueue(t, newPool(t, batching.Options{Workers: 1, Clock: clock}), pairs, got.handler(unsplit)), 1)
		advance(clock, math.MaxInt64)
		assert.Equal(t, [][]int{{1}}, got.sizes())
	})
}
