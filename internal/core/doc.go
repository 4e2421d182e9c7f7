// Package core makes every scheduling decision of package batching. It has no
// locks, goroutines or clock and never runs a batch: time is an argument, and
// the caller acts on the answers.
//
// A [Queue] forms batches and says whether there is room. A [Scheduler] says
// which queue runs next and when to look again. They share no memory, so that
// each can have its own lock: a queue is represented in the scheduler by a
// [Seat], and the driver brings the seat up to date with [Queue.Report]
// whenever [Queue.Stale] or [Scheduler.Expired] asks for it, and after each
// [Queue.Take].
package core
