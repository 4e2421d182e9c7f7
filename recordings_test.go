package batching_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/batching/batching"
)

// A recording is a line of testdata/tensorflow-batches.jsonl.
type recording struct {
	Split              bool
	MaxBatchSize       int `json:"max_batch_size"`
	MaxTaskSize        int `json:"max_task_size"`
	MaxEnqueuedBatches int `json:"max_enqueued_batches"`
	Steps              []struct {
		Size, Enqueued, Capacity int
		Result                   string
	}
	Batches [][]int
}

func TestBatchesMatchTensorFlowsRecordings(t *testing.T) {
	data, err := os.ReadFile("testdata/tensorflow-batches.jsonl")
	require.NoError(t, err)
	lines := 0
	for line := range bytes.Lines(data) {
		lines++
		var r recording
		require.NoError(t, json.Unmarshal(line, &r))
		modes := []splitMode{unsplit}
		if r.Split {
			modes = []splitMode{eager, lazy}
		}
		for _, m := range modes {
			bubble(t, fmt.Sprintf("line %d/%s", lines, m), func(t *testing.T) { r.replay(t, m) })
		}
	}
	require.Equal(t, 200, lines)
}

func (r recording) replay(t *testing.T, m splitMode) {
	t.Helper()
	p, g := busyPool(t)
	var got sink
	q := newQueue(t, p, batching.QueueOptions{
		MaxBatchSize:       r.MaxBatchSize,
		MaxTaskSize:        r.MaxTaskSize,
		MaxEnqueuedBatches: r.MaxEnqueuedBatches,
	}, got.handler(m))

	results := map[string]error{"ok": nil, "full": batching.ErrQueueFull, "too_large": batching.ErrTaskTooLarge}
	for i, step := range r.Steps {
		require.ErrorIs(t, q.Schedule(task{size: step.Size}), results[step.Result], "step %d", i)
		require.Equal(t, step.Enqueued, q.NumEnqueued(), "step %d", i)
		require.Equal(t, step.Capacity, q.Capacity(), "step %d", i)
	}
	g.open()
	require.NoError(t, q.Close())
	require.Equal(t, r.Batches, append([][]int{}, got.sizes()...))
}
