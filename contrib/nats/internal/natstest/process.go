package natstest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const roleVariable = "NATSTEST_ROLE"

// A Role is what a child process does. It starts its work, and returns the function
// that ends it gracefully.
type Role func(args []string) (stop func() error, err error)

// PlayRole is for TestMain. In a process that [Spawn] started, it plays the role until
// its input is closed, as happens also if the parent dies, and does not return.
func PlayRole(roles map[string]Role) {
	name := os.Getenv(roleVariable)
	if name == "" {
		return
	}
	stop, err := roles[name](os.Args[1:])
	if err == nil {
		fmt.Println("ready")
		_, _ = io.Copy(io.Discard, os.Stdin)
		err = stop()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, name+":", err)
		os.Exit(1)
	}
	os.Exit(0)
}

// A Process is a copy of the test binary that plays a role.
type Process struct {
	*os.Process
	input io.Closer
	wait  func() error
}

// Spawn returns once the role has started its work. The process is killed when the
// test ends.
func Spawn(tb testing.TB, role string, args ...string) *Process {
	tb.Helper()
	self, err := os.Executable()
	require.NoError(tb, err)
	cmd := exec.Command(self, args...)
	cmd.Env = append(os.Environ(), roleVariable+"="+role, "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	cmd.Stderr = os.Stderr
	input, err := cmd.StdinPipe()
	require.NoError(tb, err)
	output, err := cmd.StdoutPipe()
	require.NoError(tb, err)
	require.NoError(tb, cmd.Start())
	p := &Process{cmd.Process, input, sync.OnceValue(cmd.Wait)}
	tb.Cleanup(p.Crash)
	_, err = bufio.NewReader(output).ReadString('\n')
	require.NoError(tb, err, "the process ended before it was ready")
	return p
}

// Stop ends the process gracefully, and returns an error if it fails.
func (p *Process) Stop() error {
	_ = p.input.Close()
	return p.wait()
}

// Crash kills the process, and waits until it is gone.
func (p *Process) Crash() {
	_ = p.Kill()
	_ = p.wait()
}
