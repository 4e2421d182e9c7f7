// Package modeltest checks package batching against a reference model. It holds
// only tests.
//
// A string of bytes is decoded into steps. Each step is taken both by the model,
// which is slow, sequential and plain, and by the system: the real public API,
// inside [testing/synctest] with a fake clock. Once the system has come to rest,
// both list the facts that a user could observe, and the lists must be equal.
//
// Every Process, BatchFunc and Split stops at a gate until a later step says how
// it ends. A step thus has one cause, and its effects do not depend on how
// goroutines are scheduled.
//
// The model has the policies whose order is exact. FairTime, Randomized, and
// Weighted on devices promise proportions, which the root package's tests measure.
// LatencyTarget and Cheapest, which go by estimates, are left to those tests too.
//
// With LazySplit, an eviction or a failed Split can still set off two things at
// once. The model says when it has, and the script ends there.
//
//	go test ./internal/modeltest                          # the first few hundred seeds
//	go test ./internal/modeltest -seeds 100000            # more
//	go test ./internal/modeltest -v -seed 17 -steps       # one, printing each step first
//	go test ./internal/modeltest -run '^$' -fuzz Model
//
// A disagreement prints the seed, the steps and the facts that differ. A broken
// invariant of the core ends the process instead, with the seed at the top of the
// stack.
//
// # Adding a feature
//
//   - An option is a field of poolSpec or queueSpec, drawn in draw_device_test.go or
//     draw_options_test.go.
//   - Its rule goes in the model file for that promise: forming batches in
//     model_queue_test.go, whose turn it is in model_policy_test.go, and so on.
//   - An operation is a type in steps_test.go and a row of moves.
//   - Something new to observe is a type in facts_test.go that both sides list.
//     New fields of Stats and BatchInfo are compared without being asked.
package modeltest
