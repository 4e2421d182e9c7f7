package batching_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
	"github.com/batching/batching/internal/core"
)

var targetSeeds = flag.Uint64("target-seeds", 30, "how many random combinations with latency targets to try")

// A chit is one item or task, and what became of it.
type chit struct {
	size, key int

	mu               sync.Mutex
	ran, failed      int   // units that reached the model, and that Fail heard of without that
	err              error // that its caller got
	isTask, badSplit bool
}

// A chitPart is a chit or a piece of one.
type chitPart struct {
	*chit
	units int
}

func (p chitPart) Size() int { return p.units }

func (c *chit) note(f func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	f()
}

// A lottery is one pool with random queues, calls and interference. Its draws are
// all made on the test's goroutine.
type lottery struct {
	*rand.Rand
	t       *testing.T
	pool    *batching.Pool
	devices []string
	booths  []*booth
	chits   []*chit
	callers sync.WaitGroup
}

// A booth is one Queue or Batcher of a lottery.
type booth struct {
	opts         batching.QueueOptions
	sized, keyed bool
	splits       bool
	limit        int // the highest MaxBatchSize that it may be given
	cost         time.Duration
	send         func(ctx context.Context, chits []*chit, wait bool)
	control      interface {
		Flush()
		Reconfigure(batching.QueueOptions) error
		Shutdown(context.Context) error
		Stats() batching.Stats
	}
}

func oneOf[V any](l *lottery, values ...V) V { return values[l.IntN(len(values))] }

func (l *lottery) oneIn(n int) bool { return l.IntN(n) == 0 }

// drawChangeable draws the options that Reconfigure accepts.
func (l *lottery) drawChangeable(b *booth) batching.QueueOptions {
	o := b.opts
	o.MaxBatchSize, o.MaxBatchItems = oneOf(l, 4, 8, b.limit), oneOf(l, 0, 0, 4)
	o.MaxEnqueuedBatches, o.MaxInFlight, o.Weight = oneOf(l, 1, 3, 100), oneOf(l, 0, 0, 1, 2), oneOf(l, 0, 5)
	if o.LatencyTarget > 0 {
		o.LatencyTarget = oneOf(l, 1, 2*msec, 10*msec, 10*msec, 40*msec, time.Hour)
	}
	if o.AllowedSizes != nil {
		o.Rounding = oneOf(l, batching.PadUp, batching.CutDown, batching.Cheapest)
	}
	return o
}

func (l *lottery) addBooth(paced bool) {
	isQueue := l.oneIn(2)
	b := &booth{sized: isQueue || l.oneIn(2), keyed: l.oneIn(2), splits: isQueue && !l.oneIn(3), limit: 32}
	b.cost = oneOf(l, 0, msec/10, msec, 4*msec)
	b.opts = batching.QueueOptions{AllowedSizes: oneOf(l, nil, []int{2, 4, 8, 32}), SeparatePriorities: l.oneIn(3)}
	if paced {
		b.opts.LatencyTarget = 1
	}
	if b.sized && !b.splits {
		b.opts.PadToLongest, b.opts.BucketByLength = l.oneIn(3), l.oneIn(3)
	}
	if l.devices != nil && l.oneIn(3) {
		b.opts.Devices = []string{oneOf(l, l.devices...)}
	}
	if b.opts = l.drawChangeable(b); isQueue {
		l.asQueue(b)
	} else {
		l.asBatcher(b)
	}
	l.booths = append(l.booths, b)
}

// model checks a batch, notes that it ran, and takes its time. Key 3 is slow.
func (l *lottery) model(ctx context.Context, b *booth, parts []chitPart) {
	info, _ := batching.BatchInfoFromContext(ctx)
	size := 0
	for _, p := range parts[:info.Items] {
		p.note(func() { p.ran += p.units })
		size += p.units
		assert.True(l.t, !b.keyed || p.key == parts[0].key, "keys are mixed")
	}
	assert.Equal(l.t, size, info.Size)
	assert.True(l.t, size > 0 && size <= b.limit, "size %d", size)
	if time.Sleep(b.cost + b.cost*time.Duration(size+info.Padding)/4); parts[0].key == 3 {
		time.Sleep(20 * b.cost)
	}
}

