//go:build !unix

package wire

import "os"

// Polled returns f, since this system can't poll the standard streams.
func Polled(f, _ *os.File) (_ *os.File, restore func()) { return f, func() {} }
