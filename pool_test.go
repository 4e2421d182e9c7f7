package batching_test

import (
	"context"
	"os"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/batching/batching"
)

func TestWorkersGoRoundTheQueues(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, g := busyPool(t)
		var turns journal[int]
		for id, batches := range []int{3, 1, 2} {
			q := newQueue(t, p, pairs, handle(func([]task) { turns.add(id) }))
			schedule(t, q, slices.Repeat([]int{2}, batches)...)
		}
		b := newBatcher(t, p, pairs, func(_ context.Context, in []int) ([]int, error) {
			turns.add(3)
			return in, nil
		})
		startDoMany(t.Context(), b, 1, 2, 3, 4)
		g.open()
		assert.Equal(t, []int{0, 1, 2, 3, 0, 2, 3, 0}, turns.all())
	})
}

func TestBatchesRunAtOnceUpToWorkersAndMaxInFlight(t *testing.T) {
	for limit, want := range map[int]int{0: 4, 1: 1, 3: 3, 9: 4} {
		synctest.Test(t, func(t *testing.T) {
			g := newGate(t)
			got := sink{then: g.wait}
			q := newQueue(t, newPool(t, batching.Options{Workers: 4}), batching.QueueOptions{MaxBatchSize: 1, MaxInFlight: limit}, got.handler(eager))
			synctest.Wait()
			schedule(t, q, 8)
			assert.Len(t, got.sizes(), want, "MaxInFlight %d", limit)
			g.passOne()
			assert.Len(t, got.sizes(), want+1, "MaxInFlight %d", limit)
		})
	}
}

func TestIdleWorkersDoNotBreakUpABatchThatMustWait(t *testing.T) {
	inEachMode(t, func(t *testing.T, m splitMode) {
		g := newGate(t)
		got := sink{then: g.wait}
		q := newQueue(t, newPool(t, batching.Options{Workers: 64}), batching.QueueOptions{MaxInFlight: 1}, got.handler(m))
		for range 1 + 32 {
			schedule(t, q, 1)
			synctest.Wait()
		}
		g.open()
		assert.Equal(t, [][]int{{1}, slices.Repeat([]int{1}, 32)}, got.sizes())
	})
}

func TestEachQueueKeepsItsOwnTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := soloPool(t)
		var got sink
		var want [][]int
		for _, seconds := range []int{5, 3, 4, 1, 2} {
			schedule(t, newQueue(t, p, batching.QueueOptions{BatchTimeout: time.Duration(seconds) * time.Second}, got.handler(unsplit)), seconds)
		}
		for seconds := 1; seconds <= 5; seconds++ {
			synctest.Sleep(time.Second)
			want = append(want, []int{seconds})
			assert.Equal(t, want, got.sizes())
		}
	})
}

// A countingClock is real time that counts its uses.
type countingClock struct{ uses atomic.Int64 }

func (c *countingClock) Now() time.Time {
	c.uses.Add(1)
	return time.Now()
}

func (c *countingClock) At(t time.Time, f func()) func() bool {
	c.uses.Add(1)
	return time.AfterFunc(time.Until(t), f).Stop
}

func TestIdleQueuesCostNoTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock countingClock
		p := newPool(t, batching.Options{Workers: 2, Clock: &clock})
		var got sink
		for range 20 {
			schedule(t, newQueue(t, p, batching.QueueOptions{BatchTimeout: time.Millisecond}, got.handler(unsplit)), 1)
		}
		synctest.Sleep(time.Millisecond)
		require.Len(t, got.sizes(), 20)
		before := clock.uses.Load()
		synctest.Sleep(time.Minute)
		assert.Equal(t, before, clock.uses.Load())
	})
}

// timerDescriptors counts the process's timerfds, where the system lists them.
func timerDescriptors() (n int) {
	const dir = "/proc/self/fd/"
	entries, _ := os.ReadDir(dir)
	for _, e := range entries {
		if target, _ := os.Readlink(dir + e.Name()); strings.Contains(target, "timerfd") {
			n++
		}
	}
	return n
}

func TestPoolWithoutQueuesHoldsNothingAndCanBeUsedAgain(t *testing.T) {
	others, descriptors := goleak.IgnoreCurrent(), timerDescriptors()
	p := newPool(t, batching.Options{Workers: 3})
	goleak.VerifyNone(t, others)
	for n := range 3 {
		b := newBatcher(t, p, batching.QueueOptions{BatchTimeout: time.Millisecond}, negate)
		out, err := b.Do(t.Context(), n)
		require.NoError(t, err)
		assert.Equal(t, -n, out)
		q := newQueue(t, p, pairs, new(sink).handler(unsplit))
		schedule(t, q, 1)

		require.NoError(t, b.Close())
		require.NoError(t, q.Close())
		goleak.VerifyNone(t, others)
		assert.LessOrEqual(t, timerDescriptors(), descriptors)
	}
}

// labelled reports whether any goroutine has the profile label.
func labelled(t *testing.T, key, value string) bool {
	t.Helper()
	var profile strings.Builder
	require.NoError(t, pprof.Lookup("goroutine").WriteTo(&profile, 1))
	return strings.Contains(profile.String(), `"`+key+`":"`+value+`"`)
}

func TestWorkersAreLabelledInProfiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		got := sink{then: runtime.Goexit}
		q := newQueue(t, newPool(t, batching.Options{Name: "gpus", Workers: 1}), pairs, got.handler(unsplit))
		synctest.Wait()
		assert.True(t, labelled(t, "batching.pool", "gpus"))
		schedule(t, q, 2)
		synctest.Wait()
		assert.True(t, labelled(t, "batching.pool", "gpus"), "a worker's successor")
	})
}

func TestWorkerLabelSurvivesPprofDo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(t, newPool(t, batching.Options{Name: "tpus", Workers: 1}), batching.QueueOptions{},
			func(ctx context.Context, in []int) ([]int, error) {
				pprof.Do(ctx, pprof.Labels("stage", "model"), func(context.Context) {})
				return in, nil
			})
		startDo(t.Context(), b, 1).requireValue(t, 1)
		assert.True(t, labelled(t, "batching.pool", "tpus"))
	})
}
