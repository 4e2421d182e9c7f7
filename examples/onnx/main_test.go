package main

import (
	"bufio"
	"context"
	"flag"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func parse(args string) (config, error) {
	return parseFlags(flag.NewFlagSet("onnx", flag.ContinueOnError), strings.Fields(args))
}

func TestBadFlagsAreNamed(t *testing.T) {
	for args, want := range map[string]string{
		"speech.wav":        "unexpected argument",
		"-fetch -serve":     "-fetch takes no other flag",
		"-serve -http":      "exclude each other",
		"-streams 5":        "need -serve",
		"-devices 0":        "-devices is 0",
		"-serve -streams 0": "-streams is 0",
		"-within 0":         "-within is 0s",
	} {
		_, err := parse(args)
		assert.ErrorContains(t, err, want)
	}
}

func TestWhatIsMissingIsNamed(t *testing.T) {
	for _, name := range []string{"XDG_CACHE_HOME", "HOME", "LocalAppData"} {
		t.Setenv(name, t.TempDir())
	}
	c, err := parse("")
	require.NoError(t, err)
	err = c.run(t.Context(), io.Discard)
	assert.ErrorContains(t, err, "ONNX Runtime is missing")
	assert.ErrorContains(t, err, "the Silero model is missing")
	assert.ErrorContains(t, err, "go run ./examples/onnx -fetch")
}

func TestServePrintsACommandThatWorks(t *testing.T) {
	installed(t)
	c, err := parse("-serve -devices 2")
	require.NoError(t, err)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	printed, out := io.Pipe()
	stopped := make(chan error, 1)
	go func() {
		defer out.Close()
		stopped <- c.run(ctx, out)
	}()

	var command []string // curl --data-binary "@file" url
	for lines := bufio.NewScanner(printed); len(command) == 0 && lines.Scan(); {
		if strings.Contains(lines.Text(), "curl") {
			command = strings.Split(lines.Text(), `"`)
		}
	}
	require.Len(t, command, 3)
	file := strings.TrimPrefix(command[1], "@")
	wav, err := os.ReadFile(file)
	require.NoError(t, err)
	assert.Len(t, post(t, strings.TrimSpace(command[2]), wav).lines(t), len(sample(t)))

	stop()
	assert.NoError(t, <-stopped)
	assert.NoFileExists(t, file)
}
