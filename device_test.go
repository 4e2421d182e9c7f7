package batching_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

type amounts = map[string]int64

func slotLimit(n int64) amounts { return amounts{batching.Slots: n} }

func gpus(names ...string) []batching.Device {
	var devices []batching.Device
	for _, name := range names {
		devices = append(devices, batching.Device{Name: name})
	}
	return devices
}

func twoHosts() []batching.Device {
	return []batching.Device{
		{Name: "h1", Limits: slotLimit(2), Parts: gpus("a", "b")},
		{Name: "h2", Limits: slotLimit(2), Parts: gpus("a", "b")},
	}
}

func disable(t *testing.T, p *batching.Pool, path string) <-chan struct{} {
	t.Helper()
	idle, err := p.DisableDevice(path)
	require.NoError(t, err)
	return idle
}

func enable(t *testing.T, p *batching.Pool, path string) {
	t.Helper()
	require.NoError(t, p.EnableDevice(path))
}

func isIdle(idle <-chan struct{}) bool {
	synctest.Wait()
	select {
	case <-idle:
		return true
	default:
		return false
	}
}

func deviceOf(ctx context.Context) string {
	info, _ := batching.BatchInfoFromContext(ctx)
	return info.Device
}

// freeOn returns what is free on a device once the pool is at rest.
func freeOn(p *batching.Pool, path string) amounts {
	synctest.Wait()
	all := p.Devices()
	return all[slices.IndexFunc(all, func(d batching.DeviceStats) bool { return d.Path == path })].Free
}

// A rack is a pool whose batches each run until the test ends them.
type rack struct {
	*batching.Pool
	mu    sync.Mutex
	gates map[string][]gate // by "queue@device"
}

func newRack(t *testing.T, opts batching.Options) *rack {
	t.Helper()
	return &rack{Pool: newPool(t, opts), gates: map[string][]gate{}}
}

// load adds a queue with so many batches.
func (r *rack) load(t *testing.T, batches int, opts batching.QueueOptions) *batching.Queue[task] {
	t.Helper()
	opts.MaxBatchSize, opts.MaxEnqueuedBatches = 1, 100
	q := newQueue(t, r.Pool, opts, batching.Handler[task]{Process: func(ctx context.Context, _ *batching.Batch[task]) error {
		g, place := newGate(t), opts.Name+"@"+deviceOf(ctx)
		r.mu.Lock()
		r.gates[place] = append(r.gates[place], g)
		r.mu.Unlock()
		g.wait()
		return nil
	}})
	rival{batches: batches}.fill(t, q)
	synctest.Wait()
	return q
}

// running lists the batches as "queue@device", in alphabetical order.
func (r *rack) running() string {
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	var all []string
	for place, gates := range r.gates {
		all = append(all, slices.Repeat([]string{place}, len(gates))...)
	}
	slices.Sort(all)
	return strings.Join(all, " ")
}

func (r *rack) finish(place string) {
	r.mu.Lock()
	g := r.gates[place][0]
	r.gates[place] = r.gates[place][1:]
	r.mu.Unlock()
	g.open()
}

func needing(name string, memory int64, devices ...string) batching.QueueOptions {
	return batching.QueueOptions{Name: name, Needs: amounts{"memory": memory}, Devices: devices}
}

// firstFour runs the cases of Meta's Bistro.
func firstFour(t *testing.T, policy batching.Policy, withZ bool) string {
	t.Helper()
	r := newRack(t, batching.Options{Workers: 8, Devices: twoHosts(), Policy: policy})
	disable(t, r.Pool, "h1")
	disable(t, r.Pool, "h2")
	r.load(t, 4, batching.QueueOptions{Name: "X", Weight: 10})
	r.load(t, 4, batching.QueueOptions{Name: "Y", Weight: 1})
	if withZ {
		r.load(t, 1, batching.QueueOptions{Name: "Z", Weight: 100, Devices: []string{"h1/b"}})
	}
	enable(t, r.Pool, "h1")
	enable(t, r.Pool, "h2")
	return r.running()
}

