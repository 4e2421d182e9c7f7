//go:build !race

package batching_test

// distinctKeys is smaller under the race detector.
const distinctKeys = 1_000_000
