//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/batching/batching/examples/internal/mnist"
)

// childVariable makes TestSignalDrains act as the server process.
const childVariable = "DIGITS_TEST_CHILD"

func TestSignalDrains(t *testing.T) {
	if os.Getenv(childVariable) != "" {
		serveAsChild(t)
		return
	}
	for _, sig := range []os.Signal{os.Interrupt, syscall.SIGTERM} {
		t.Run(sig.String(), func(t *testing.T) {
			child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestSignalDrains$")
			child.Env = append(os.Environ(), childVariable+"=1", "GORACE=atexit_sleep_ms=0")
			child.Stderr = os.Stderr
			stdin, err := child.StdinPipe()
			require.NoError(t, err)
			stdout, err := child.StdoutPipe()
			require.NoError(t, err)
			require.NoError(t, child.Start())
			lines := bufio.NewScanner(stdout)
			next := func() string {
				require.True(t, lines.Scan(), "the child stopped early")
				return lines.Text()
			}
			heldURL, freeURL := next(), next()

			admitted := make(chan response, 1)
			go func() { admitted <- post(heldURL, blank) }()
			require.Equal(t, "running", next())
			require.NoError(t, child.Process.Signal(sig))
			awaitDraining(t, freeURL)

			require.NoError(t, stdin.Close())
			assert.Equal(t, answered, <-admitted)
			assert.NoError(t, child.Wait())
		})
	}
}

// serveAsChild prints the URLs of two versions and serves them until a signal.
// The first prints "running" at each batch, and holds it until stdin is closed.
func serveAsChild(t *testing.T) {
	t.Helper()
	ctx, stop := untilSignal()
	defer stop()
	ln, err := net.Listen("tcp", anyLoopbackPort)
	require.NoError(t, err)
	srv, err := newServer(2, queueOptions, map[string]model{
		"free": instant,
		"held": func(ctx context.Context, images []mnist.Image) ([]mnist.Match, error) {
			fmt.Println("running")
			if _, err := io.Copy(io.Discard, os.Stdin); err != nil {
				return nil, err
			}
			return instant(ctx, images)
		},
	})
	require.NoError(t, err)
	fmt.Println(classifyURL(ln, "held"))
	fmt.Println(classifyURL(ln, "free"))
	require.NoError(t, srv.serve(ctx, ln))
}