func TestPoliciesPlaceBatchesOnDevices(t *testing.T) {
	bubble(t, "RoundRobin", func(t *testing.T) {
		require.Equal(t, "X@h1/a X@h2/a Y@h1/b Y@h2/b", firstFour(t, batching.RoundRobin(), false))
	})
	bubble(t, "Ranked", func(t *testing.T) {
		require.Equal(t, "X@h1/a X@h2/a X@h2/b Z@h1/b", firstFour(t, batching.Ranked(), true))
	})
	bubble(t, "LongTail", func(t *testing.T) {
		require.Equal(t, "X@h1/a X@h2/a X@h2/b Z@h1/b", firstFour(t, batching.LongTail(), true))
	})
	bubble(t, "Randomized", func(t *testing.T) {
		var all strings.Builder
		for seed := range uint64(100) {
			all.WriteString(firstFour(t, batching.Randomized(seed), false))
		}
		x, y := strings.Count(all.String(), "X"), strings.Count(all.String(), "Y")
		require.Equal(t, 400, x+y)
		require.InDelta(t, 360, x, 40)
		require.Positive(t, y)
	})
}

func TestWorkersDefaultToTheSlotsOfTheDevices(t *testing.T) {
	for _, c := range []struct {
		name string
		opts batching.Options
		want string
	}{
		{"one slot each", batching.Options{Devices: gpus("a", "b")}, "@a @b"},
		{"more than the CPUs", batching.Options{Devices: []batching.Device{{Name: "a", Limits: slotLimit(20)}}}, strings.Repeat("@a ", 19) + "@a"},
		{"a host's limit", batching.Options{Devices: []batching.Device{{Name: "h", Limits: slotLimit(2), Parts: gpus("a", "b", "c")}}}, "@h/a @h/b"},
		{"a host without one", batching.Options{Devices: []batching.Device{{Name: "h", Parts: gpus("a", "b")}}}, "@h/a @h/b"},
		{"fewer workers", batching.Options{Workers: 1, Devices: gpus("a", "b")}, "@a"},
		{"no devices", batching.Options{Workers: 1}, "@"},
	} {
		bubble(t, c.name, func(t *testing.T) {
			r := newRack(t, c.opts)
			r.load(t, 30, batching.QueueOptions{})
			require.Equal(t, c.want, r.running())
		})
	}
}

func TestABatchGoesToTheLeastBusyDeviceThatItMayUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRack(t, batching.Options{Devices: []batching.Device{
			{Name: "small", Limits: amounts{"memory": 1}},
			{Name: "other"},
			{Name: "h", Parts: []batching.Device{{Name: "a", Limits: slotLimit(4)}, {Name: "b", Limits: slotLimit(4)}}},
		}})
		r.load(t, 4, needing("X", 2, "small", "h"))
		require.Equal(t, "X@h/a X@h/a X@h/b X@h/b", r.running())
	})
}

func TestNeedsAreTakenAtEveryLevelOrAtNone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		limits := amounts{batching.Slots: 4, "memory": 8}
		r := newRack(t, batching.Options{Devices: []batching.Device{{
			Name: "h", Limits: amounts{"memory": 10},
			Parts: []batching.Device{{Name: "a", Limits: limits}, {Name: "b", Limits: limits}},
		}}})
		q := r.load(t, 1, needing("X", 3, "h/a"))
		require.Equal(t, amounts{"memory": 7}, freeOn(r.Pool, "h"))
		schedule(t, q, 1)
		require.Equal(t, amounts{"memory": 4}, freeOn(r.Pool, "h"))
		want := []batching.DeviceStats{
			{Path: "h", InService: true, Running: 2, Free: amounts{"memory": 4}},
			{Path: "h/a", InService: true, Running: 2, Free: amounts{batching.Slots: 2, "memory": 2}},
			{Path: "h/b", InService: true, Free: limits},
		}
		require.Equal(t, want, r.Devices())

		r.load(t, 1, needing("short-on-the-device", 3, "h/a"))
		require.Equal(t, want, r.Devices())
		r.load(t, 1, needing("short-on-the-host", 5, "h/b"))
		require.Equal(t, want, r.Devices())
	})
}

