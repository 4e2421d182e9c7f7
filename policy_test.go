package batching_test

import (
	"context"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

type rankFunc func(batching.QueueState) float64

func (f rankFunc) Rank(q batching.QueueState) float64 { return f(q) }

// wrapped makes a user's policy of a built-in one.
type wrapped struct{ batching.Policy }

var builtinPolicies = map[string]batching.Policy{
	"RoundRobin": batching.RoundRobin(),
	"Weighted":   batching.Weighted(),
	"FairTime":   batching.FairTime(),
	"Ranked":     batching.Ranked(),
	"LongTail":   batching.LongTail(),
	"Randomized": batching.Randomized(1),
}

// A rival is a queue with a backlog of one-task batches.
type rival struct {
	name            string
	weight, batches int
}

func (r rival) options() batching.QueueOptions {
	return batching.QueueOptions{Name: r.name, Weight: r.weight, MaxBatchSize: 1, MaxEnqueuedBatches: math.MaxInt}
}

func (r rival) fill(t *testing.T, q *batching.Queue[task]) {
	t.Helper()
	for range r.batches {
		schedule(t, q, 1)
	}
}

// A derby is a pool whose only worker is held while rivals enter.
type derby struct {
	pool  *batching.Pool
	gate  gate
	log   logbook
	names journal[string]
}

func newDerby(t *testing.T, policy batching.Policy, rivals ...rival) *derby {
	t.Helper()
	d := new(derby)
	d.pool = newPool(t, batching.Options{Workers: 1, Policy: policy, Logger: slog.New(&d.log)})
	d.gate = occupy(t, d.pool)
	for _, r := range rivals {
		r.fill(t, d.enter(t, r.options()))
	}
	return d
}

func (d *derby) enter(t *testing.T, opts batching.QueueOptions) *batching.Queue[task] {
	t.Helper()
	return newQueue(t, d.pool, opts, handle(func([]task) { d.names.add(opts.Name) }))
}

// run frees the worker, and returns the order of the batches.
func (d *derby) run() string {
	d.gate.open()
	return strings.Join(d.names.all(), "")
}

func TestPoliciesOrderBatches(t *testing.T) {
	for _, c := range []struct {
		name   string
		policy batching.Policy
		rivals []rival
		want   string
	}{
		{"the default takes turns", nil, []rival{{"A", 1, 3}, {"B", 9, 2}}, "ABABA"},
		{"RoundRobin ignores weight", batching.RoundRobin(), []rival{{"A", 1, 3}, {"B", 9, 2}}, "ABABA"},
		{"Weighted interleaves", batching.Weighted(), []rival{{"A", 1, 3}, {"B", 2, 6}}, "ABBABBABB"},
		{"a weight of 0 means 1", batching.Weighted(), []rival{{"A", 0, 2}, {"B", 2, 4}}, "ABBABB"},
		{"Ranked serves the heaviest", batching.Ranked(), []rival{{"A", 1, 2}, {"B", 3, 2}, {"C", 2, 2}}, "BBCCAA"},
		{"equal ranks take turns", batching.Ranked(), []rival{{"A", 1, 1}, {"B", 2, 2}, {"C", 2, 2}}, "BCBCA"},
		{"LongTail serves the shortest", batching.LongTail(), []rival{{"A", 9, 3}, {"B", 1, 1}, {"C", 1, 2}}, "BCCAAA"},
		{"FairTime takes turns if no time passes", batching.FairTime(), []rival{{"A", 1, 2}, {"B", 1, 2}}, "ABAB"},
	} {
		bubble(t, c.name, func(t *testing.T) {
			require.Equal(t, c.want, newDerby(t, c.policy, c.rivals...).run())
		})
		bubble(t, c.name+" while closing", func(t *testing.T) {
			d := newDerby(t, c.policy, c.rivals...)
			closing := startErr(d.pool.Close)
			require.Equal(t, c.want, d.run())
			closing.requireErr(t, nil)
		})
	}
}

func TestBuiltinPoliciesNeedNothingThatUsersLack(t *testing.T) {
	rivals := []rival{{"A", 1, 20}, {"B", 3, 30}, {"C", 2, 10}}
	for name, policy := range builtinPolicies {
		bubble(t, name, func(t *testing.T) {
			require.Equal(t, newDerby(t, policy, rivals...).run(), newDerby(t, wrapped{policy}, rivals...).run())
		})
	}
}

func TestOnePolicyServesTwoPoolsAtOnce(t *testing.T) {
	rivals := []rival{{"A", 1, 50}, {"B", 3, 100}}
	for name, policy := range builtinPolicies {
		bubble(t, name, func(t *testing.T) {
			want := newDerby(t, policy, rivals...).run()
			one, other := newDerby(t, policy, rivals...), newDerby(t, policy, rivals...)
			close(one.gate.passes)
			require.Equal(t, want, other.run())
			require.Equal(t, want, strings.Join(one.names.all(), ""))
		})
	}
}

func TestBatchesAreSharedInProportionToWeight(t *testing.T) {
	for name, slack := range map[string]float64{"Weighted": 1, "Randomized": 80} {
		bubble(t, name, func(t *testing.T) {
			order := newDerby(t, builtinPolicies[name], rival{"A", 1, 300}, rival{"B", 3, 800}, rival{"C", 6, 1400}).run()
			for queue, want := range map[string]int{"A": 200, "B": 600, "C": 1200} {
				require.InDelta(t, want, strings.Count(order[:2000], queue), slack, queue)
			}
		})
	}
}

func TestRandomizedDrawsBySeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		draws := func(seed uint64) string {
			return newDerby(t, batching.Randomized(seed), rival{"A", 1, 30}, rival{"B", 1, 30}).run()
		}
		first := draws(1)
		require.Equal(t, first, draws(1))
		require.NotEqual(t, first, draws(2))
	})
}

func TestLongTailSeesBatchesComeAndGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Workers: 1, Policy: batching.LongTail()})
		g := newGate(t)
		s := spy{then: g.wait}
		opts := batching.QueueOptions{MaxBatchSize: 1}
		a, b := newBatcher(t, p, opts, s.run), newBatcher(t, p, opts, s.run)
		leaving, leave := context.WithCancel(t.Context())
		startEach(t.Context(), a, 1, 2, 3, 4)
		startEach(t.Context(), b, 11)
		startEach(leaving, b, 12, 13, 14)
		g.passOne()
		leave()
		synctest.Wait()
		g.open()
		require.Equal(t, [][]int{{1}, {2}, {11}, {3}, {4}}, s.seen())
	})
}

func TestNegativeWeightIsRefused(t *testing.T) {
	_, err := batching.NewBatcher(soloPool(t), batching.QueueOptions{Weight: -2}, negate)
	require.EqualError(t, err, "batching: QueueOptions.Weight is -2, and must not be negative")
}

// A hog is a queue that always has work, and counts its time on workers.
type hog struct {
	opts batching.QueueOptions
	cost func() time.Duration
	used atomic.Int64
}

func newHog(weight int, cost time.Duration, devices ...string) *hog {
	return &hog{
		opts: batching.QueueOptions{Weight: weight, MaxBatchSize: 1, MaxEnqueuedBatches: 32, Devices: devices},
		cost: func() time.Duration { return cost },
	}
}

func (h *hog) work(ctx context.Context) {
	if ctx.Err() == nil {
		cost := h.cost()
		time.Sleep(cost)
		h.used.Add(int64(cost))
	}
}

// asQueue keeps a backlog until the test ends, by replacing each task that runs.
func (h *hog) asQueue(t *testing.T, p *batching.Pool) {
	t.Helper()
	var q *batching.Queue[task]
	q = newQueue(t, p, h.opts, handle(func(tasks []task) {
		_ = q.Schedule(tasks[0])
		h.work(t.Context())
	}))
	for range h.opts.MaxEnqueuedBatches / 2 {
		schedule(t, q, 1)
	}
}

// asBatcher has callers who each make one call after another.
func (h *hog) asBatcher(t *testing.T, p *batching.Pool) {
	t.Helper()
	b := newBatcher(t, p, h.opts, func(_ context.Context, in []int) ([]int, error) {
		h.work(t.Context())
		return in, nil
	})
	for range h.opts.MaxEnqueuedBatches / 2 {
		go func() {
			for t.Context().Err() == nil {
				_, _ = b.Do(t.Context(), 1)
			}
		}()
	}
}

// timeRatio lets d pass, and returns the time that a got in it over the time that b got.
func timeRatio(d time.Duration, a, b *hog) float64 {
	a.used.Store(0)
	b.used.Store(0)
	synctest.Sleep(d)
	return float64(a.used.Load()) / float64(b.used.Load())
}