func (l *lottery) asBatcher(b *booth) {
	var options []batching.BatcherOption[*chit]
	if b.sized {
		options = append(options, batching.WithSize(func(c *chit) int { return c.size }))
	}
	if b.keyed {
		options = append(options, batching.WithKey(func(c *chit) int { return c.key }))
	}
	batcher, err := batching.NewBatcher(l.pool, b.opts, func(ctx context.Context, in []*chit) ([]*chit, error) {
		var parts []chitPart
		for _, c := range in {
			parts = append(parts, chitPart{c, c.size})
		}
		l.model(ctx, b, parts)
		return in, nil
	}, options...)
	require.NoError(l.t, err)

	b.control, b.send = batcher, func(ctx context.Context, in []*chit, wait bool) {
		out, err := make([]*chit, 1), error(nil)
		switch {
		case len(in) == 1 && wait:
			out[0], err = batcher.Do(ctx, in[0])
		case len(in) == 1:
			out[0], err = batcher.TryDo(ctx, in[0])
		case wait:
			out, err = batcher.DoMany(ctx, in)
		default:
			out, err = batcher.TryDoMany(ctx, in)
		}
		var perItem *batching.BatchError
		for i, c := range in {
			if c.err = err; errors.As(err, &perItem) {
				c.err = perItem.Errs[i]
			}
			assert.True(l.t, c.err != nil || out[i] == c, "a result went astray")
		}
	}
}

func (l *lottery) asQueue(b *booth) {
	h := batching.Handler[chitPart]{
		Process: func(ctx context.Context, batch *batching.Batch[chitPart]) error {
			l.model(ctx, b, batch.Tasks())
			return nil
		},
		Fail: func(p chitPart, err error) {
			assert.True(l.t, isAny(err, batching.ErrTooLate, batching.ErrEvicted, errBoom), err)
			p.note(func() { p.failed += p.units })
			time.Sleep(b.cost / 4)
		},
	}
	if b.keyed {
		h.Key = func(p chitPart) string { return fmt.Sprint(p.key) }
	}
	if lazily := l.oneIn(2); b.splits {
		h.LazySplit, h.Split = lazily, func(whole chitPart, sizes []int) (parts []chitPart, err error) {
			if time.Sleep(time.Duration(whole.key) * b.cost); whole.badSplit {
				return nil, errBoom
			}
			for _, size := range sizes {
				parts = append(parts, chitPart{whole.chit, size})
			}
			return parts, nil
		}
	}
	q := newQueue(l.t, l.pool, b.opts, h)
	b.control, b.send = q, func(ctx context.Context, in []*chit, wait bool) {
		for _, c := range in {
			if c.isTask = true; wait {
				c.err = q.ScheduleWait(ctx, chitPart{c, c.size})
			} else {
				c.err = q.TrySchedule(ctx, chitPart{c, c.size})
			}
		}
	}
}

func isAny(err error, targets ...error) bool {
	return slices.ContainsFunc(targets, func(target error) bool { return errors.Is(err, target) })
}

func (l *lottery) call(b *booth) {
	chits := make([]*chit, oneOf(l, 1, 1, 1, 1, 3, 20))
	for i := range chits {
		c := &chit{size: 1, key: oneOf(l, 0, 0, 0, 0, 0, 1, 1, 1, 2, 2, 3), badSplit: l.oneIn(8)}
		if b.splits {
			c.size = oneOf(l, 1, 2, 3, 11)
		} else if b.sized {
			c.size = oneOf(l, 1, 1, 2, 4)
		}
		chits[i] = c
	}
	l.chits = append(l.chits, chits...)

	priority, wait := oneOf[batching.Priority](l, 0, 0, 0, 0, 0, 1, -1), l.oneIn(2)
	deadline, patience := oneOf(l, time.Hour, time.Hour, 1, 3*msec, 15*msec), oneOf(l, time.Hour, time.Hour, time.Hour, 2*msec)
	l.callers.Go(func() {
		ctx, cancel := context.WithTimeout(batching.WithPriority(context.Background(), priority), deadline)
		defer cancel()
		defer time.AfterFunc(patience, cancel).Stop()
		b.send(ctx, chits, wait)
	})
}

