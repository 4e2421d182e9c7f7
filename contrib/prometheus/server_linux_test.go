package batchingprom_test

import "syscall"

// A test that panics or is killed runs no cleanup.
func init() { childAttributes = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL} }
