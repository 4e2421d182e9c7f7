package batching_test

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

type splitFunc = func(task, []int) ([]task, error)

func TestSplitRunsOnceAndOnlyWhereNeeded(t *testing.T) {
	inSplittingModes(t, func(t *testing.T, m splitMode) {
		p := newPool(t, batching.Options{Workers: 3})
		busy := []gate{occupy(t, p), occupy(t, p), occupy(t, p)}
		splitting := newGate(t)
		var got sink
		var calls journal[[]int]
		h := got.handler(m)
		h.Split = func(whole task, sizes []int) ([]task, error) {
			calls.add(sizes)
			if m == lazy {
				splitting.wait()
			}
			return cut(whole, sizes)
		}
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4}, h)

		schedule(t, q, 4, 1, 9)
		assert.Len(t, calls.all(), map[splitMode]int{eager: 1, lazy: 0}[m])
		assert.Equal(t, 5, q.NumEnqueued())
		for _, g := range busy {
			g.open()
		}
		splitting.open()
		assert.Equal(t, [][]int{{3, 4, 2}}, calls.all())
		assert.ElementsMatch(t, [][]int{{4}, {1, 3}, {4}, {2}}, got.sizes())
	})
}

func TestSplitMayReuseItsSlices(t *testing.T) {
	inSplittingModes(t, func(t *testing.T, m splitMode) {
		p, g := busyPool(t)
		var got sink
		h := got.handler(m)
		buffer := make([]task, 8)
		h.Split = func(whole task, sizes []int) ([]task, error) {
			defer clear(sizes)
			pieces, err := cut(whole, sizes)
			return buffer[:copy(buffer, pieces)], err
		}
		q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 2}, h)
		require.NoError(t, q.Schedule(task{1, 3}))
		require.NoError(t, q.Schedule(task{2, 2}))
		g.open()
		assert.Equal(t, [][]task{{{1, 2}}, {{1, 1}, {2, 1}}, {{2, 1}}}, got.batches.all())
	})
}

// A badSplit is a Split that fails, and a check of how that is reported.
type badSplit struct {
	name  string
	split splitFunc
	check func(*testing.T, error)
}

func badSplits() []badSplit {
	says := func(text string) func(*testing.T, error) {
		return func(t *testing.T, err error) { require.ErrorContains(t, err, text) }
	}
	cutTo := func(change func([]int) []int) splitFunc {
		return func(whole task, sizes []int) ([]task, error) { return cut(whole, change(sizes)) }
	}
	bad := []badSplit{
		{"error", func(task, []int) ([]task, error) { return nil, errBoom },
			func(t *testing.T, err error) { require.ErrorIs(t, err, errBoom) }},
		{"no pieces", cutTo(func([]int) []int { return nil }), says("0 pieces")},
		{"too few", cutTo(func(s []int) []int { return s[1:] }), says("2 pieces")},
		{"too many", cutTo(func(s []int) []int { return append(s, 1) }), says("4 pieces")},
		{"sizes reordered", cutTo(func(s []int) []int { slices.Reverse(s); return s }), says("size 2 instead of 3")},
	}
	for _, c := range crashes {
		bad = append(bad, badSplit{c.name, func(task, []int) ([]task, error) { c.do(); return nil, nil }, c.requireReported})
	}
	return bad
}

func TestFailedEagerSplitEnqueuesNothing(t *testing.T) {
	for _, bad := range badSplits() {
		bubble(t, bad.name, func(t *testing.T) {
			p, g := busyPool(t)
			var got sink
			h := got.handler(eager)
			h.Split = bad.split
			q := newQueue(t, p, batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 3}, h)
			schedule(t, q, 1)

			call := startErr(func() error { return q.Schedule(task{size: 9}) })
			require.True(t, call.returned())
			if bad.name != "Goexit" { // which ends the caller's own goroutine
				bad.check(t, call.err)
			}
			assert.Equal(t, 1, q.NumEnqueued())
			assert.Equal(t, 11, q.Capacity())
			assert.Equal(t, batching.Refusals{Invalid: 1}, q.Stats().Refused)
			schedule(t, q, 3)
			g.open()
			assert.Equal(t, [][]int{{1, 3}}, got.sizes())
			assert.Empty(t, got.failures.all())
		})
	}
}