func TestFairTimeSharesTimeWhenCostsDiffer100Times(t *testing.T) {
	noisy := func(h *hog, seed uint64) {
		var mu sync.Mutex
		r, mean := rand.New(rand.NewPCG(seed, 0)), h.cost()
		h.cost = func() time.Duration {
			mu.Lock()
			defer mu.Unlock()
			return time.Duration(float64(mean) * (0.2 + 1.6*r.Float64()))
		}
	}
	for _, c := range []struct {
		name           string
		workers        int
		devices        []batching.Device
		noisy, callers bool
	}{
		{name: "one worker", workers: 1},
		{name: "four workers", workers: 4},
		{name: "noisy costs", workers: 1, noisy: true},
		{name: "noisy costs on four workers", workers: 4, noisy: true},
		{name: "callers", workers: 1, callers: true},
		{name: "callers on four workers", workers: 4, callers: true},
		{name: "devices", devices: twoHosts()},
	} {
		bubble(t, c.name, func(t *testing.T) {
			p := newPool(t, batching.Options{Workers: c.workers, Devices: c.devices, Policy: batching.FairTime()})
			slow, quick := newHog(3, 100*time.Millisecond), newHog(1, time.Millisecond)
			for i, h := range []*hog{slow, quick} {
				if c.noisy {
					noisy(h, uint64(i))
				}
				if c.callers {
					h.asBatcher(t, p)
				} else {
					h.asQueue(t, p)
				}
			}
			// Any one batch can be out of turn, so each worker must run many.
			require.InEpsilon(t, 3, timeRatio(20*time.Second, slow, quick), 0.02)
		})
	}
}

func TestAQueueEarnsNoCreditWhileIdle(t *testing.T) {
	sharedHost := []batching.Device{{Name: "h", Limits: slotLimit(1), Parts: gpus("a", "b")}}
	for _, c := range []struct {
		name        string
		opts        batching.Options
		early, late []string
		bystander   []string
	}{
		{name: "one worker", opts: batching.Options{Workers: 1}},
		{name: "three workers", opts: batching.Options{Workers: 3}},
		{name: "on devices", opts: batching.Options{Devices: gpus("a", "b")}},
		{"on devices that share a worker", batching.Options{Workers: 1, Devices: gpus("a", "b")}, []string{"a"}, []string{"b"}, nil},
		{"beside another device", batching.Options{Devices: gpus("a", "b")}, []string{"a"}, []string{"a"}, []string{"b"}},
		{"on devices that share a host", batching.Options{Devices: append(gpus("c"), sharedHost...)}, []string{"h/a"}, []string{"h/b"}, []string{"c"}},
	} {
		for _, policy := range []string{"FairTime", "Weighted"} {
			bubble(t, policy+"/"+c.name, func(t *testing.T) {
				c.opts.Policy = builtinPolicies[policy]
				p := newPool(t, c.opts)
				early, late := newHog(1, time.Second, c.early...), newHog(1, time.Second, c.late...)
				if c.bystander != nil { // whose rank rises far more slowly
					newHog(100, time.Second, c.bystander...).asQueue(t, p)
				}
				early.asQueue(t, p)
				synctest.Sleep(100 * time.Second)
				late.asQueue(t, p)
				require.InEpsilon(t, 1, timeRatio(60*time.Second, late, early), 0.15)
			})
		}
	}
}

func TestAQueueEarnsNoCreditWhileItsDeviceIsOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Workers: 1, Devices: gpus("a", "b"), Policy: batching.FairTime()})
		disable(t, p, "b")
		served, waiting := newHog(1, time.Second, "a"), newHog(1, time.Second, "b")
		served.asQueue(t, p)
		waiting.asQueue(t, p)
		synctest.Sleep(100 * time.Second)
		enable(t, p, "b")
		require.InEpsilon(t, 1, timeRatio(60*time.Second, waiting, served), 0.15)
	})
}

func TestAQueueThatLosesADeviceGetsItsShareOfTheOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Devices: gpus("a", "b"), Policy: batching.FairTime()})
		roaming, pinned := newHog(1, time.Second), newHog(4, time.Second, "b")
		roaming.asQueue(t, p)
		pinned.asQueue(t, p)
		synctest.Sleep(200 * time.Second)
		disable(t, p, "a")
		require.InEpsilon(t, 0.25, timeRatio(100*time.Second, roaming, pinned), 0.15)
	})
}

func TestAPolicyIsToldTheStateOfTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var states journal[batching.QueueState]
		p := newPool(t, batching.Options{Workers: 1, Policy: rankFunc(func(q batching.QueueState) float64 {
			states.add(q)
			return q.Rank + 1
		})})
		g := occupy(t, p)
		r := rival{"A", 0, 3}
		r.fill(t, newQueue(t, p, r.options(), handle(func([]task) { time.Sleep(time.Second) })))
		g.open()
		synctest.Sleep(time.Minute)
		require.Equal(t, []batching.QueueState{
			{Name: "A", Weight: 1, Waiting: 3, Woke: true, Floor: 1, Serial: 2},
			{Name: "A", Weight: 1, Waiting: 2, Rank: 1, Started: 1, Used: time.Second, Floor: 1, Serial: 3},
			{Name: "A", Weight: 1, Waiting: 1, Rank: 2, Started: 1, Used: time.Second, Floor: 2, Due: 2 * time.Second, Serial: 4},
		}, states.all()[1:])
	})
}

func TestAPolicyThatCrashesLetsQueuesTakeTurns(t *testing.T) {
	for _, c := range crashes {
		bubble(t, c.name, func(t *testing.T) {
			d := newDerby(t, rankFunc(func(batching.QueueState) float64 {
				c.do()
				return 0
			}), rival{"A", 1, 3}, rival{"B", 2, 3})
			require.Equal(t, "ABABAB", d.run())
			require.Len(t, d.log.errs(), 1, "only the first is logged")
			c.requireReported(t, d.log.errs()[0])
		})
	}
}

func TestAnyRanksGiveAValidOrder(t *testing.T) {
	for _, c := range []struct {
		a, b float64
		want string
	}{
		{math.NaN(), math.NaN(), "ABAB"},
		{math.NaN(), 0, "ABAB"},
		{math.Inf(1), math.MaxFloat64, "BBAA"},
		{-math.MaxFloat64, math.Inf(-1), "BBAA"},
		{math.Inf(1), math.Inf(1), "ABAB"},
		{0, math.Copysign(0, -1), "ABAB"},
		{-1, -2, "BBAA"},
	} {
		bubble(t, fmt.Sprint(c.a, c.b), func(t *testing.T) {
			ranks := map[string]float64{"A": c.a, "B": c.b}
			policy := rankFunc(func(q batching.QueueState) float64 { return ranks[q.Name] })
			require.Equal(t, c.want, newDerby(t, policy, rival{"A", 1, 2}, rival{"B", 1, 2}).run())
		})
	}
}

func TestAPolicyMayCallItsPool(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			p    *batching.Pool
			side *batching.Queue[task]
			s    sink
			once sync.Once
		)
		p = newPool(t, batching.Options{Devices: gpus("a", "b"), Policy: rankFunc(func(batching.QueueState) float64 {
			once.Do(func() {
				_, _ = p.DisableDevice("a")
				_ = side.Schedule(task{size: 2})
			})
			return float64(p.Stats().Enqueued + len(p.Devices()))
		})})
		side = newQueue(t, p, batching.QueueOptions{}, s.handler(unsplit))
		schedule(t, newQueue(t, p, batching.QueueOptions{}, s.handler(unsplit)), 1)
		require.ElementsMatch(t, [][]int{{1}, {2}}, s.sizes())
	})
}

func TestNoBatchStartsWhileAPolicyThinks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var s sink
		var calls atomic.Int64
		g := newGate(t)
		p := newPool(t, batching.Options{Workers: 4, Policy: rankFunc(func(batching.QueueState) float64 {
			calls.Add(1)
			g.wait()
			return 0
		})})
		for range 3 {
			schedule(t, newQueue(t, p, batching.QueueOptions{}, s.handler(unsplit)), 1)
		}
		closing := startErr(p.Close)
		require.Empty(t, s.sizes())
		require.EqualValues(t, 1, calls.Load())
		g.open()
		require.Len(t, s.sizes(), 3)
		closing.requireErr(t, nil)
	})
}

func TestAnErraticPolicyLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		calls := 0 // the race detector sees if two overlap
		p := newPool(t, batching.Options{
			Workers: 4, Logger: slog.New(slog.DiscardHandler),
			Policy: rankFunc(func(batching.QueueState) float64 {
				if calls++; calls%5 == 0 {
					crashes[calls%len(crashes)].do()
				}
				return []float64{math.NaN(), math.Inf(1), math.Inf(-1), float64(-calls)}[calls%4]
			}),
		})
		var all []*pending[[]int]
		g := newGate(t)
		for range 8 {
			b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 2}, (&spy{then: g.wait}).run)
			all = append(all, startDoMany(t.Context(), b, upTo(100)...))
		}
		g.open()
		for _, call := range all {
			call.requireValue(t, negated(upTo(100)))
		}
	})
}
