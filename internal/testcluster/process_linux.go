package testcluster

import "syscall"

// ownGroup keeps a terminal's Ctrl-C from a child, and ends the child even if the tests are killed.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
}