func TestNeedsAreGivenBackOnEveryWayOut(t *testing.T) {
	opts := batching.QueueOptions{MaxBatchSize: 2, Needs: amounts{"memory": 3, batching.Slots: 2}}
	test := func(name string, use func(*testing.T, *batching.Pool)) {
		bubble(t, name, func(t *testing.T) {
			limits := amounts{"memory": 3, batching.Slots: 2}
			p := newPool(t, batching.Options{
				Logger:  slog.New(slog.DiscardHandler),
				Devices: []batching.Device{{Name: "h", Limits: limits, Parts: []batching.Device{{Name: "a", Limits: limits}}}},
			})
			before := p.Devices()
			use(t, p)
			synctest.Wait()
			require.Equal(t, before, p.Devices())
			startDo(t.Context(), newBatcher(t, p, opts, negate), 1).requireValue(t, -1)
		})
	}
	for _, c := range append(slices.Clip(crashes), crash{name: "return", do: func() {}}) {
		test("BatchFunc/"+c.name, func(t *testing.T, p *batching.Pool) {
			startDo(t.Context(), newBatcher(t, p, opts, (&spy{then: c.do}).run), 1)
		})
		test("Process/"+c.name, func(t *testing.T, p *batching.Pool) {
			schedule(t, newQueue(t, p, opts, handle(func([]task) { c.do() })), 1)
		})
		test("lazy Split and Fail/"+c.name, func(t *testing.T, p *batching.Pool) {
			h := new(sink).handler(lazy)
			h.Fail = func(task, error) { c.do() }
			h.Split = func(task, []int) ([]task, error) {
				c.do()
				return nil, errBoom
			}
			schedule(t, newQueue(t, p, opts, h), 5)
		})
	}
	untilCancelled := func(ctx context.Context, _ []int) ([]int, error) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	test("the callers leave", func(t *testing.T, p *batching.Pool) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		startEach(ctx, newBatcher(t, p, opts, untilCancelled), upTo(5)...)
	})
	test("Shutdown gives up", func(t *testing.T, p *batching.Pool) {
		b := newBatcher(t, p, opts, untilCancelled)
		startEach(t.Context(), b, upTo(5)...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.ErrorIs(t, b.Shutdown(ctx), context.DeadlineExceeded)
	})
}

func TestABatchKeepsFillingWhileItWaitsForADevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Workers: 4, Devices: gpus("a")})
		g := occupy(t, p)
		var s spy
		startEach(t.Context(), newBatcher(t, p, batching.QueueOptions{}, s.run), 1, 2, 3)
		g.open()
		require.Equal(t, [][]int{{1, 2, 3}}, s.seen())
		require.Equal(t, "a", deviceOf(s.contexts.all()[0]))
	})
}

func TestAQueueThatCannotBePlacedHoldsNoWorkerAndBlocksNoOther(t *testing.T) {
	for name, policy := range builtinPolicies {
		bubble(t, name, func(t *testing.T) {
			limits := amounts{"memory": 10, batching.Slots: 2}
			r := newRack(t, batching.Options{Workers: 2, Policy: policy, Devices: []batching.Device{{
				Name: "h", Limits: slotLimit(2),
				Parts: []batching.Device{{Name: "a", Limits: limits}, {Name: "b", Limits: limits}},
			}}})
			r.load(t, 1, needing("first", 6, "h/a"))
			for i := range int64(6) {
				opts := needing("blocked", 5+i, "h/a")
				opts.Weight = 100
				r.load(t, 1, opts)
			}
			r.load(t, 3, needing("free", 1))
			for range 3 {
				require.Equal(t, "first@h/a free@h/b", r.running())
				r.finish("free@h/b")
			}
		})
	}
}

