package main

import (
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/examples/internal/mnist"
)

func TestReportJudgesBothSidesOnTheSameImages(t *testing.T) {
	unbatched := result{elapsed: time.Second, meanBatchSize: 1, replies: []reply{
		{0, mnist.Match{Digit: 7}, 40 * time.Millisecond},
		{1, mnist.Match{Digit: 9}, 30 * time.Millisecond},
	}}
	batched := result{elapsed: time.Second / 2, meanBatchSize: 3, replies: []reply{
		{0, mnist.Match{Digit: 7}, 3 * time.Millisecond},
		{1, mnist.Match{Digit: 9}, time.Millisecond},
		{2, mnist.Match{Digit: 1}, 2 * time.Millisecond},
	}}
	var out strings.Builder
	require.NoError(t, report(&out, []uint8{7, 2, 1}, unbatched, batched))
	assert.Equal(t, `                    unbatched    batched
requests a second           2          6
p50 latency, ms          30.0        2.0
p99 latency, ms          40.0        3.0
mean batch size           1.0        3.0
accuracy, %              50.0       50.0

Batching gave 3.0x the throughput.
Answers were identical on all 2 images that both sides classified.
`, out.String())
}

func TestReportFailsIfAnyAnswerDiffers(t *testing.T) {
	same, other := reply{match: mnist.Match{Distance: 1}}, reply{match: mnist.Match{Distance: 2}}
	err := report(io.Discard, []uint8{0}, result{replies: []reply{same}}, result{replies: []reply{other, same}})
	assert.ErrorContains(t, err, "answers differ: image 0")
}
