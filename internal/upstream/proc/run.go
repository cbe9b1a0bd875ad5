package proc

import (
	"cmp"
	"context"
	"fmt"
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

// Output runs one command to its end, and returns its stdout and the start of its stderr. It fails if the
// command prints more than limit bytes, and stops any processes that it leaves behind.
func Output(ctx context.Context, spec Spec, limit int) (stdout []byte, stderr string, err error) {
	var messages StderrStart
	spec.Stderr = &messages
	tree, err := Start(spec)
	if err != nil {
		return nil, "", err
	}
	tree.Stdin.Close()
	defer context.AfterFunc(ctx, tree.Stop)()
	stdout, _ = io.ReadAll(io.LimitReader(tree.Stdout, int64(limit)+1)) // The exit status explains a failure better.
	if len(stdout) > limit {
		err = fmt.Errorf("it printed more than %d KiB", limit>>10)
	} else {
		<-tree.Exited()
		// After a stop, the output may be incomplete whatever the exit status is.
		err = cmp.Or(ctx.Err(), tree.ExitError())
	}
	tree.Stop()
	return stdout, string(messages), err
}

// maxStderrBytes is the size of a full [StderrStart].
const maxStderrBytes = 4 << 10

// StderrStart is a writer that keeps only the start of a command's stderr, where a short command or a crash
// gives its cause.
type StderrStart []byte

func (b *StderrStart) Write(p []byte) (int, error) {
	*b = append(*b, p[:min(len(p), maxStderrBytes-len(*b))]...)
	return len(p), nil
}