func TestLargeNeedsAreNotStarvedBySmallOnes(t *testing.T) {
	memory := amounts{"memory": 4, batching.Slots: 4}
	for _, c := range []struct {
		name    string
		devices []batching.Device
		large   amounts
	}{
		{"the memory of a device", []batching.Device{{Name: "a", Limits: memory}}, amounts{"memory": 4}},
		{"the slots of a device", []batching.Device{{Name: "a", Limits: memory}}, slotLimit(4)},
		{"either of two devices", []batching.Device{{Name: "a", Limits: memory}, {Name: "b", Limits: memory}}, amounts{"memory": 4}},
		{"the memory of a host", []batching.Device{{Name: "h", Limits: memory, Parts: gpus("a", "b", "c", "d")}}, amounts{"memory": 4}},
	} {
		for _, policy := range []string{"RoundRobin", "Weighted", "FairTime"} {
			bubble(t, policy+"/"+c.name, func(t *testing.T) {
				p := newPool(t, batching.Options{Devices: c.devices, Policy: builtinPolicies[policy]})
				for _, cost := range []time.Duration{7, 11, 13} { // so that they seldom end together
					small := newHog(1, cost*time.Millisecond)
					small.opts.Needs = amounts{"memory": 1}
					small.asQueue(t, p)
				}
				large := newBatcher(t, p, batching.QueueOptions{Needs: c.large}, negate)
				for range 3 {
					synctest.Sleep(50 * time.Millisecond)
					call := startDo(t.Context(), large, 1)
					synctest.Sleep(40 * time.Millisecond)
					call.requireValue(t, -1)
				}
			})
		}
	}
}

func TestAWaitingBatchKeepsOthersOnlyFromWhatItNeeds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRack(t, batching.Options{Devices: []batching.Device{{Name: "a", Limits: amounts{"memory": 10, batching.Slots: 4}}}})
		r.load(t, 1, needing("first", 5))
		ctx, leave := context.WithCancel(t.Context())
		startDo(ctx, newBatcher(t, r.Pool, needing("large", 8), negate), 1)
		r.load(t, 1, needing("small", 1))
		r.load(t, 1, needing("none", 0))
		require.Equal(t, "first@a none@a", r.running())
		leave()
		require.Equal(t, "first@a none@a small@a", r.running())
	})
}

func TestBadDevicesAreRefused(t *testing.T) {
	nested := func(levels int) (devices []batching.Device) {
		for range levels {
			devices = []batching.Device{{Name: "d", Parts: devices}}
		}
		return devices
	}
	many := make([]batching.Device, 4097)
	for i := range many {
		many[i].Name = fmt.Sprint(i)
	}
	for want, devices := range map[string][]batching.Device{
		`the name "" is empty or has a slash`:                                                gpus(""),
		`the name "a/b" is empty or has a slash`:                                             gpus("a/b"),
		`"h/a" appears twice`:                                                                {{Name: "h", Parts: gpus("a", "a")}},
		`"a": "slots" is 0, and must be at least 1`:                                          {{Name: "a", Limits: slotLimit(0)}},
		`"a": "memory" is -1, and must be at least 0`:                                        {{Name: "a", Limits: amounts{"memory": -1}}},
		`"4096" is past the limit of 4096 devices in 16 levels`:                              many,
		`"` + strings.Repeat("d/", 16) + `d" is past the limit of 4096 devices in 16 levels`: nested(17),
	} {
		_, err := batching.NewPool(batching.Options{Devices: devices})
		assert.EqualError(t, err, "batching: Options.Devices: "+want)
	}
	newPool(t, batching.Options{Devices: many[:4096]})
	newPool(t, batching.Options{Devices: nested(16)})
}

