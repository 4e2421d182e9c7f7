/*
Package batchingnats spreads a model over many machines, on NATS.

A [Model] holds what both sides agree on. Any number of processes serve it, each with a
batcher or pipeline of its own:

	var Embedder = batchingnats.Model[string, []float32]{Name: "embedder/v2"}

	server, err := Embedder.Serve(nc, batcher, batchingnats.ServerOptions{})

A [Client] has the Do and DoMany of a local batcher, with the same results and errors:

	client, err := Embedder.NewClient(nc, batchingnats.ClientOptions{Idempotent: true})
	...
	vector, err := client.Do(ctx, text)

For work that must outlive its submitter, or a crash, [Jobs] keeps inputs and results
in JetStream.

The connection is the caller's, so TLS, credentials and reconnection are set as for any
use of NATS. docs/nats.md in the repository says what happens when servers fail, where
this stops scaling, and what is on the wire; docs/jobs.md does so for jobs.
*/
package batchingnats
