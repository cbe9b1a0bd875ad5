//go:build !linux

package reload

// openForWriting is false where there is no harmless way to tell.
func openForWriting(string) bool { return false }
