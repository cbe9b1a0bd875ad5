package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/awake"
	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/textenc"
	"github.com/talaria-mcp/talaria/internal/upstream/proc"
	"github.com/talaria-mcp/talaria/internal/upstream/sandbox"
)

// maxLocalSecretBytes limits the value of a ${cmd:} or ${file:} reference.
const maxLocalSecretBytes = 64 << 10

// localSecret returns the value of a ${cmd:} or ${file:} reference, and makes the redactor hide it.
func (o *Options) localSecret(ctx context.Context, server *config.Server, r config.SecretReference) (string, error) {
	var data []byte
	var err error
	switch {
	case r.Source == config.FromFile && sandbox.CanChange(server.Connection.Sandbox, r.Argument):
		err = errors.New("it is in a folder that the server's sandbox may write, where the server could replace it with a link to any of your files; move it elsewhere")
	case r.Source == config.FromFile:
		data, err = readSecretFile(r.Argument)
	default:
		data, err = o.runSecretCommand(ctx, r, server.ConnectTimeout)
	}
	if err != nil {
		return "", err
	}
	value, hadLineBreak := strings.CutSuffix(string(textenc.Decode(data)), "\n")
	if hadLineBreak {
		value = strings.TrimSuffix(value, "\r")
	}
	// A server may repeat only a part of the value, such as the password in a database's address.
	parts := config.CredentialParts(value)
	o.Redactor.AddRecent(server.ID()+"\x00"+r.Text, append(parts, value)...)
	return value, nil
}

func readSecretFile(path string) ([]byte, error) {
	// Opening a named pipe could block without end.
	if info, err := os.Stat(path); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file; to read a pipe, use ${cmd:cat PATH}")
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxLocalSecretBytes+1))
	if len(data) > maxLocalSecretBytes {
		return nil, fmt.Errorf("it is larger than %d KiB", maxLocalSecretBytes>>10)
	}
	return data, err
}

// runSecretCommand returns what a reference's command prints. The command gets our whole environment, in which
// password managers find their session.
func (o *Options) runSecretCommand(ctx context.Context, r config.SecretReference, timeout time.Duration) ([]byte, error) {
	limited, cancel := awake.WithTimeout(ctx, timeout)
	defer cancel()
	spec := proc.Shell(r.Argument)
	spec.Env, spec.Dir = slices.Concat(o.Environ, o.ChildEnv), r.Folder
	stdout, stderr, err := proc.Output(limited, spec, maxLocalSecretBytes)
	if err == nil {
		return stdout, nil
	}
	if limited.Err() != nil && ctx.Err() == nil {
		err = fmt.Errorf("it did not finish within %s, which is the server's connect_timeout", timeout)
	}
	stderr = strings.TrimSpace(o.Redactor.String(stderr))
	if stderr != "" {
		return nil, fmt.Errorf("%w (%s)", err, redact.OneLine(stderr, 300))
	}
	return nil, err
}
