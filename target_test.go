package batching_test

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/sim"
)

const (
	msec   = time.Millisecond
	target = 50 * msec
)

var targeted = batching.QueueOptions{LatencyTarget: target}

// usualCost fits 40 items in the target, and lets a worker serve about 650 a second.
var usualCost = sim.Line(msec, 9*msec+msec/2)

// A sleeper is a model that takes what its cost says.
type sleeper struct {
	cost    atomic.Pointer[sim.Cost]
	batches journal[batching.BatchInfo]
	inputs  journal[[]int]
}

func newSleeper(cost sim.Cost) *sleeper {
	s := new(sleeper)
	s.become(cost)
	return s
}

func (s *sleeper) become(cost sim.Cost) { s.cost.Store(&cost) }

func (s *sleeper) sleep(ctx context.Context) {
	info, _ := batching.BatchInfoFromContext(ctx)
	s.batches.add(info)
	time.Sleep((*s.cost.Load())(info))
}

func (s *sleeper) run(ctx context.Context, in []int) ([]int, error) {
	s.inputs.add(in)
	s.sleep(ctx)
	return negated(in), nil
}

func scaled(cost sim.Cost, by float64) sim.Cost {
	return func(b batching.BatchInfo) time.Duration { return time.Duration(by * float64(cost(b))) }
}

// A score is how a stream of calls went.
type score struct{ calls, onTime, late, refused int }

func (s score) inTime() float64 { return float64(s.onTime) / float64(s.calls) }

// offer makes Poisson calls, numbered from 0, and scores them by the target.
func offer(t *testing.T, rate float64, length time.Duration, call func(i int) error) score {
	t.Helper()
	var (
		s       score
		mu      sync.Mutex
		callers sync.WaitGroup
		begun   = time.Now()
	)
	for i, a := range sim.Poisson(rate, length, uint64(rate)) {
		time.Sleep(a.At - time.Since(begun))
		callers.Go(func() {
			err := call(i)
			mu.Lock()
			defer mu.Unlock()
			switch s.calls++; {
			case err != nil:
				assert.ErrorIs(t, err, batching.ErrTooLate)
				s.refused++
			case time.Since(begun)-a.At > target:
				s.late++
			default:
				s.onTime++
			}
		})
	}
	callers.Wait()
	time.Sleep(time.Nanosecond) // the workers finish counting
	return s
}

func doOn(b *intBatcher) func(int) error {
	return func(i int) error {
		_, err := b.Do(context.Background(), i)
		return err
	}
}

// trained returns a batcher that has learned usualCost and come to rest, alone on a
// pool of one worker.
func trained(t *testing.T, opts batching.QueueOptions, options ...batching.BatcherOption[int]) (*batching.Pool, *intBatcher, *sleeper) {
	t.Helper()
	p, m := soloPool(t), newSleeper(usualCost)
	b := newBatcher(t, p, opts, m.run, options...)
	offer(t, 600, time.Second, func(int) error { return doOn(b)(1) })
	synctest.Sleep(time.Minute)
	m.batches, m.inputs = journal[batching.BatchInfo]{}, journal[[]int]{}
	return p, b, m
}

func within(t *testing.T, d time.Duration) context.Context {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

func TestTargetLearnsCostsAndTheirNoise(t *testing.T) {
	bubble(t, "steady", func(t *testing.T) {
		p, b, _ := trained(t, targeted)
		costs := b.Stats().Costs
		require.Greater(t, len(costs), 4)
		assert.True(t, slices.IsSortedFunc(costs, func(a, b batching.BatchCost) int { return a.Size - b.Size }))
		for _, c := range costs {
			assert.InEpsilon(t, usualCost(batching.BatchInfo{Size: c.Size}), c.Time, 0.05, "size %d", c.Size)
			assert.Less(t, c.Margin, 0.03)
		}
		assert.Nil(t, p.Stats().Costs)
	})
	bubble(t, "noisy", func(t *testing.T) {
		n := 0
		b := newBatcher(t, soloPool(t), targeted, newSleeper(func(b batching.BatchInfo) time.Duration {
			n++
			return scaled(usualCost, 0.8+0.1*float64(n*3%5))(b)
		}).run)
		s := offer(t, 1000, 3*time.Second, doOn(b))
		assert.InDelta(t, 0.25, b.Stats().Costs[0].Margin, 0.1)
		assert.Less(t, s.late, s.onTime/30)
	})
}

func TestTargetLearnsEachDeviceApart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cost := func(b batching.BatchInfo) time.Duration {
			return scaled(usualCost, map[string]float64{"fast": 1, "slow": 2}[b.Device])(b)
		}
		p := newPool(t, batching.Options{Devices: []batching.Device{{Name: "fast"}, {Name: "slow"}}})
		b := newBatcher(t, p, targeted, newSleeper(cost).run)
		s := offer(t, 1200, 2*time.Second, doOn(b))
		assert.Less(t, s.late, s.onTime/50)
		assert.Greater(t, s.onTime, 1400, "more than the fast one could alone")
		devices := map[string]bool{}
		for _, c := range b.Stats().Costs {
			devices[c.Device] = true
			assert.InEpsilon(t, cost(batching.BatchInfo{Device: c.Device, Size: c.Size}), c.Time, 0.1)
		}
		assert.Len(t, devices, 2)
	})
}

