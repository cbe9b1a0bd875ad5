package proc

import (
	"context"
	"io"
)

// Run runs one command to its end, copies its stdout to output, and stops any processes that it leaves
// behind.
func Run(ctx context.Context, spec Spec, output io.Writer) error {
	tree, err := Start(spec)
	if err != nil {
		return err
	}
	tree.Stdin.Close()
	copied := make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(output, tree.Stdout) // It ends when the tree is stopped.
	}()
	select {
	case <-tree.Exited():
		err = tree.ExitError()
	case <-ctx.Done():
		err = ctx.Err()
	}
	tree.Stop()
	<-copied
	return err
}
