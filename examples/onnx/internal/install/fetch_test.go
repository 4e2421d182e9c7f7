//go:build unix

package install

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// withTools gives a test an empty cache, and a PATH with only these shell scripts.
func withTools(t *testing.T, scripts map[string]string) (cache string) {
	t.Helper()
	bin := t.TempDir()
	for name, script := range scripts {
		script = "#!/bin/sh\nPATH='" + os.Getenv("PATH") + "'\n" + script
		require.NoError(t, os.WriteFile(filepath.Join(bin, name), []byte(script), 0o700))
	}
	t.Setenv("PATH", bin)
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	cache, err := cacheDir()
	require.NoError(t, err)
	return cache
}

// createLibrary stands in for "conda create --yes --quiet --prefix DIR".
var createLibrary = `mkdir -p "$5/lib" && touch "$5/` + libraryPath() + `"`

func TestMissingToolsAreNamed(t *testing.T) {
	withTools(t, nil)
	err := Fetch(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "needs micromamba, mamba or conda")
	assert.ErrorContains(t, err, "needs npm")
}

func TestTheRuntimeIsFetchedOnce(t *testing.T) {
	withTools(t, map[string]string{"conda": createLibrary})
	var log bytes.Buffer
	for range 2 {
		assert.EqualError(t, Fetch(t.Context(), &log), "fetching the Silero model needs npm, which is not on the PATH")
	}
	assert.Equal(t, "Fetching "+runtimePackage+" with conda\n", log.String())
	_, err := Find(Files{Model: os.Args[0]})
	assert.NoError(t, err)
}

func TestAFailedFetchLeavesNothing(t *testing.T) {
	cache := withTools(t, map[string]string{"micromamba": createLibrary + "; echo disk full; exit 1"})
	assert.ErrorContains(t, Fetch(t.Context(), io.Discard), "disk full")
	left, err := os.ReadDir(cache)
	require.NoError(t, err)
	assert.Empty(t, left)
}

func TestAnotherModelIsRefused(t *testing.T) {
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	members := tar.NewWriter(zipped)
	require.NoError(t, errors.Join(members.WriteHeader(&tar.Header{Name: modelMember}), members.Close(), zipped.Close()))
	archive := filepath.Join(t.TempDir(), modelArchive)
	require.NoError(t, os.WriteFile(archive, packed.Bytes(), 0o600))

	cache := withTools(t, map[string]string{"npm": "cp '" + archive + "' ."})
	assert.ErrorContains(t, Fetch(t.Context(), io.Discard), "want "+modelSHA256)
	assert.NoFileExists(t, filepath.Join(cache, modelFile))
}