func TestTargetCopesWithAColdStart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		b := newBatcher(t, newPool(t, batching.Options{Workers: 4}), targeted, newSleeper(usualCost).run)
		assert.Greater(t, offer(t, 1500, 500*msec, doOn(b)).inTime(), 0.95)
	})
}

func TestSlowFirstBatchRefusesNobodyLater(t *testing.T) {
	for name, cost := range map[string]sim.Cost{"over the target": usualCost, "within it": scaled(usualCost, 0.045)} {
		bubble(t, name, func(t *testing.T) {
			m := newSleeper(scaled(cost, 100))
			b := newBatcher(t, soloPool(t), targeted, m.run)
			require.NoError(t, doOn(b)(0))
			m.become(cost)
			s := offer(t, 200, time.Second, doOn(b))
			assert.Equal(t, s.calls, s.onTime)
		})
	}
}

func TestTargetCopesWithCostsThatAreNoLine(t *testing.T) {
	for name, c := range map[string]struct {
		cost func(n int) int // milliseconds
		rate float64
	}{
		"flat":    {func(int) int { return 20 }, 2000},
		"steps":   {func(n int) int { return (n + 7) / 8 * 10 }, 500},
		"convex":  {func(n int) int { return 8 + n*n/20 }, 500},
		"concave": {func(n int) int { return 5 + min(n, 10) + n/10 }, 1500},
	} {
		bubble(t, name, func(t *testing.T) {
			m := newSleeper(func(b batching.BatchInfo) time.Duration { return time.Duration(c.cost(b.Size)) * msec })
			b := newBatcher(t, soloPool(t), targeted, m.run)
			offer(t, c.rate, 500*msec, doOn(b))
			assert.Greater(t, offer(t, c.rate, time.Second, doOn(b)).inTime(), 0.97)
		})
	}
}

func TestOneSlowBatchDoesNotBarItsSize(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		inTime := func(holdUp bool) float64 {
			b := newBatcher(t, soloPool(t), targeted, newSleeper(func(b batching.BatchInfo) time.Duration {
				if b.Size > 12 && holdUp {
					holdUp = false
					return 2 * usualCost(b)
				}
				return usualCost(b)
			}).run)
			offer(t, 300, 300*msec, doOn(b))
			offer(t, 2000, time.Second, doOn(b))
			return offer(t, 2000, time.Second, doOn(b)).inTime()
		}
		assert.Greater(t, inTime(true)/inTime(false), 0.85)
	})
}

func TestTargetFollowsACostThatChanges(t *testing.T) {
	for name, by := range map[string]float64{"doubles": 2, "halves": 0.5} {
		bubble(t, name, func(t *testing.T) {
			_, b, m := trained(t, targeted)
			m.become(scaled(usualCost, by))
			fresh := newBatcher(t, soloPool(t), targeted, m.run)
			offer(t, 2000, 500*msec, doOn(b))
			offer(t, 2000, 500*msec, doOn(fresh))
			got, want := offer(t, 2000, time.Second, doOn(b)), offer(t, 2000, time.Second, doOn(fresh))
			assert.Greater(t, got.inTime(), 0.9*want.inTime())
			assert.Less(t, got.late, got.onTime/20)
		})
	}
}

func TestTargetIsNeverStuckRefusing(t *testing.T) {
	for _, by := range []float64{2.5, 4.7, 5, 100} {
		for name, rivalRate := range map[string]float64{"alone": 0, "beside a busy queue": 1000} {
			bubble(t, name, func(t *testing.T) {
				p, m := newPool(t, batching.Options{Workers: 2, Policy: batching.EarliestDeadline()}), newSleeper(scaled(usualCost, by))
				b, rival := newBatcher(t, p, targeted, m.run), newBatcher(t, p, targeted, newSleeper(usualCost).run)
				var others sync.WaitGroup
				defer others.Wait()
				others.Go(func() { offer(t, rivalRate, 5*time.Second, doOn(rival)) })
				offer(t, 50, 2*time.Second, doOn(b))
				m.become(usualCost)
				offer(t, 50, 2*time.Second, doOn(b))
				assert.Greater(t, offer(t, 50, time.Second, doOn(b)).inTime(), 0.9, "after being %v times slower", by)
			})
		}
	}
}

func TestQuickFailuresTeachNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newSleeper(usualCost)
		b := newBatcher(t, soloPool(t), targeted, func(ctx context.Context, in []int) ([]int, error) {
			if in[0] < 0 {
				return nil, errBoom
			}
			return m.run(ctx, in)
		})
		for _, in := range []int{-1, 1, -1, -1} {
			_ = doOn(b)(in)
		}
		synctest.Wait()
		assert.Equal(t, usualCost(batching.BatchInfo{Size: 1}), b.Stats().Costs[0].Time)
	})
}

func TestBatchesAreSizedToFinishInTime(t *testing.T) {
	for name, c := range map[string]struct {
		wait, deadline time.Duration
		limit, want    int
	}{
		"by the target":        {0, time.Hour, 0, 40},
		"when they are taken":  {5 * msec, time.Hour, 0, 35},
		"by a sooner context":  {0, 30 * msec, 0, 20},
		"within MaxBatchSize":  {0, time.Hour, 7, 7},
		"from their admission": {8 * msec, target + msec, 0, 32},
	} {
		bubble(t, name, func(t *testing.T) {
			p, b, m := trained(t, batching.QueueOptions{LatencyTarget: target, MaxBatchSize: c.limit})
			g := occupy(t, p)
			call := startDoMany(within(t, c.deadline), b, upTo(42)...)
			synctest.Sleep(c.wait)
			g.open()
			synctest.Sleep(min(target, c.deadline) - c.wait - 1)
			require.True(t, call.returned())
			assert.InDelta(t, c.want, m.batches.all()[0].Items, float64(c.want)/15)
			assert.Contains(t, []batching.Reason{batching.ReasonTarget, batching.ReasonFull}, m.batches.all()[0].Reason)

			// What did not run has its own error.
			var perItem *batching.BatchError
			require.ErrorAs(t, call.err, &perItem)
			ran := slices.Concat(m.inputs.all()...)
			for i, err := range perItem.Errs {
				if slices.Contains(ran, i+1) {
					assert.NoError(t, err)
					assert.Equal(t, -i-1, call.val[i])
				} else {
					assert.ErrorIs(t, err, batching.ErrTooLate)
				}
			}
		})
	}
}

func TestOneCallersDeadlineCostsTheOthersNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, b, _ := trained(t, targeted)
		g := occupy(t, p)
		patient := startDoMany(t.Context(), b, upTo(10)...)
		hasty := startDo(within(t, 22*msec), b, 11)
		synctest.Sleep(15 * msec)
		hasty.requireErr(t, batching.ErrTooLate)
		startDo(within(t, 25*msec), b, 12)
		synctest.Sleep(14 * msec)
		g.open()
		synctest.Sleep(21 * msec)
		patient.requireValue(t, negated(upTo(10)))
	})
}

func TestWhatCannotMakeItIsRefusedAtOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, b, m := trained(t, targeted)
		occupy(t, p)
		before := b.Stats()
		startDo(t.Context(), b, 1)
		startDo(within(t, 5*msec), b, 2).requireErr(t, batching.ErrTooLate)
		startDoMany(t.Context(), b, upTo(100)...)
		startDo(t.Context(), b, 3).requireErr(t, batching.ErrTooLate)
		many := startDoMany(t.Context(), b, 4, 5)
		many.requireErr(t, batching.ErrTooLate)
		assert.Nil(t, many.val)
		assert.Equal(t, before.Refused.TooLate+4, b.Stats().Refused.TooLate)
		assert.Empty(t, m.inputs.all())
	})
}

func TestWhatWaitsInVainIsRefusedBeforeItsDeadline(t *testing.T) {
	bubble(t, "Batcher", func(t *testing.T) {
		p, b, m := trained(t, targeted)
		g, before := occupy(t, p), b.Stats()
		call := startDo(t.Context(), b, 1)
		synctest.Sleep(39 * msec)
		require.False(t, call.returned(), "it could still make it")
		synctest.Sleep(4 * msec)
		call.requireErr(t, batching.ErrTooLate)
		g.open()
		assert.Empty(t, m.inputs.all())
		assert.Equal(t, before.Expired+1, b.Stats().Expired)
		assert.Zero(t, b.Stats().Failed)
	})
	inEachMode(t, func(t *testing.T, mode splitMode) {
		p, g := busyPool(t)
		var s sink
		q := newQueue(t, p, batching.QueueOptions{LatencyTarget: target, MaxBatchSize: 4}, s.handler(mode))
		schedule(t, q, 3, 3)
		synctest.Sleep(target + target/8)
		total := 0
		for _, f := range s.failures.all() {
			assert.ErrorIs(t, f.err, batching.ErrTooLate)
			total += f.task.size
		}
		assert.Equal(t, 6, total)
		g.open()
		assert.Empty(t, s.sizes())
	})
}

