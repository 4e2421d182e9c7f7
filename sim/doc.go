// Package sim answers questions about serving in virtual time, in seconds and
// without an accelerator.
//
// [Run] serves arrivals with the options that production would have. It drives the
// scheduling core of package batching itself, so it forms exactly the batches that
// a real pool would if callbacks took just what their [Cost] says and all else took
// no time. [Measure] gets that cost from a real model, and [Poisson] and [Bursty]
// make arrivals where there is no trace.
//
// A [Graph] is one request's work as nodes with costs on devices. It gives the
// critical path, each node's slack, and a schedule.
//
// The command batchtune searches options with this package.
package sim
