package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/safefile"
	"github.com/talaria-mcp/talaria/internal/textenc"
)

const (
	privateMode = 0o600
	// maxFileBytes is the largest file that config.Load accepts.
	maxFileBytes = 4 << 20
)

// A textFile is one of the user's files, as it was read. It is written back in the same encoding.
type textFile struct {
	path string
	data []byte // as read
	text string // data in UTF-8, without a byte order mark
}

// readTextFile reads a file. A missing file counts as empty.
func readTextFile(path string) (*textFile, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return &textFile{path: path, data: data, text: string(textenc.Decode(data))}, nil
}

// CheckEditable returns an error if [Edit] could not change the config file. It writes nothing.
func CheckEditable(cfg *config.Config) error {
	if err := safefile.CheckWritable(cfg.Path); err != nil {
		return fmt.Errorf("%s can't be changed: %w", cfg.Path, err)
	}
	return nil
}

// checkWritable returns an error if the file can't or shouldn't be replaced with text. Replacing a
// file needs only permission for its folder, so a read-only file has to be detected here.
func (f *textFile) checkWritable(text string) error {
	if len(text) > maxFileBytes {
		return fmt.Errorf("%s would be larger than %d MiB, so it was not changed", f.path, maxFileBytes>>20)
	}
	if _, err := textenc.Encode([]byte(text), f.data); err != nil {
		return fmt.Errorf("%s was not changed: %w", f.path, err)
	}
	info, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	probe, err := os.OpenFile(f.path, os.O_WRONLY, 0)
	if err == nil {
		probe.Close()
	}
	if err != nil || info.Mode().Perm()&0o222 == 0 {
		return fmt.Errorf("%s is read-only, so nothing was changed; make it writable, or change it where it is generated", f.path)
	}
	// Text editors and Hermes don't take Talaria's lock, so check that the file is still as it was
	// read.
	if now, err := os.ReadFile(f.path); err != nil || !bytes.Equal(now, f.data) {
		return fmt.Errorf("another program has just changed %s, so nothing was written; try again", f.path)
	}
	return nil
}

func (f *textFile) write(text string) error {
	data, err := textenc.Encode([]byte(text), f.data)
	if err != nil {
		return fmt.Errorf("write %s: %w", f.path, err)
	}
	err = safefile.Write(f.path, data, privateMode)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; its folder must be writable too", err)
	}
	return err
}