func TestStarvedWorkIsRefusedWhileOtherWorkRuns(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := batching.QueueOptions{LatencyTarget: target, MaxBatchSize: 1, MaxEnqueuedBatches: 100, SeparatePriorities: true}
		b := newBatcher(t, soloPool(t), opts, newSleeper(sim.Line(0, msec)).run)
		var callers sync.WaitGroup
		defer callers.Wait()
		for range 3 {
			callers.Go(func() {
				for range 100 {
					_, _ = b.Do(t.Context(), 1)
				}
			})
		}
		synctest.Sleep(5*msec + 1)
		low := startDo(batching.WithPriority(t.Context(), -1), b, 2)
		synctest.Sleep(target + target/8)
		low.requireErr(t, batching.ErrTooLate)
	})
}

func TestIdlePoolNeverRefuses(t *testing.T) {
	bubble(t, "a model slower than its target", func(t *testing.T) {
		b := newBatcher(t, soloPool(t), targeted, newSleeper(sim.Line(0, 3*target)).run)
		for i := range 20 {
			require.NoError(t, doOn(b)(i))
			synctest.Wait()
		}
		assert.EqualValues(t, 20, b.Stats().Late)
	})
	bubble(t, "a deadline that is too soon", func(t *testing.T) {
		_, b, m := trained(t, targeted)
		startDo(within(t, msec), b, 1)
		assert.Len(t, m.inputs.all(), 1)
	})
	bubble(t, "just after overload", func(t *testing.T) {
		_, b, _ := trained(t, targeted)
		offer(t, 10_000, 200*msec, doOn(b))
		assert.NoError(t, doOn(b)(1))
	})
}

func TestLowLoadIsNotHeldBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := newSleeper(usualCost)
		b := newBatcher(t, newPool(t, batching.Options{Workers: 8}), targeted, m.run)
		offer(t, 50, 2*time.Second, doOn(b))
		assert.Zero(t, b.Stats().WaitTime)
		assert.Equal(t, b.Stats().Batches.Total(), b.Stats().Batches.Target)
		assert.Equal(t, "target", m.batches.all()[0].Reason.String())
	})
}

// tickCounter is real time that counts the timers set on it.
type tickCounter struct{ timers atomic.Int64 }

func (*tickCounter) Now() time.Time { return time.Now() }

func (c *tickCounter) At(t time.Time, f func()) func() bool {
	c.timers.Add(1)
	return time.AfterFunc(time.Until(t), f).Stop
}

func TestTargetDoesNotPollBehindAStuckWorker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var clock tickCounter
		p := newPool(t, batching.Options{Workers: 1, Clock: &clock})
		b := newBatcher(t, p, targeted, newSleeper(sim.Line(0, 3*target)).run)
		for i := range 3 {
			require.NoError(t, doOn(b)(i))
		}
		occupy(t, p)
		startDo(t.Context(), b, 1)
		synctest.Sleep(time.Minute)
		assert.Less(t, clock.timers.Load(), int64(200))
	})
}

func TestStatsCountWhatCallersSaw(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, m := soloPool(t), newSleeper(usualCost)
		b := newBatcher(t, p, targeted, m.run)
		time.AfterFunc(500*msec, func() { m.become(scaled(usualCost, 2)) })
		s := offer(t, 3000, time.Second, doOn(b))
		require.NotZero(t, s.late)
		for _, st := range []batching.Stats{b.Stats(), p.Stats()} {
			assert.EqualValues(t, s.onTime, st.OnTime)
			assert.EqualValues(t, s.late, st.Late)
			assert.EqualValues(t, s.refused, st.Refused.TooLate+st.Expired)
			assert.EqualValues(t, s.onTime+s.late, st.Items, "what was refused cost no work")
			assert.Greater(t, st.Refused.TooLate, st.Expired, "most hear of it at once")
		}
	})
}

