package batchingnats_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/trace"

	"github.com/batching/batching"
	batchingnats "github.com/batching/batching/contrib/nats"
	"github.com/batching/batching/contrib/nats/internal/natstest"
	"github.com/batching/batching/pipeline"
)

func TestRequestsOfManyClientsFillOneBatch(t *testing.T) {
	ns := startNATS(t)
	b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: 8, BatchTimeout: time.Hour}, negate)
	serve(t, ns, negator, b, batchingnats.ServerOptions{})
	var callers sync.WaitGroup
	for i := range 5 {
		c := connect(t, ns, negator, batchingnats.ClientOptions{})
		callers.Go(func() {
			out, err := c.Do(t.Context(), i)
			assert.Equal(t, answer{-i, nil}, answer{out, err})
		})
	}
	in, want := upTo(3)
	out, err := connect(t, ns, negator, batchingnats.ClientOptions{}).DoMany(t.Context(), in)
	require.NoError(t, err)
	assert.Equal(t, want, out)
	callers.Wait()
	assert.EqualValues(t, 1, b.Stats().Batches.Total())
}

var errUnknownWord = errors.New("unknown word")

// fussy fails in a way of its own for some inputs.
func fussy(_ context.Context, in []string) ([]string, error) {
	errs := make([]error, len(in))
	for i, word := range in {
		switch word {
		case "panic":
			panic(errUnknownWord)
		case "goexit":
			runtime.Goexit()
		case "short":
			return nil, nil
		case "whole":
			return nil, errors.New("out of memory")
		case "full":
			errs[i] = batching.ErrQueueFull
		case "sentinel":
			errs[i] = errUnknownWord
		case "wrapped":
			errs[i] = fmt.Errorf("token 3: %w, and %w", errUnknownWord, context.Canceled)
		}
	}
	return in, &batching.BatchError{Errs: errs}
}

// traits describes all that a caller can ask of an error.
func traits(err error) (all []string) {
	if err == nil {
		return nil
	}
	all = append(all, err.Error())
	for _, target := range []error{
		errUnknownWord, context.Canceled, batching.ErrQueueFull, batching.ErrTaskTooLarge, batching.ErrInvalidSize, batching.ErrClosed,
	} {
		all = append(all, fmt.Sprint(errors.Is(err, target), err == target)) //nolint:errorlint // identity is a trait too
	}
	if p := (*batching.PanicError)(nil); errors.As(err, &p) {
		all = append(all, fmt.Sprint("panic ", p.Value))
	}
	if n := (*pipeline.NodeError)(nil); errors.As(err, &n) {
		all = append(append(all, "node "+n.Node), traits(n.Err)...)
	}
	if b := (*batching.BatchError)(nil); errors.As(err, &b) {
		for i, err := range b.Errs {
			all = append(append(all, fmt.Sprint("item ", i)), traits(err)...)
		}
	}
	return all
}

func TestResultsAndErrorsAreThoseOfTheLocalStage(t *testing.T) {
	b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: 1}, fussy, batching.WithSize(func(word string) int {
		if word == "unmeasurable" {
			panic("no size")
		}
		return map[string]int{"huge": 2, "negative": -1}[word]
	}))
	input := pipeline.Input[string]()
	graph, err := pipeline.Build(input, pipeline.Via(input, b).Named("fussy"), pipeline.Options{})
	require.NoError(t, err)
	words := strings.Fields("fine panic goexit short whole full sentinel wrapped huge negative unmeasurable fine")
	model := batchingnats.Model[string, string]{Name: "fussy", Errors: []error{errUnknownWord}}

	for name, local := range map[string]interface {
		pipeline.Stage[string, string]
		Do(context.Context, string) (string, error)
	}{"batcher": b, "graph": graph} {
		t.Run(name, func(t *testing.T) {
			c := remote(t, model, local)
			for _, word := range words {
				want, wantErr := local.Do(t.Context(), word)
				got, err := c.Do(t.Context(), word)
				assert.Equal(t, want, got, word)
				assert.Equal(t, traits(wantErr), traits(err), word)
			}
			for _, in := range [][]string{{}, {"fine"}, {"sentinel"}, {"huge"}, words} {
				want, wantErr := local.DoMany(t.Context(), in)
				got, err := c.DoMany(t.Context(), in)
				assert.Equal(t, want, got, in)
				assert.Equal(t, traits(wantErr), traits(err), in)
			}
		})
	}
}