func TestFailedLazySplitGoesToFailOnce(t *testing.T) {
	for _, bad := range badSplits() {
		for name, workers := range map[string]int{"one worker": 1, "a worker a piece": 3} {
			bubble(t, bad.name+"/"+name, func(t *testing.T) {
				var got sink
				g := newGate(t)
				h := got.handler(lazy)
				h.Split = func(whole task, sizes []int) ([]task, error) {
					g.wait()
					return bad.split(whole, sizes)
				}
				q := newQueue(t, newPool(t, batching.Options{Workers: workers}),
					batching.QueueOptions{MaxBatchSize: 4, MaxEnqueuedBatches: 3, BatchTimeout: time.Second}, h)
				schedule(t, q, 1, 9, 2)
				synctest.Wait()
				g.open()
				synctest.Sleep(time.Second)

				assert.ElementsMatch(t, [][]int{{1}, {2}}, got.sizes(), "its neighbours run, and no empty batch")
				failures := got.failures.all()
				require.Len(t, failures, 1)
				assert.Equal(t, task{size: 9}, failures[0].task)
				bad.check(t, failures[0].err)
				assert.Equal(t, 12, q.Capacity())
				assert.EqualValues(t, 1, q.Stats().Failed)
				assert.EqualValues(t, 3, q.Stats().Size)
			})
		}
	}
}

func TestPanicInAPiecesSizeFailsTheSplit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		h := handle(func([]*task) { t.Error("a piece ran") })
		h.Split = func(_ *task, sizes []int) ([]*task, error) { return make([]*task, len(sizes)), nil }
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 1}, h)
		var pe *batching.PanicError
		assert.ErrorAs(t, q.Schedule(&task{size: 2}), &pe)
		assert.Equal(t, 10, q.Capacity())
	})
}

func TestEagerSplitKeepsItsPlaceWhileItRuns(t *testing.T) {
	for _, c := range []struct {
		name string
		err  error
		want [][]int
	}{
		{"and works", nil, [][]int{{1, 3}, {2, 1}}},
		{"and fails", errBoom, [][]int{{1}, {1}}},
	} {
		bubble(t, c.name, func(t *testing.T) {
			var got sink
			g := newGate(t)
			h := got.handler(eager)
			h.Split = func(whole task, sizes []int) ([]task, error) {
				g.wait()
				pieces, _ := cut(whole, sizes)
				return pieces, c.err
			}
			q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 4, BatchTimeout: time.Second}, h)
			schedule(t, q, 1)
			splitting := startErr(func() error { return q.Schedule(task{size: 5}) })
			schedule(t, q, 1)
			synctest.Sleep(time.Minute)
			closing := startErr(q.Close)
			assert.False(t, closing.returned())

			g.open()
			splitting.requireErr(t, c.err)
			closing.requireErr(t, nil)
			assert.Equal(t, c.want, got.sizes())
		})
	}
}

func TestFailedSplitGivesItsRoomToTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var got sink
		g := newGate(t)
		h := got.handler(eager)
		h.Split = func(task, []int) ([]task, error) {
			g.wait()
			return nil, errBoom
		}
		q := newQueue(t, soloPool(t), batching.QueueOptions{MaxBatchSize: 2, MaxEnqueuedBatches: 2}, h)
		first, second := startScheduleWait(t.Context(), q, 4), startScheduleWait(t.Context(), q, 3)
		third := startScheduleWait(t.Context(), q, 2)
		g.passOne()
		first.requireErr(t, errBoom)
		assert.False(t, third.returned())
		g.passOne()
		second.requireErr(t, errBoom)
		third.requireErr(t, nil)
		assert.Equal(t, [][]int{{2}}, got.sizes())
	})
}