func TestTargetOptionsAreChecked(t *testing.T) {
	p := soloPool(t)
	for want, opts := range map[string]batching.QueueOptions{
		"LatencyTarget is -1ns": {LatencyTarget: -1},
		"at most a year":        {LatencyTarget: 1 << 62},
		"BatchTimeout is 1ms":   {LatencyTarget: target, BatchTimeout: msec},
	} {
		_, err := batching.NewBatcher(p, opts, negate)
		assert.ErrorContains(t, err, want)
	}
	_, err := batching.NewQueue(p, targeted, handle(func([]task) {}))
	assert.ErrorContains(t, err, "Handler.Fail is nil")
}

func TestTargetCanBeChangedButNotRemoved(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, b, m := trained(t, targeted)
		assert.ErrorContains(t, b.Reconfigure(batching.QueueOptions{}), "LatencyTarget")
		assert.ErrorContains(t, newBatcher(t, p, batching.QueueOptions{}, negate).Reconfigure(targeted), "LatencyTarget")
		require.NoError(t, b.Reconfigure(batching.QueueOptions{LatencyTarget: 20 * msec}))
		_, err := b.DoMany(t.Context(), upTo(40))
		assert.ErrorIs(t, err, batching.ErrTooLate)
		assert.InDelta(t, 10, m.batches.all()[0].Items, 1)
	})
}

func TestTargetGoesByThePoolsClock(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		clock := batching.NewFakeClock()
		p := newPool(t, batching.Options{Workers: 1, Clock: clock})
		b := newBatcher(t, p, targeted, negate)
		for range 3 { // on a clock that stands still, batches are free
			startDoMany(t.Context(), b, upTo(5000)...).requireValue(t, negated(upTo(5000)))
		}
		occupy(t, p)
		call := startDo(t.Context(), b, 1)
		synctest.Sleep(time.Hour)
		advance(clock, target-msec)
		require.False(t, call.returned())
		advance(clock, target/8)
		call.requireErr(t, batching.ErrTooLate)
	})
}

func TestCloseRunsWhatCanStillMakeIt(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p, b, _ := trained(t, targeted)
		g := occupy(t, p)
		old := startDo(t.Context(), b, 1)
		synctest.Sleep(30 * msec)
		young, closing := startDo(t.Context(), b, 2), startErr(b.Close)
		synctest.Sleep(20 * msec)
		old.requireErr(t, batching.ErrTooLate)
		g.open()
		synctest.Sleep(11 * msec)
		young.requireValue(t, -2)
		closing.requireErr(t, nil)
	})
}

func TestSplitTaskIsJudgedByItsPieces(t *testing.T) {
	inSplittingModes(t, func(t *testing.T, mode splitMode) {
		s := sink{then: func() { time.Sleep(10 * msec) }}
		opts := batching.QueueOptions{LatencyTarget: target, MaxBatchSize: 4, MaxEnqueuedBatches: 100}
		q := newQueue(t, newPool(t, batching.Options{Workers: 16}), opts, s.handler(mode))
		schedule(t, q, 4)
		synctest.Sleep(time.Second)
		schedule(t, q, 64)
		synctest.Wait()
		schedule(t, q, 64)
		synctest.Sleep(target)
		assert.Empty(t, s.failures.all())
		assert.EqualValues(t, 33, q.Stats().OnTime)
	})
}

func TestHopelessItemDoesNotRideWithASmallerOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, b, _ := trained(t, targeted, sizeIsValue)
		out, err := b.DoMany(t.Context(), []int{200, 1})
		var perItem *batching.BatchError
		require.ErrorAs(t, err, &perItem)
		assert.Equal(t, []error{batching.ErrTooLate, nil}, perItem.Errs)
		assert.Equal(t, -1, out[1])
	})
}

// Callers who each wait for their answer keep a worker busy, which looks like full load.
// But no more of them can come, so holding their batch back only slows them down.
func TestTargetDoesNotSlowCallersWhoWaitForTheirAnswers(t *testing.T) {
	answered := func(opts batching.QueueOptions, callers int) float64 {
		var calls atomic.Int64
		synctest.Test(t, func(t *testing.T) {
			b := newBatcher(t, soloPool(t), opts, newSleeper(sim.Line(msec/20, msec/2)).run)
			var running sync.WaitGroup
			for range callers {
				running.Go(func() {
					for begun := time.Now(); time.Since(begun) < 2*time.Second; calls.Add(1) {
						assert.NoError(t, doOn(b)(1))
					}
				})
			}
			running.Wait()
		})
		return float64(calls.Load())
	}
	for _, callers := range []int{1, 8, 32} {
		assert.Greater(t, answered(targeted, callers)/answered(batching.QueueOptions{}, callers), 0.9, "%d callers", callers)
	}
}
