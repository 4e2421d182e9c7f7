// Package pipeline runs typed graphs of batched stages: for one request, for a
// slice, or for an endless stream.
//
// # Describing a graph
//
// A [Node] stands for one value in every row. Start from [Input], and derive others:
//
//	in := pipeline.Input[string]()
//	vec := pipeline.Via(pipeline.Map(in, tokenize), embedder).Named("embed")
//	out := pipeline.Join(pipeline.Via(vec, rankA), pipeline.Via(vec, rankB), combine)
//	g, err := pipeline.Build(in, out, pipeline.Options{})
//
// [Map], [Join] and [Generate] call a function for each row. [Via] sends rows to a
// [Stage], which is anything with a DoMany method. A [batching.Batcher] is one, so
// rows from graphs and from its direct callers fill the same batches. A [Graph] is
// one too.
//
// The compiler checks the types. A node runs once a row, however many others read
// it. Values are copied from node to node, but what they point to is shared and
// must not be changed. That goes for a source too: it must not use a buffer again
// for its next row.
//
// # Running it
//
// [Graph.Do] answers a request, [Graph.DoMany] a slice, and [Graph.Stream] a
// sequence:
//
//	for score, err := range g.Stream(ctx, texts) {
//		...
//	}
//
// Rows travel in chunks, and results come in the order of the input. Independent
// nodes run at once, and a node runs on several chunks at once. Memory is bounded by
// the chunks in flight; see [Options]. Only the graph's own goroutines wait for
// stages, never a pool's workers, so stages can share a pool with one worker.
//
// Stages get the call's context, with its deadline and [batching.Priority].
//
// # Failures
//
// A failed row skips the nodes downstream, spares the other rows, and comes out with
// a [*NodeError] that names the node. A panic is such an error, and wraps a
// [*batching.PanicError]. So does [runtime.Goexit], except that it ends a caller of
// Do or DoMany whose own goroutine was running the function.
//
// A stage's error is wrapped as it is: [batching.ErrClosed] from a graph says
// nothing of the stages that ran before.
//
// # Fitting
//
// A normaliser, a calibration or a vocabulary must see all the data first. [Fit]
// makes a node of what a function computes from all the rows, [Graph.Prepare] runs
// that, and the graph that it returns is ready to serve:
//
//	mean := pipeline.Fit(x, average)
//	centred := pipeline.Join(x, mean, subtract)
//	g, err := pipeline.Build(in, centred, pipeline.Options{})
//	g, err = g.Prepare(ctx, training)
//	m, err := pipeline.Fitted(g, mean)
//
// Fitted nodes may depend on each other. Prepare still reads its source once, and
// keeps what later phases need, in memory or in Options.SpillDir.
//
// # What can be kept in files
//
// A value comes back from a file as it went in, though no longer sharing memory with
// others, or else Build refuses its type. These can be kept:
//
//   - any type without pointers, whatever its fields; this is the fastest by far
//   - strings, and arrays and slices of what follows
//   - maps whose keys are strings or integers
//   - structs whose fields are all exported, and pointers to them, though a nil
//     pointer other than in a field is an error of Prepare
//   - types that implement [encoding.BinaryMarshaler] or [encoding/gob.GobEncoder],
//     which decide for themselves what is kept: a [time.Time] keeps its instant and
//     offset, but not its location
//
// Interfaces, functions, channels and recursive types cannot.
//
// # Looking inside
//
// [Graph.Mermaid] draws a graph, and [Graph.Nodes] reports the time and rows of each
// node.
package pipeline
