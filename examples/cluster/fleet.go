package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"

	"github.com/nats-io/nats.go"
)

// A child finds NATS through these, and not through arguments: a URL can hold a
// password, and other users can read arguments.
const (
	urlVariable         = "CLUSTER_CHILD_URL"
	credentialsVariable = "CLUSTER_CHILD_CREDS"
)

// A fleet is worker processes on this machine, oldest first. It stands in for whatever
// runs them on many.
type fleet struct {
	to       address
	out      io.Writer
	children []child
}

type child struct {
	cmd    *exec.Cmd
	input  io.Closer
	output *bufio.Scanner
}

// runChild works until its input is closed, as happens also if the parent dies.
func runChild(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		cancel()
	}()
	to := address{os.Getenv(urlVariable), os.Getenv(credentialsVariable)}
	return to.use(func(nc *nats.Conn) error { return work(ctx, nc, os.Stdout) })
}

// start adds a worker, and returns once it is serving.
func (f *fleet) start() error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.Command(self)
	cmd.Env, cmd.Stderr = append(os.Environ(), urlVariable+"="+f.to.url, credentialsVariable+"="+f.to.credentials), os.Stderr
	input, inputErr := cmd.StdinPipe()
	output, outputErr := cmd.StdoutPipe()
	if err := errors.Join(inputErr, outputErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	c := child{cmd, input, bufio.NewScanner(output)}
	if f.children = append(f.children, c); !f.relay(c) {
		return errors.New("a worker did not start")
	}
	return nil
}

// relay prints the next line of a worker, if it has one.
func (f *fleet) relay(c child) bool {
	ok := c.output.Scan()
	if ok {
		fmt.Fprintf(f.out, "  worker %d: %s\n", c.cmd.Process.Pid, c.output.Text())
	}
	return ok
}

// stop ends the oldest worker gracefully.
func (f *fleet) stop() error {
	c := f.children[0]
	f.children = f.children[1:]
	err := c.input.Close()
	f.relay(c)
	return errors.Join(err, c.cmd.Wait())
}

func (f *fleet) stopAll() (err error) {
	for len(f.children) > 0 {
		err = errors.Join(err, f.stop())
	}
	return err
}

// roll replaces each worker, starting the new one before it stops the old.
func (f *fleet) roll() error {
	for range len(f.children) {
		if err := f.start(); err != nil {
			return err
		}
		if err := f.stop(); err != nil {
			return err
		}
	}
	return nil
}
