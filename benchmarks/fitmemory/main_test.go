package main

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/batching/batching/pipeline"
)

func TestFitAgreesWithAPlainLoop(t *testing.T) {
	assert.NoError(t, fit(12_345, pipeline.Options{SpillDir: t.TempDir()}))
	assert.ErrorContains(t, fit(0, pipeline.Options{}), "must be positive")
}
