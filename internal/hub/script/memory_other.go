//go:build !linux

package script

// limitProcessMemory does nothing on this system, where only the engine's own limit applies.
func limitProcessMemory(int) error { return nil }
