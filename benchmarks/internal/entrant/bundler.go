package entrant

import "google.golang.org/api/support/bundler"

// Google's bundler runs up to Config.Workers handlers. Items weigh 0 bytes, so
// none of its byte limits applies, and enter through Add, which never waits.
var bundlerEntrant = oneWayEntrant("bundler", startBundler[*Task], startBundler[*request])

func startBundler[T any](c Config, process func([]T)) (add func(T) error, stop func()) {
	var example T
	b := bundler.NewBundler(example, func(batch any) { process(batch.([]T)) })
	b.BundleCountThreshold = c.BatchSize
	b.DelayThreshold = c.Timeout
	b.HandlerLimit = c.Workers
	return func(item T) error { return b.Add(item, 0) }, b.Flush
}
