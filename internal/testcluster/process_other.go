//go:build !linux

package testcluster

import "syscall"

// ownGroup leaves the child in the tests' group, where a terminal's Ctrl-C ends it.
func ownGroup() *syscall.SysProcAttr { return nil }