func TestNeedsThatCanNeverBeMetAreRefused(t *testing.T) {
	placed := newPool(t, batching.Options{Devices: []batching.Device{{
		Name: "h", Limits: amounts{"memory": 10},
		Parts: []batching.Device{{Name: "a", Limits: amounts{"memory": 4}}, {Name: "b", Limits: amounts{"memory": 16}}},
	}}})
	const over = ", which is over the limits of every device that the queue may use"
	for _, c := range []struct {
		pool *batching.Pool
		opts batching.QueueOptions
		want string
	}{
		{placed, needing("", 11), "Needs is map[memory:11]" + over},
		{placed, needing("", 5, "h/a"), "Needs is map[memory:5]" + over},
		{placed, batching.QueueOptions{Needs: slotLimit(2)}, "Needs is map[slots:2]" + over},
		{placed, batching.QueueOptions{Needs: slotLimit(0)}, `Needs: "slots" is 0, and must be at least 1`},
		{placed, needing("", -1), `Needs: "memory" is -1, and must be at least 0`},
		{placed, batching.QueueOptions{Needs: amounts{"ram": 1}}, `Needs: no device limits "ram"; the resources are ["slots" "memory"]`},
		{placed, needing("", 1, "h/a", "b"), `Devices: the pool has no device "b"`},
		{soloPool(t), needing("", 1), "Needs: the pool has no devices"},
		{soloPool(t), batching.QueueOptions{Devices: []string{"a"}}, `Devices: the pool has no device "a"`},
	} {
		_, err := batching.NewBatcher(c.pool, c.opts, negate)
		assert.EqualError(t, err, "batching: QueueOptions."+c.want)
	}
}

func TestAnUnknownDeviceCannotBeDisabledOrEnabled(t *testing.T) {
	for _, p := range []*batching.Pool{soloPool(t), newPool(t, batching.Options{Devices: twoHosts()})} {
		_, err := p.DisableDevice("a")
		require.EqualError(t, err, `batching: the pool has no device "a"`)
		require.EqualError(t, p.EnableDevice("a"), `batching: the pool has no device "a"`)
	}
	require.Empty(t, soloPool(t).Devices())
}

func TestADisabledDeviceFinishesItsBatchesAndStartsNoMore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRack(t, batching.Options{Devices: twoHosts()})
		r.load(t, 8, batching.QueueOptions{})
		idle, again := disable(t, r.Pool, "h1"), disable(t, r.Pool, "h1")
		r.finish("@h1/a")
		r.finish("@h2/a")
		require.Equal(t, "@h1/b @h2/a @h2/b", r.running())
		require.False(t, isIdle(idle))
		r.finish("@h1/b")
		require.True(t, isIdle(idle))
		require.True(t, isIdle(again))
		require.True(t, isIdle(disable(t, r.Pool, "h1/a")))

		enable(t, r.Pool, "h1/b")
		require.Equal(t, "@h2/a @h2/b", r.running(), "its host is still out")
		require.False(t, r.Devices()[2].InService)
		enable(t, r.Pool, "h1")
		require.Equal(t, "@h1/b @h2/a @h2/b", r.running())
	})
}

func TestACallbackMayDisableItsOwnDevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPool(t, batching.Options{Devices: gpus("a", "b")})
		var used journal[string]
		b := newBatcher(t, p, batching.QueueOptions{}, func(ctx context.Context, in []int) ([]int, error) {
			used.add(deviceOf(ctx))
			_, err := p.DisableDevice(deviceOf(ctx))
			return negated(in), err
		})
		last := startEach(t.Context(), b, 1, 2, 3)[2]
		require.False(t, last.returned())
		enable(t, p, "b")
		last.requireValue(t, -3)
		require.Equal(t, []string{"a", "b", "b"}, used.all())
	})
}

