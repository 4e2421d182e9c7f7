package pipeline_test

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/pipeline"
)

func TestStreamKeepsOrderWhenChunksOvertake(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := staging(t, pipeline.Options{ChunkSize: 3, ChunksInFlight: 4}, intStage(func(_ context.Context, in []int) ([]int, error) {
			assert.Len(t, in, 3, "a fast source fills its chunks")
			<-time.After(time.Duration(100-in[0]) * time.Second)
			return in, nil
		}))
		stream := g.Stream(t.Context(), upTo(30))
		for range 2 {
			vals, _ := unzip(stream)
			assert.Equal(t, ints(30), vals)
		}
	})
}

func TestStalledReaderStopsTheSource(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(16))
	for want, opts := range map[int64]pipeline.Options{100_000: {}, 40: {ChunkSize: 10, ChunksInFlight: 3}} {
		synctest.Test(t, func(t *testing.T) {
			var read atomic.Int64
			for _, err := range mapping(t, opts, double).Stream(t.Context(), endless(&read)) {
				require.NoError(t, err)
				<-time.After(time.Hour)
				break
			}
			assert.Equal(t, want, read.Load())
		})
	}
}

func TestSlowSourcesRowsDoNotWaitForAChunk(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		next := make(chan int, 1)
		next <- 0
		sent := time.Now()
		for x, err := range mapping(t, pipeline.Options{}, identity).Stream(t.Context(), fromChan(next)) {
			require.NoError(t, err)
			assert.Equal(t, pipeline.Linger, time.Since(sent))
			if sent = time.Now(); x < 20 {
				next <- x + 1
			} else {
				close(next)
			}
		}
	})
}

func TestRowsStartWhileEarlierChunksRunAndGatherWhenNoneCan(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		gate, source := newGate(), make(chan int)
		go func() {
			defer close(source)
			for x := range 10 {
				source <- x
				<-time.After(time.Second)
			}
			assert.Equal(t, 2, gate.held())
			close(gate.open)
			assert.Equal(t, 3, gate.held(), "the other rows go as one chunk, with no help from the source")
		}()
		vals, _ := unzip(staging(t, pipeline.Options{ChunksInFlight: 2}, gate).Stream(t.Context(), fromChan(source)))
		assert.Equal(t, ints(10), vals)
	})
}

func TestLeavingTheLoopStopsEverything(t *testing.T) {
	leave := map[string]func(){"break": func() {}, "panic": crashes["panic"], "Goexit": runtime.Goexit}
	for name, leave := range leave {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				var running atomic.Int64
				g := staging(t, pipeline.Options{ChunkSize: 2}, intStage(func(ctx context.Context, in []int) ([]int, error) {
					running.Add(1)
					defer running.Add(-1)
					if in[0] > 0 {
						<-ctx.Done()
					}
					return in, nil
				}))
				sourceEnded := false
				source := func(yield func(int) bool) {
					endless(new(atomic.Int64))(yield)
					sourceEnded = true
				}
				began, ended := time.Now(), make(chan struct{})
				go func() {
					defer close(ended)
					defer func() { assert.Equal(t, name == "panic", recover() != nil) }()
					for _, err := range g.Stream(t.Context(), source) {
						assert.NoError(t, err)
						synctest.Wait()
						leave()
						break
					}
				}()
				<-ended
				assert.True(t, sourceEnded)
				assert.Zero(t, running.Load())
				assert.Zero(t, time.Since(began))
			})
		})
	}
}

func TestBlockedSourceDoesNotHoldTheReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var calls atomic.Int64
		source := make(chan int, 1)
		source <- 1
		var left time.Time
		for _, err := range mapping(t, pipeline.Options{}, counted(&calls)).Stream(t.Context(), fromChan(source)) {
			require.NoError(t, err)
			left = time.Now()
			break
		}
		assert.Equal(t, pipeline.SourceGrace, time.Since(left))

		source <- 2 // its next yield ends it, or the bubble would not end
		<-time.After(time.Hour)
		assert.EqualValues(t, 1, calls.Load())
	})
}

func TestCancelledStreamEndsWithTheError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := mapping(t, pipeline.Options{ChunkSize: 10}, identity)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		var errs []error
		for x, err := range g.Stream(ctx, endless(new(atomic.Int64))) {
			if errs = append(errs, err); x == 1 {
				cancel()
			}
		}
		assert.Equal(t, []error{nil, nil, context.Canceled}, errs)

		silent := make(chan int)
		defer close(silent)
		ctx, cancel = context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		_, errs = unzip(g.Stream(ctx, fromChan(silent)))
		assert.Equal(t, []error{context.DeadlineExceeded}, errs)
	})
}

func TestCrashedSourceEndsTheStreamAfterItsRows(t *testing.T) {
	eachCrash(t, func(t *testing.T, crash func()) {
		t.Helper()
		g := mapping(t, pipeline.Options{ChunkSize: 2, ChunksInFlight: 1}, identity)
		vals, errs := unzip(g.Stream(t.Context(), func(yield func(int) bool) {
			upTo(5)(yield)
			crash()
		}))
		require.Equal(t, append(ints(5), 0), vals)
		assert.Equal(t, make([]error, 5), errs[:5])
		assertCrashed(t, "input0", errs[5])
	})
}

func TestEmptyAndNilInputs(t *testing.T) {
	g := mapping(t, pipeline.Options{}, double)
	got, err := g.DoMany(t.Context(), nil)
	require.NoError(t, err)
	assert.Empty(t, got)
	_, errs := unzip(g.Stream(t.Context(), upTo(0)))
	assert.Empty(t, errs)
	_, errs = unzip(g.Stream(t.Context(), nil))
	require.Len(t, errs, 1)
	assert.ErrorContains(t, errs[0], "the source is nil")
}

// The source wakes at the very instants at which the feed's timer fires.
func TestNoRowIsLostToTheTimer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const rows = 3000
		g := mapping(t, pipeline.Options{ChunkSize: 23, ChunksInFlight: 2}, identity)
		vals, _ := unzip(g.Stream(t.Context(), func(yield func(int) bool) {
			for x := 0; x < rows && yield(x); x++ {
				if x%17 == 0 {
					<-time.After(pipeline.Linger)
				}
			}
		}))
		assert.Equal(t, ints(rows), vals)
	})
}
