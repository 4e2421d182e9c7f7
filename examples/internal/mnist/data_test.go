package mnist

import (
	"crypto/sha256"
	"fmt"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var loadOnce = sync.OnceValues(Load)

func (s Set) head(n int) Set { return Set{Images: s.Images[:n], Digits: s.Digits[:n]} }

func TestNoQueryIsAnExemplar(t *testing.T) {
	exemplars, queries := loadOnce()
	require.Len(t, exemplars.Images, 9000)
	require.Len(t, queries.Images, 1000)

	known := make(map[Image]bool)
	for _, img := range exemplars.Images {
		known[img] = true
	}
	for i, img := range queries.Images {
		assert.False(t, known[img], "query %d", i)
	}
}

func TestAugmentIsTheSameEverywhere(t *testing.T) {
	exemplars, _ := loadOnce()
	original := exemplars.head(10)
	augmented := Augment(original, 2)

	require.Len(t, augmented.Images, 30)
	assert.Equal(t, original, augmented.head(10))
	assert.Equal(t, original.Digits, augmented.Digits[20:])
	hash := sha256.New()
	for _, img := range augmented.Images {
		hash.Write(img[:])
	}
	assert.Equal(t, "d84583826d7a26f1", fmt.Sprintf("%.8x", hash.Sum(nil)))
}