func TestDisablingAndEnablingUnderLoadLosesNothing(t *testing.T) {
	for name, policy := range builtinPolicies {
		bubble(t, name, func(t *testing.T) {
			p := newPool(t, batching.Options{Devices: twoHosts(), Policy: policy})
			paths := []string{"h1/a", "h1/b", "h2/a", "h2/b"}
			taken := make([]atomic.Bool, len(paths)) // by a batch, or for repair
			hold := func(path string) {
				flag := &taken[slices.Index(paths, path)]
				assert.False(t, flag.Swap(true), "%s is used twice", path)
				time.Sleep(time.Millisecond)
				flag.Store(false)
			}
			var calls []*pending[[]int]
			for _, devices := range [][]string{nil, {"h1"}, {"h2/a"}, {"h1/b", "h2/b"}} {
				b := newBatcher(t, p, batching.QueueOptions{MaxBatchSize: 2, Devices: devices}, func(ctx context.Context, in []int) ([]int, error) {
					hold(deviceOf(ctx))
					return negated(in), nil
				})
				calls = append(calls, startDoMany(t.Context(), b, upTo(100)...))
			}
			for i := range 60 {
				path := paths[i%len(paths)]
				<-disable(t, p, path)
				hold(path)
				enable(t, p, path)
			}
			require.NoError(t, p.Close())
			for _, call := range calls {
				call.requireValue(t, negated(upTo(100)))
			}
		})
	}
}

func TestCloseDoesNotWaitForADeviceThatMayNeverComeBack(t *testing.T) {
	for _, first := range []string{"DisableDevice", "Close"} {
		bubble(t, first+" first", func(t *testing.T) {
			p, err := batching.NewPool(batching.Options{Devices: gpus("a", "b")})
			require.NoError(t, err)
			g := occupy(t, p)
			var seen journal[string]
			pinned := batching.QueueOptions{Name: "pinned", Devices: []string{"a"}}
			schedule(t, newQueue(t, p, pinned, batching.Handler[task]{Process: func(ctx context.Context, _ *batching.Batch[task]) error {
				seen.add(fmt.Sprintf("%q, %v", deviceOf(ctx), ctx.Err()))
				return nil
			}}), 1)
			stranded := startDo(t.Context(), newBatcher(t, p, pinned, negate), 1)
			roaming := startDo(t.Context(), newBatcher(t, p, batching.QueueOptions{BatchTimeout: time.Hour}, negate), 2)

			if first == "DisableDevice" {
				disable(t, p, "a")
			}
			closing := startErr(p.Close)
			disable(t, p, "a")
			stranded.requireErr(t, batching.ErrAborted)
			roaming.requireValue(t, -2)
			require.Equal(t, []string{`"", context canceled`}, seen.all())
			require.False(t, closing.returned(), "a batch is still running")
			g.open()
			closing.requireErr(t, batching.ErrAborted)
			require.ErrorContains(t, closing.err, `queue "pinned" had work, and no device in service`)
		})
	}
}

func TestAQueueWithoutWorkClosesWithoutADevice(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRack(t, batching.Options{Devices: gpus("a")})
		q := r.load(t, 1, batching.QueueOptions{})
		disable(t, r.Pool, "a")
		closing := startErr(q.Close)
		r.finish("@a")
		closing.requireErr(t, nil)
	})
}

func TestShutdownWaitsForADevice(t *testing.T) {
	setUp := func(t *testing.T) (p *batching.Pool, call *pending[int], shutdown *pending[struct{}]) {
		t.Helper()
		p = newPool(t, batching.Options{Devices: gpus("a")})
		disable(t, p, "a")
		call = startDo(t.Context(), newBatcher(t, p, batching.QueueOptions{}, negate), 1)
		schedule(t, newQueue(t, p, batching.QueueOptions{}, new(sink).handler(unsplit)), 1)
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		t.Cleanup(cancel)
		shutdown = startErr(func() error { return p.Shutdown(ctx) })
		synctest.Sleep(time.Second)
		require.False(t, shutdown.returned())
		return p, call, shutdown
	}
	bubble(t, "that comes back", func(t *testing.T) {
		p, call, shutdown := setUp(t)
		enable(t, p, "a")
		call.requireValue(t, -1)
		shutdown.requireErr(t, nil)
	})
	bubble(t, "until its context ends", func(t *testing.T) {
		p, call, shutdown := setUp(t)
		synctest.Sleep(time.Minute)
		call.requireErr(t, batching.ErrAborted)
		shutdown.requireErr(t, context.DeadlineExceeded)
		require.Zero(t, p.Stats().Enqueued)
	})
}
