package cli

import (
	"context"
	"errors"
	"io"
	"runtime"
	"strings"
)

// errUnchanged is the error of a command that the person cancelled before it changed anything.
var errUnchanged = errors.New("nothing was changed")

// requireConsent returns nil if a change may go ahead: --yes was given, or the person agrees when
// asked.
func (c *cli) requireConsent(ctx context.Context, yes bool, question string, defaultYes bool) error {
	if yes {
		return nil
	}
	if !c.interactive() {
		return usageErrorf("nothing was changed, because there is no terminal to ask %q; pass --yes to agree", question)
	}
	agreed, err := c.confirm(ctx, question, defaultYes)
	if err == nil && !agreed || errors.Is(err, io.EOF) {
		return errUnchanged
	}
	return err
}

// getenv returns a variable of the process's environment. Unlike [config.Config.Getenv], it
// ignores .env.
func (c *cli) getenv(name string) string {
	found := ""
	for _, pair := range c.environ {
		if key, value, _ := strings.Cut(pair, "="); key == name || runtime.GOOS == "windows" && strings.EqualFold(key, name) {
			found = value
		}
	}
	return found
}
