package main

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPredictionsOfAnExactModelHaveNoError(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		model := func(_ context.Context, in []int) ([]int, error) {
			time.Sleep(4*time.Millisecond + time.Duration(len(in))*500*time.Microsecond)
			return in, nil
		}
		var out strings.Builder
		require.NoError(t, compare(t.Context(), &out, model, []int{0}, time.Second))
		require.Equal(t, 12, strings.Count(out.String(), "+0.0%")+strings.Count(out.String(), "-0.0%"), out.String())
	})
}
