package safefile

import (
	"errors"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/windows"
)

// replace renames temp to target. It retries for a while, because Windows refuses to replace a file
// that a reader or a virus scanner has open.
func replace(temp, target string) error {
	deadline := time.Now().Add(2 * time.Second)
	for {
		err := os.Rename(temp, target)
		busy := errors.Is(err, windows.ERROR_ACCESS_DENIED) || errors.Is(err, windows.ERROR_SHARING_VIOLATION)
		if !busy || time.Now().After(deadline) {
			return err
		}
		time.Sleep(5 * time.Millisecond)
	}
}

// keepOwner does nothing: the new file inherits its access from the directory.
func keepOwner(*os.File, fs.FileInfo) {}

// mayWrite always returns true. If an access control list forbids the write, the write itself
// fails.
func mayWrite(string) bool { return true }
