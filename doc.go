// Package batching gathers single requests into batches.
package batching