func TestModelsOwnQueueFullIsNotTakenForARefusal(t *testing.T) {
	b := soloBatcher(t, batching.QueueOptions{}, func(context.Context, []int) ([]int, error) { return nil, batching.ErrQueueFull })
	_, err := remote(t, negator, b).Do(t.Context(), 1)
	require.ErrorIs(t, err, batching.ErrQueueFull)
	assert.EqualValues(t, 1, b.Stats().Items, "it ran once")
}

func TestStackOfAPanicStaysOnTheServer(t *testing.T) {
	ns, log := startNATS(t), new(logbook)
	serve(t, ns, texts, soloBatcher(t, batching.QueueOptions{}, fussy), batchingnats.ServerOptions{Logger: slog.New(slog.NewTextHandler(log, nil))})
	wire := natstest.Connect(t, ns)
	replies, err := wire.SubscribeSync("_INBOX.>")
	require.NoError(t, errors.Join(err, wire.Flush()))

	_, err = connect(t, ns, texts, batchingnats.ClientOptions{}).DoMany(t.Context(), []string{"panic", "b", "c"})
	var p *batching.PanicError
	require.ErrorAs(t, err, &p)
	assert.Equal(t, &batching.PanicError{Value: "unknown word"}, p)
	reply, err := replies.NextMsgWithContext(t.Context())
	require.NoError(t, err)
	assert.NotContains(t, string(reply.Data), "client_test.go")
	assert.Contains(t, log.String(), "client_test.go")
	assert.Equal(t, 1, strings.Count(log.String(), "\n"), "one line for the batch")
}

func TestStageThatBreaksTheRulesFailsOnlyItsRequest(t *testing.T) {
	c := remote(t, texts, stageFunc[string, string](fussy))
	for word, want := range map[string]string{"panic": "unknown word", "goexit": "Goexit", "short": "0 results for 1 inputs"} {
		_, err := c.Do(t.Context(), word)
		assert.ErrorContains(t, err, want)
	}
	_, err := c.Do(t.Context(), "fine")
	assert.NoError(t, err)
}

func TestDeadlinePriorityAndTraceTravel(t *testing.T) {
	seen := make(chan context.Context, 1)
	c := remote(t, negator, stageFunc[int, int](func(ctx context.Context, in []int) ([]int, error) {
		seen <- ctx
		return in, nil
	}))
	state, err := trace.ParseTraceState("vendor=value")
	require.NoError(t, err)
	span := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID{1}, SpanID: trace.SpanID{2}, TraceFlags: trace.FlagsSampled, TraceState: state,
	})
	deadline := time.Now().Add(time.Hour)
	ctx, cancel := context.WithDeadline(batching.WithPriority(trace.ContextWithSpanContext(t.Context(), span), -7), deadline)
	defer cancel()

	for _, call := range []func(context.Context) error{
		func(ctx context.Context) error { _, err := c.Do(ctx, 1); return err },
		func(ctx context.Context) error { _, err := c.DoMany(ctx, []int{1, 2}); return err },
	} {
		require.NoError(t, call(ctx))
		there := <-seen
		got, _ := there.Deadline()
		assert.WithinRange(t, got, deadline, deadline.Add(time.Minute))
		assert.EqualValues(t, -7, batching.PriorityFromContext(there))
		assert.True(t, span.WithRemote(true).Equal(trace.SpanContextFromContext(there)))

		require.NoError(t, call(t.Context()))
		_, hasDeadline := (<-seen).Deadline()
		assert.False(t, hasDeadline)
	}
}

func TestCallerLeavesWithItsContextAndItsItemAtTheDeadline(t *testing.T) {
	model := newBrake(t)
	b := soloBatcher(t, batching.QueueOptions{MaxBatchSize: 1}, model.negate)
	c := remote(t, negator, b)
	ctx, cancel := context.WithCancel(t.Context())
	running := startDo(ctx, c, 1)
	<-model.entered
	cancel()
	assert.Equal(t, answer{0, context.Canceled}, <-running)

	ctx, cancel = context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	out, err := c.DoMany(ctx, make([]int, 1000))
	assert.Nil(t, out)
	assert.Equal(t, context.DeadlineExceeded, err)
	eventually(t, func() bool { return b.NumEnqueued() == 0 })
}

func TestClientIsAStageOfAPipeline(t *testing.T) {
	c := remote(t, negator, soloBatcher(t, batching.QueueOptions{MaxBatchSize: 4}, negate))
	input := pipeline.Input[int]()
	graph, err := pipeline.Build(input, pipeline.Via(pipeline.Via(pipeline.Via(input, c), c), c), pipeline.Options{ChunkSize: 300})
	require.NoError(t, err)
	in, want := upTo(2000)
	out, err := graph.DoMany(t.Context(), in)
	require.NoError(t, err)
	assert.Equal(t, want, out)
}

