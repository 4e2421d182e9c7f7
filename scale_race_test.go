//go:build race

package batching_test

const distinctKeys = 20_000
