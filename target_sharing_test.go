package batching_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/workload"
	"github.com/batching/batching/sim"
)

func everyPolicy() map[string]batching.Policy {
	return map[string]batching.Policy{
		"EarliestDeadline": batching.EarliestDeadline(), "RoundRobin": batching.RoundRobin(),
		"Weighted": batching.Weighted(), "FairTime": batching.FairTime(), "Ranked": batching.Ranked(),
		"LongTail": batching.LongTail(), "Randomized": batching.Randomized(1), "a user's": longestFirst{},
	}
}

// offerEach offers each call its rate, all at once.
func offerEach(t *testing.T, length time.Duration, rates []float64, calls ...func(int) error) []score {
	t.Helper()
	scores := make([]score, len(calls))
	var streams sync.WaitGroup
	for i, call := range calls {
		streams.Go(func() { scores[i] = offer(t, rates[i], length, call) })
	}
	streams.Wait()
	return scores
}

func TestEarliestDeadlineServesWhoMustStartFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Workers: 1, Policy: batching.EarliestDeadline()})
		var order journal[string]
		add := func(name string, target, cost time.Duration) *intBatcher {
			b := newBatcher(t, p, batching.QueueOptions{LatencyTarget: target}, func(_ context.Context, in []int) ([]int, error) {
				order.add(name)
				time.Sleep(cost)
				return in, nil
			})
			require.NoError(t, doOn(b)(1))
			return b
		}
		all := []*intBatcher{add("loose", 900*msec, msec), add("tight", 200*msec, msec), add("costly", 250*msec, 100*msec)}
		synctest.Sleep(time.Minute)
		g := occupy(t, p)
		for _, b := range all {
			startDo(t.Context(), b, 1)
		}
		g.open()
		synctest.Sleep(time.Second)
		assert.Equal(t, []string{"costly", "tight", "loose"}, order.all()[3:])
	})
}

func TestQueuesWithAndWithoutATargetBothProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Workers: 4, Policy: batching.EarliestDeadline()})
		b := newBatcher(t, p, targeted, newSleeper(usualCost).run)
		plain := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 8}, newSleeper(usualCost).run)
		scores := offerEach(t, time.Second, []float64{8000, 200}, doOn(b), doOn(plain))
		assert.Greater(t, scores[1].inTime(), 0.8, "beside a flood with a target")
		scores = offerEach(t, time.Second, []float64{300, 3000}, doOn(b), doOn(plain))
		assert.Greater(t, scores[0].inTime(), 0.95, "beside a flood without one")
	})
}

func TestOverloadIsSharedByWeight(t *testing.T) {
	for name, c := range map[string]struct {
		weight      int
		rate        float64
		least, most float64 // of the first queue's part of the answers
	}{
		"equals":  {1, 2501, 0.45, 0.55},
		"heavier": {3, 2501, 0.6, 0.85},
		"a flood": {1, 20_000, 0.4, 0.65},
	} {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t, batching.Options{Workers: 2, Policy: batching.EarliestDeadline()})
			first := newBatcher(t, p, batching.QueueOptions{LatencyTarget: target, Weight: c.weight}, newSleeper(usualCost).run)
			second := newBatcher(t, p, targeted, newSleeper(usualCost).run)
			s := offerEach(t, time.Second, []float64{c.rate, 2500}, doOn(first), doOn(second))
			part := float64(s[0].onTime) / float64(s[0].onTime+s[1].onTime)
			assert.InDelta(t, (c.least+c.most)/2, part, (c.most-c.least)/2)
		})
	}
}

func TestTargetWorksUnderEveryPolicy(t *testing.T) {
	for name, policy := range everyPolicy() {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t, batching.Options{Workers: 2, Policy: policy})
			add := func() func(int) error { return doOn(newBatcher(t, p, targeted, newSleeper(usualCost).run)) }
			s := offerEach(t, 500*msec, []float64{1500, 1501}, add(), add())
			assert.Greater(t, s[0].onTime+s[1].onTime, 550)
			assert.Less(t, s[0].late+s[1].late, 20)
		})
	}
}

