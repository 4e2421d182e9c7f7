package batching

import (
	"os"
	"syscall"
	"time"
	"unsafe"
)

// A nudge makes the runtime's timers punctual.
//
// An idle Go process waits for its next timer in epoll, which counts in whole
// milliseconds, so a timer of 100 µs fires about 1 ms late. A timerfd that is
// registered with the runtime ends that wait on time, and the runtime then finds
// its own timer due. Nobody needs to read the timerfd. Since the runtime's timer
// still does the work, testing/synctest sees nothing unusual, and if there is no
// descriptor to be had, the alarm is only less precise.
type nudge struct {
	file *os.File // nil until first used
	fd   uintptr
}

func (n *nudge) after(d time.Duration) {
	if n.file == nil {
		const clockMonotonic = 1
		fd, _, errno := syscall.RawSyscall(syscall.SYS_TIMERFD_CREATE, clockMonotonic, syscall.O_NONBLOCK|syscall.O_CLOEXEC, 0)
		if errno != 0 {
			return
		}
		n.file, n.fd = os.NewFile(fd, "timerfd"), fd // registers it, as it does not block
	}
	spec := struct{ interval, value syscall.Timespec }{value: syscall.NsecToTimespec(int64(d))}
	_, _, _ = syscall.RawSyscall6(syscall.SYS_TIMERFD_SETTIME, n.fd, 0, uintptr(unsafe.Pointer(&spec)), 0, 0, 0)
}

func (n *nudge) close() {
	if n.file != nil {
		_ = n.file.Close()
		n.file = nil
	}
}
