package batching_test

import (
	"context"
	"runtime"
	"testing"
	"testing/synctest"
	"time"
	"weak"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// A payload is a task, input or result whose collection a test can see.
type payload [64]byte

func (*payload) Size() int { return 1 }

// A census makes payloads, and counts those that are still reachable.
type census struct{ journal[weak.Pointer[payload]] }

func (c *census) make() *payload {
	p := new(payload)
	c.add(weak.Make(p))
	return p
}

func (c *census) alive() (n int) {
	synctest.Wait()
	runtime.GC()
	for _, p := range c.all() {
		if p.Value() != nil {
			n++
		}
	}
	return n
}

func (c *census) batcher(t *testing.T, p *batching.Pool) *batching.Batcher[*payload, *payload] {
	t.Helper()
	b, err := batching.NewBatcher(p, batching.QueueOptions{MaxBatchSize: 5, MaxEnqueuedBatches: 2, BatchTimeout: time.Second},
		func(_ context.Context, in []*payload) ([]*payload, error) {
			out := make([]*payload, len(in))
			for i := range out {
				out[i] = c.make()
			}
			return out, nil
		})
	require.NoError(t, err)
	return b
}

func TestIdleWorkersHoldNoFinishedWork(t *testing.T) {
	bubble(t, "Queue", func(t *testing.T) {
		var c census
		h := handle(func([]*payload) {})
		h.Fail = func(*payload, error) {}
		q := newQueue(t, soloPool(t), pairs, h)
		for range 4 {
			require.NoError(t, q.Schedule(c.make()))
		}
		assert.Zero(t, c.alive())
	})
	bubble(t, "Batcher", func(t *testing.T) {
		var c census
		b := c.batcher(t, soloPool(t))
		_, err := b.DoMany(t.Context(), []*payload{c.make(), c.make()})
		require.NoError(t, err)
		_, err = b.Do(t.Context(), c.make())
		require.NoError(t, err)
		assert.Zero(t, c.alive())
	})
}

func TestCancelledItemsAreFreedWhileWorkersAreBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c census
		p, _ := busyPool(t)
		b := c.batcher(t, p)
		doomed, cancel := context.WithCancel(t.Context())
		for n := range 20 {
			ctx := doomed
			if n%5 == 0 {
				ctx = t.Context()
			}
			start(func() (*payload, error) { return b.Do(ctx, c.make()) })
		}
		cancel()
		assert.Equal(t, 4, c.alive())
	})
}
