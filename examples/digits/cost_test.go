package main

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/examples/internal/mnist"
)

func TestLargestBatchFitsTheLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cost := func(size int) time.Duration { return time.Duration(10+size) * time.Millisecond }
		d := demo{version: "v", versions: map[string]model{"v": func(ctx context.Context, images []mnist.Image) ([]mnist.Match, error) {
			time.Sleep(cost(len(images)))
			return instant(ctx, images)
		}}}
		for limit, want := range map[time.Duration]int{0: 1, cost(5): 5, cost(32): 32, cost(100): 100, time.Hour: 128} {
			size, took, err := d.largestBatch(t.Context(), limit)
			require.NoError(t, err)
			assert.Equal(t, want, size)
			assert.Equal(t, cost(want), took)
		}
	})
}
