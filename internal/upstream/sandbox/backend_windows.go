package sandbox

import "errors"

const (
	systemPaths       = ""
	unsupportedAdvice = "Windows has no back end; run Talaria in WSL, or remove the server's sandbox key"
)

func candidates() []*Backend { return nil }

func (*Backend) confine(*confinement) error { return errors.New(unsupportedAdvice) }
