/*
Package batching gathers single requests into batches, and shares a fixed pool of
workers among many queues. It is made for inference servers, where a model
answers 32 requests in little more time than one, and where many models and
versions share a few accelerators.

# Requests in, results out

Most programs want a [Batcher]. Make one [Pool], with one worker for each
accelerator, and one batcher for each model version:

	pool, err := batching.NewPool(batching.Options{Workers: 2})
	...
	defer pool.Close()

	embedder, err := batching.NewBatcher(pool,
		batching.QueueOptions{MaxBatchSize: 32, BatchTimeout: 2 * time.Millisecond},
		func(ctx context.Context, texts []string) ([]Vector, error) { return model.Embed(ctx, texts) })

Every request handler then calls it as if it were the model:

	vector, err := embedder.Do(ctx, text)

[Batcher.DoMany] takes a slice of any length. [WithSize] limits batches in tokens
or bytes instead of items. A [BatchError] fails some items of a batch and not others.

# When a batch runs

A task joins the last batch of its queue if it fits, and starts a new one if not.
A batch is ready when it is full, has another behind it, has waited BatchTimeout
since its first arrival, keeps a caller waiting for room, or its queue is closed.
It goes on filling until a worker takes it, so with a timeout of 0 batches are
small while workers are free and grow with the load. Set a timeout when it is
worth keeping a worker idle for a larger batch.

A queue's batches are taken in order, and may finish in any order. Workers go
round the queues that have a ready batch, one batch a turn. A full queue blocks
no other, and MaxInFlight keeps a stuck one from taking every worker.

# A latency target instead of tuning

If you know how soon an answer is needed, say that, and leave out the size and the
timeout:

	pool, err := batching.NewPool(batching.Options{Workers: 8, Policy: batching.EarliestDeadline()})
	...
	b, err := batching.NewBatcher(pool, batching.QueueOptions{LatencyTarget: 25 * time.Millisecond}, model)

The queue learns what its batches cost, and makes each as large as can finish in
time. What cannot gets [ErrTooLate] before it costs any work, so under overload the
rest is still answered in time. Set MaxBatchSize too if the model has a limit.

# Overload and cancellation

A queue holds at most MaxEnqueuedBatches. When it is full, [Batcher.Do] waits for
room in order of arrival, which suits bulk work, and [Batcher.TryDo] returns
[ErrQueueFull], which a server should turn into HTTP 429 or the like. Work that
could never fit gets [ErrTaskTooLarge] instead.

A caller whose context ends returns at once, even while every worker is busy, and
its item leaves its batch. The batch has a context of its own, which is cancelled
when all its callers have left.

A callback that waits for its own pool can deadlock it. If it passes on its
context, such a call gets [ErrNestedCall]. Call the models one after the other
from the request handler instead, join them with package pipeline, or give the
inner one its own pool.

# Tasks in, batches out

A [Queue] is the same mechanism without results: [Queue.Schedule] returns as soon
as the task is in, and a [Handler] processes the batches. Tasks have sizes, and
with Handler.Split a task is cut to fill batches exactly. Every admitted task
reaches Process once, or Fail. [SharedScheduler] is a pool for queues of one task
type, in the shape of TensorFlow's SharedBatchScheduler.

# Real models and machines

All of these are optional, combine freely, and cost nothing when unused:

  - A [Policy] shares the workers by weight, measured time or deadline.
  - Options.Devices places each batch on a [Device] that has the memory for it.
  - QueueOptions has sizes for compiled models, padding and buckets for sequences,
    and retries that isolate a poisoned item.
  - [WithKey] keeps unlike items apart, and [WithPriority] puts some first.
  - [Batcher.Reconfigure] changes limits under load, [Batcher.WarmUp] runs each size
    before traffic, and a [Swappable] replaces a model without failing a call.

Package sim tries options in virtual time, and the module contrib/nats spreads a
model over many machines.

# Failures

Callbacks run outside all locks. A panic in one becomes a [PanicError] for those
whom it affects, and costs neither a worker nor room. A failure that has nobody to
receive it goes to Options.Logger.

# Closing

Close refuses new work with [ErrClosed], runs all that was admitted without
waiting for timeouts, and returns when that has finished. Shutdown does the same
until its context ends, and then gives up. Closing a pool closes its queues; once
they are all closed, no goroutine is left.

# Seeing what happens

Pools, queues and batchers have [Stats], and a callback learns about its own batch
from [BatchInfoFromContext]. Small batches that left with [ReasonTimeout] mean that
few requests arrive within the timeout. Full batches with long waits mean that the
workers are the limit.

[Pool.Observe] reports each batch as it finishes. The modules contrib/prometheus and
contrib/otel use it for metrics and spans. Workers carry profile labels, and each
batch is a task and a region in [runtime/trace].

# Testing your own code

Neither way below needs a sleep.

Inside a [testing/synctest] bubble the real clock is virtual. Make the pool inside
the bubble, and close it before the bubble ends. A model can then take its time
with [time.Sleep], and synctest.Wait returns when all that can happen has happened:

	synctest.Test(t, func(t *testing.T) {
		pool, _ := batching.NewPool(batching.Options{Workers: 1})
		defer pool.Close()
		b, _ := batching.NewBatcher(pool, batching.QueueOptions{BatchTimeout: time.Hour}, model)

		start := time.Now()
		b.Do(t.Context(), "hello")
		fmt.Println(time.Since(start)) // exactly 1h0m0s, at once
	})

Where a bubble will not do, as with real sockets, give the pool a [FakeClock]. Its
batches then time out only when the test calls [FakeClock.Advance]. That returns
once they are ready, so wait for their results as you would in production. Make
sure that the work is in the queue first: Schedule has returned, or NumEnqueued
counts it.
*/
package batching