// raw sends a text as it is.
var raw = batchingnats.Codec[string]{
	Encode: func(s string) ([]byte, error) { return []byte(s), nil },
	Decode: func(data []byte) (string, error) { return string(data), nil },
}

func TestChunksFitThePayloadLimitInBothDirections(t *testing.T) {
	const limit = 4096
	ns := natstest.Start(t, server.Options{MaxPayload: limit})
	model := batchingnats.Model[string, string]{Name: "tripler", Inputs: raw, Outputs: raw}
	triple := func(_ context.Context, in []string) (out []string, _ error) {
		for _, s := range in {
			out = append(out, s+s+s)
		}
		return out, nil
	}
	for range 2 {
		serve(t, ns, model, soloBatcher(t, batching.QueueOptions{MaxBatchSize: 8}, triple), batchingnats.ServerOptions{})
	}
	c := connect(t, ns, model, batchingnats.ClientOptions{})
	ctx, cancel := context.WithDeadline(batching.WithPriority(t.Context(), math.MinInt8), time.Now().AddDate(1000, 0, 0))
	defer cancel()

	// Around each limit, an item must have its result or the error of that limit.
	check := func(in, out string, err error) {
		switch size := len(in); {
		case errors.Is(err, batchingnats.ErrRequestTooLarge):
			assert.Greater(t, size, limit-340)
		case errors.Is(err, batchingnats.ErrReplyTooLarge):
			assert.Greater(t, 3*size, limit-100)
		case assert.NoError(t, err):
			assert.Equal(t, in+in+in, out)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	var in []string
	for i := range 3000 {
		size := []int{random.IntN(3), random.IntN(200), limit/3 - 40 + random.IntN(50), limit - 360 + random.IntN(380)}[random.IntN(4)]
		in = append(in, strings.Repeat(string(rune('a'+i%26)), size))
	}
	out, err := c.DoMany(ctx, in)
	var perItem *batching.BatchError
	require.ErrorAs(t, err, &perItem)
	require.ErrorIs(t, err, batchingnats.ErrRequestTooLarge)
	require.ErrorIs(t, err, batchingnats.ErrReplyTooLarge)
	for i := range in {
		check(in[i], out[i], perItem.Errs[i])
	}
	for _, s := range in[:300] {
		out, err := c.Do(ctx, s)
		check(s, out, err)
	}
}

func TestValueThatTheCodecCannotTakeFailsAlone(t *testing.T) {
	ns := startNATS(t)
	serve(t, ns, batchingnats.Model[int8, float64]{Name: "inverse"},
		soloBatcher(t, batching.QueueOptions{}, func(_ context.Context, in []int8) (out []float64, _ error) {
			for _, n := range in {
				out = append(out, 4/float64(n))
			}
			return out, nil
		}), batchingnats.ServerOptions{})
	c := connect(t, ns, batchingnats.Model[float64, int]{Name: "inverse"}, batchingnats.ClientOptions{})

	in := []float64{2, math.NaN(), 1000, 0, 8, 4}
	want := []string{"", "encoding the input", "decoding the input", "encoding the result", "decoding the result", ""}
	out, err := c.DoMany(t.Context(), in)
	var perItem *batching.BatchError
	require.ErrorAs(t, err, &perItem)
	assert.Equal(t, []int{2, 0, 0, 0, 0, 1}, out)
	for i, cause := range want {
		_, alone := c.Do(t.Context(), in[i])
		for _, err := range []error{perItem.Errs[i], alone} {
			if cause == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, batchingnats.ErrCodec)
				assert.ErrorContains(t, err, cause)
			}
		}
	}
}

func TestCodecThatCrashesLosesNoItemSilently(t *testing.T) {
	model := batchingnats.Model[string, string]{Name: "echo", Inputs: raw, Outputs: raw}
	model.Outputs.Decode = func(data []byte) (string, error) {
		_, _ = fussy(t.Context(), []string{string(data)})
		return string(data), nil
	}
	ns := startNATS(t)
	serve(t, ns, model, stageFunc[string, string](func(_ context.Context, in []string) ([]string, error) { return in, nil }), batchingnats.ServerOptions{})
	c := connect(t, ns, model, batchingnats.ClientOptions{ChunkSize: 2, ChunksInFlight: 1})

	out, err := c.DoMany(t.Context(), []string{"panic", "a", "goexit", "b", "c"})
	var perItem *batching.BatchError
	require.ErrorAs(t, err, &perItem)
	assert.Equal(t, []string{"", "a", "", "", ""}, out)
	assert.ErrorIs(t, perItem.Errs[0], batchingnats.ErrCodec)
	assert.ErrorContains(t, perItem.Errs[3], "Goexit")
	assert.ErrorContains(t, perItem.Errs[4], "not sent")
}