func (l *lottery) step() {
	switch b, n := oneOf(l, l.booths...), l.IntN(200); {
	case n < 4:
		b.control.Flush()
	case n < 8:
		if err := b.control.Reconfigure(l.drawChangeable(b)); err != nil {
			assert.ErrorIs(l.t, err, batching.ErrClosed)
		}
	case n < 11 && l.devices != nil:
		path := oneOf(l, l.devices...)
		_, err := l.pool.DisableDevice(path)
		require.NoError(l.t, err)
		l.callers.Go(func() {
			time.Sleep(20 * msec)
			assert.NoError(l.t, l.pool.EnableDevice(path))
		})
	case n == 11 && l.oneIn(2):
		ctx := within(l.t, oneOf(l, msec, time.Hour))
		l.callers.Go(func() { _ = b.control.Shutdown(ctx) })
	case n < 90:
		time.Sleep(oneOf(l, msec/10, msec/10, msec, msec, 10*msec))
	default:
		l.call(b)
	}
}

// audit checks, once the pool is closed, that each chit met just one fate.
func (l *lottery) audit() {
	for _, c := range l.chits {
		want := 0
		switch {
		case c.err == nil:
			want = c.size
		case isAny(c.err, context.Canceled, context.DeadlineExceeded, batching.ErrAborted) && !c.isTask:
			want = min(c.ran, c.size)
		}
		require.Equal(l.t, want, c.ran+c.failed, "%+v", c)
	}
	all := l.pool.Stats()
	assert.Equal(l.t, int64(len(l.chits)), all.Accepted+all.Refused.Total())
	assert.Zero(l.t, all.Enqueued+all.Waiting+all.Running)
	for _, b := range l.booths {
		if st := b.control.Stats(); b.opts.LatencyTarget > 0 {
			assert.Equal(l.t, st.Items, st.OnTime+st.Late)
		}
	}
}

func TestRandomCombinationsAccountForEveryCall(t *testing.T) {
	defer core.Checking.Store(core.Checking.Swap(true))
	policies := everyPolicy()
	names := slices.Sorted(maps.Keys(policies))
	for seed := range *targetSeeds {
		bubble(t, fmt.Sprint(seed), func(t *testing.T) {
			l := &lottery{Rand: rand.New(rand.NewPCG(seed, 0)), t: t}
			opts := batching.Options{Workers: oneOf(l, 1, 2, 5), Policy: policies[oneOf(l, names...)], Logger: slog.New(slog.DiscardHandler)}
			if l.oneIn(3) {
				l.devices, opts.Devices = []string{"a", "b"}, []batching.Device{{Name: "a"}, {Name: "b", Limits: slotLimit(2)}}
			}
			l.pool = newPool(t, opts)
			for i := range 1 + l.IntN(3) {
				l.addBooth(i == 0 || !l.oneIn(3))
			}
			for range 250 {
				l.step()
			}
			if l.oneIn(2) { // Close must not be what gets them answered
				l.callers.Wait()
				synctest.Sleep(2 * time.Hour)
				assert.Zero(t, l.pool.Stats().Enqueued)
			}
			if err := l.pool.Shutdown(within(t, time.Hour)); l.devices == nil || !errors.Is(err, batching.ErrAborted) {
				require.NoError(t, err)
			}
			l.callers.Wait()
			l.audit()
		})
	}
}