func TestTargetCombinesWithShapes(t *testing.T) {
	type options = batching.QueueOptions
	lengths := batching.WithSize(func(i int) int { return 1 + i%4 })
	allowed := []int{2, 4, 8, 16, 64}
	isAllowed := func(b batching.BatchInfo, in []int) bool {
		return slices.Contains(allowed, len(in)) && len(in) == b.Items+b.PaddingItems
	}
	for name, c := range map[string]struct {
		opts  options
		item  batching.BatcherOption[int]
		holds func(batching.BatchInfo, []int) bool
	}{
		"sizes":         {options{MaxBatchSize: 20}, lengths, func(b batching.BatchInfo, _ []int) bool { return b.Size <= 20 }},
		"MaxBatchItems": {options{MaxBatchItems: 6}, lengths, func(b batching.BatchInfo, _ []int) bool { return b.Items <= 6 }},
		"PadUp":         {options{AllowedSizes: allowed}, nil, isAllowed},
		"CutDown":       {options{AllowedSizes: allowed, Rounding: batching.CutDown}, nil, isAllowed},
		"Cheapest":      {options{AllowedSizes: allowed, Rounding: batching.Cheapest}, nil, isAllowed},
		"PadToLongest":  {options{PadToLongest: true, BucketByLength: true}, lengths, nil},
		"MaxInFlight":   {options{MaxInFlight: 1}, nil, nil},
		"keys": {options{}, batching.WithKey(func(i int) int { return i % 2 }), func(_ batching.BatchInfo, in []int) bool {
			return !slices.ContainsFunc(in, func(i int) bool { return i%2 != in[0]%2 })
		}},
	} {
		bubble(t, name, func(t *testing.T) {
			var item []batching.BatcherOption[int]
			if c.item != nil {
				item = append(item, c.item)
			}
			c.opts.LatencyTarget = target
			m := newSleeper(usualCost)
			b := newBatcher(t, newPool(t, batching.Options{Workers: 2}), c.opts, func(ctx context.Context, in []int) ([]int, error) {
				info, _ := batching.BatchInfoFromContext(ctx)
				assert.True(t, c.holds == nil || c.holds(info, in), "%+v", info)
				return m.run(ctx, in)
			}, item...)
			assert.Greater(t, offer(t, 150, time.Second, doOn(b)).inTime(), 0.97)
			s := offer(t, 2500, time.Second, doOn(b))
			assert.Less(t, s.late, s.onTime/10)
			st := b.Stats()
			assert.Greater(t, float64(st.Size)/st.RunTime.Seconds(), 350.0, "units a second of work, where batches of one make 95")
			assert.Greater(t, s.onTime, 350)
		})
	}
}

func TestOverloadFallsOnTheLowestPriority(t *testing.T) {
	for name, apart := range map[string]bool{"together": false, "apart": true} {
		bubble(t, name, func(t *testing.T) {
			opts := batching.QueueOptions{LatencyTarget: target, SeparatePriorities: apart}
			b := newBatcher(t, newPool(t, batching.Options{Workers: 2}), opts, newSleeper(usualCost).run)
			s := offerEach(t, time.Second, []float64{300, 4000}, doOn(b), func(i int) error {
				_, err := b.Do(batching.WithPriority(t.Context(), -1), i)
				return err
			})
			assert.Greater(t, s[0].inTime(), 0.9, "it may find low batches on both workers")
			assert.Greater(t, s[1].onTime, 100)
			assert.Less(t, s[1].late, 20)
		})
	}
}

// The rates are just under those in docs/latency.md, since these runs are short.
// The command in benchmarks/goodput makes the long ones.
func TestPublishedWorkloadsOnTheRealPool(t *testing.T) {
	for name, c := range map[string]struct {
		work        workload.Work
		noise, rate float64
	}{
		"eight queues":        {workload.Eight(), 0, 5500},
		"model A alone":       {workload.Alone(), 0, 5200},
		"eight queues, noisy": {workload.Eight(), 0.2, 5000},
		"model A, noisy":      {workload.Alone(), 0.2, 4700},
	} {
		c.work.Noise = c.noise
		replay := func(t *testing.T, rate float64, length time.Duration) workload.Counts {
			t.Helper()
			counts, err := workload.Replay(c.work.Config(workload.Targets(), c.work.Arrivals(rate, length), length/2))
			require.NoError(t, err)
			return counts
		}
		bubble(t, name, func(t *testing.T) {
			assert.GreaterOrEqual(t, replay(t, c.rate, 2*time.Second).Worst(), 0.99)
		})
		if c.noise > 0 {
			continue
		}
		bubble(t, name+", twice the load", func(t *testing.T) {
			counts := replay(t, 2*c.rate, 2*time.Second)
			assert.Greater(t, float64(counts.OnTime()), 0.95*c.rate)
			assert.Greater(t, counts.Worst(), 0.8/2)
		})
	}
}

func TestTargetSurvivesAWarmUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		opts := batching.QueueOptions{LatencyTarget: target, AllowedSizes: []int{1, 8}}
		m := newSleeper(sim.Line(0, 10*target))
		b := newBatcher(t, soloPool(t), opts, m.run)
		require.NoError(t, b.WarmUp(t.Context(), 1))
		m.become(usualCost)
		assert.InDelta(t, 1, offer(t, 100, time.Second, doOn(b)).inTime(), 0)
	})
}
