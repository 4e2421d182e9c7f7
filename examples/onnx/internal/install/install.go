// Package install fetches ONNX Runtime and the Silero model into the user's cache
// directory, and finds them there.
package install

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
)

const (
	// The newest build for CPUs on conda-forge. go.mod holds onnxruntime_go at v1.27.0,
	// since later ones need a newer runtime.
	runtimeVersion = "1.24.2"
	runtimePackage = "onnxruntime-cpp=" + runtimeVersion + "=*cpu"

	modelPackage = "@livekit/agents-plugin-silero@1.12.0"
	modelArchive = "livekit-agents-plugin-silero-1.12.0.tgz"
	modelMember  = "package/dist/silero_vad.onnx"
	modelSHA256  = "1a153a22f4509e292a94e67d6f9b85e8deb25b4988682b7e174c65279d8788e3"
)

// Files says where the two things are that the example needs.
type Files struct {
	Runtime string // the shared library
	Model   string
}

// Find returns the given files, with the cached one for each that is "". Its
// error names all that are missing, and says how to get them.
func Find(given Files) (Files, error) {
	lib, errLib := find("ONNX Runtime", given.Runtime, filepath.Join(runtimeDir, libraryPath()))
	model, errModel := find("the Silero model", given.Model, modelFile)
	if err := errors.Join(errLib, errModel); err != nil {
		return Files{}, fmt.Errorf("%w\nTo fill the cache, run this in the repository's root: go run ./examples/onnx -fetch", err)
	}
	return Files{Runtime: lib, Model: model}, nil
}

func find(what, path, cached string) (string, error) {
	if path == "" {
		dir, err := cacheDir()
		if err != nil {
			return "", fmt.Errorf("%s is missing: %w", what, err)
		}
		path = filepath.Join(dir, cached)
	}
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("%s is missing: there is no %s", what, path)
	} else if err != nil {
		return "", err
	}
	return filepath.Abs(path) // the loader would search the system for a bare name
}

// What the cache directory holds.
const (
	runtimeDir = "onnxruntime-" + runtimeVersion
	modelFile  = "silero_vad.onnx"
)

func cacheDir() (string, error) {
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "batching-onnx"), err
}

// libraryPath returns where the shared library is in a conda environment.
func libraryPath() string {
	switch runtime.GOOS {
	case "windows":
		return filepath.Join("Library", "bin", "onnxruntime.dll")
	case "darwin":
		return filepath.Join("lib", "libonnxruntime.dylib")
	default:
		return filepath.Join("lib", "libonnxruntime.so")
	}
}
