//go:build unix && !linux

package wire

// growPipeBuffer does nothing, because only Linux can resize a pipe.
func growPipeBuffer(int) {}
