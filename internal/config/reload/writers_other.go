//go:build !linux

package reload

// openForWriting always returns false, because these systems have no harmless way to find out.
func openForWriting(string) bool { return false }