func TestNamesReachOnlyTheirOwnModel(t *testing.T) {
	ns := startNATS(t)
	names := []string{"a", "A", "*", ">", "a.>", "a.b", "a_2Eb", "a b", "a\r\nPUB x 0\r\n", "\xff", "模型/v1.2", strings.Repeat(".", 256)}
	for i, name := range names {
		serve(t, ns, batchingnats.Model[int, int]{Name: name}, stageFunc[int, int](func(context.Context, []int) ([]int, error) {
			return []int{i}, nil
		}), batchingnats.ServerOptions{})
	}
	for i, name := range names {
		c := connect(t, ns, batchingnats.Model[int, int]{Name: name}, batchingnats.ClientOptions{})
		for range 10 {
			assert.Equal(t, answer{i, nil}, <-startDo(t.Context(), c, 0), "%q", name)
		}
	}
	for _, other := range []batchingnats.Model[int, int]{{Name: "b"}, {Name: "a", Prefix: "tenant.x"}} {
		_, err := connect(t, ns, other, batchingnats.ClientOptions{}).Do(t.Context(), 0)
		assert.ErrorIs(t, err, batchingnats.ErrNoServer)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	type model = batchingnats.Model[string, string]
	nc, stage := natstest.Connect(t, startNATS(t)), stageFunc[string, string](fussy)
	for field, models := range map[string][]model{
		"Model.Name":    {{}, {Name: strings.Repeat("n", 257)}},
		"Model.Prefix":  {{Name: "m", Prefix: "a.*"}, {Name: "m", Prefix: ">"}, {Name: "m", Prefix: "a..b"}, {Name: "m", Prefix: "a b"}},
		"Model.Outputs": {{Name: "m", Outputs: batchingnats.Codec[string]{Encode: raw.Encode}}},
		"Model.Errors":  {{Name: "m", Errors: []error{nil}}},
	} {
		for _, m := range models {
			_, err := m.Serve(nc, stage, batchingnats.ServerOptions{})
			assert.ErrorContains(t, err, field)
			_, err = m.NewClient(nc, batchingnats.ClientOptions{})
			assert.ErrorContains(t, err, field)
		}
	}
	for field, opts := range map[string]batchingnats.ClientOptions{
		"MaxSilence": {MaxSilence: time.Millisecond}, "ChunkSize": {ChunkSize: 1 << 20}, "ChunksInFlight": {ChunksInFlight: -1},
		"BytesInFlight": {BytesInFlight: -1},
	} {
		_, err := texts.NewClient(nc, opts)
		assert.ErrorContains(t, err, "ClientOptions."+field)
	}
	for field, opts := range map[string]batchingnats.ServerOptions{"MaxItems": {MaxItems: -1}, "MaxBytes": {MaxBytes: -1}} {
		_, err := texts.Serve(nc, stage, opts)
		assert.ErrorContains(t, err, "ServerOptions."+field)
	}
	_, err := texts.NewClient(nil, batchingnats.ClientOptions{})
	assert.ErrorContains(t, err, "connection is nil")
	_, err = texts.Serve(nc, nil, batchingnats.ServerOptions{})
	assert.ErrorContains(t, err, "stage is nil")
}

func TestTextThatJSONWouldChangeIsRefused(t *testing.T) {
	_, err := remote(t, texts, stageFunc[string, string](fussy)).Do(t.Context(), "caf\xe9")
	assert.ErrorIs(t, err, batchingnats.ErrCodec)
	assert.ErrorContains(t, err, "UTF-8")
}

// An incrementer has the methods of its batcher, and a DoMany of its own.
type incrementer struct{ *batching.Batcher[int, int] }

func (s incrementer) DoMany(ctx context.Context, in []int) ([]int, error) {
	for i := range in {
		in[i]++
	}
	return s.Batcher.DoMany(ctx, in)
}

func TestStageThatEmbedsABatcherIsNotBypassed(t *testing.T) {
	c := remote(t, negator, incrementer{soloBatcher(t, batching.QueueOptions{}, negate)})
	assert.Equal(t, answer{-2, nil}, <-startDo(t.Context(), c, 1))
}
