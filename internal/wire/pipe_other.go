//go:build unix && !linux

package wire

func growPipeBuffer(int) {}
