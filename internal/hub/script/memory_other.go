//go:build !linux || race

package script

// limitProcessMemory does nothing, so only the engine's own limit applies. That is also so on Linux under the
// race detector, which maps several times the memory that it watches.
func limitProcessMemory(int) error { return nil }
