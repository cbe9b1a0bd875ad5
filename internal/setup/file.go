package setup

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/safefile"
)

const (
	private      = 0o600
	maxFileBytes = 4 << 20 // what config.Load reads
)

// A textFile is one of the user's files, which is written back in the encoding that it had.
type textFile struct {
	path     string
	data     []byte // as read
	text     string // data in UTF-8, without a byte order mark
	mark     string
	encoding encoding.Encoding
}

// readTextFile takes a missing file for an empty one.
func readTextFile(path string) (*textFile, error) {
	data, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	f := &textFile{path: path, data: data, encoding: encoding.Nop}
	for mark, enc := range map[string]encoding.Encoding{
		"\xEF\xBB\xBF": encoding.Nop,
		"\xFF\xFE":     unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"\xFE\xFF":     unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
	} {
		if bytes.HasPrefix(data, []byte(mark)) {
			f.mark, f.encoding = mark, enc
		}
	}
	if f.text, err = f.encoding.NewDecoder().String(string(data[len(f.mark):])); err != nil {
		return nil, fmt.Errorf("read %s: %w", path, err)
	}
	return f, nil
}

// CheckEditable says why [Edit] could not change the config file. It writes nothing.
func CheckEditable(cfg *config.Config) error {
	if err := safefile.CheckWritable(cfg.Path); err != nil {
		return fmt.Errorf("%s can't be changed: %w", cfg.Path, err)
	}
	return nil
}

// checkWritable says why the file can't be given a new text. Replacing it needs
// only the folder's permission, so a read-only file has to be noticed here.
func (f *textFile) checkWritable(text string) error {
	if len(text) > maxFileBytes {
		return fmt.Errorf("%s would be larger than %d MiB, so it was not changed", f.path, maxFileBytes>>20)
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
	// Editors and Hermes don't take our lock.
	if now, err := os.ReadFile(f.path); err != nil || !bytes.Equal(now, f.data) {
		return fmt.Errorf("another program has just changed %s, so nothing was written; try again", f.path)
	}
	return nil
}

func (f *textFile) write(text string) error {
	encoded, err := f.encoding.NewEncoder().String(text)
	if err != nil {
		return fmt.Errorf("write %s: %w", f.path, err)
	}
	err = safefile.Write(f.path, []byte(f.mark+encoded), private)
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("%w; its folder must be writable too", err)
	}
	return err
}
