package launcher

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/safefile"
)

// Each request has a folder, in which each download has a numbered folder of its own, so that a new version
// never changes the files of a running server. The file "current" has the name of the newest and a digest
// of its content, and its time says when that was last checked.

const (
	refreshAfter   = 24 * time.Hour   // how long a download is used if its version is not pinned
	refreshTimeout = 20 * time.Second // how long a start waits for a newer version
	keptDownloads  = 3
)

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:12])
}

// fetch returns the folder with a request's package, and downloads that if it is missing or may be outdated.
func (f *Fetcher) fetch(ctx context.Context, r request) (string, error) {
	key, pinned := r.key()
	dir := filepath.Join(f.Dir, digest(key...))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	unlock, err := safefile.Lock(ctx, filepath.Join(dir, "lock"))
	if err != nil {
		return "", err
	}
	defer unlock()

	marker := filepath.Join(dir, "current")
	current, checked := readMarker(marker)
	if current.name != "" && (pinned || time.Since(checked) < refreshAfter) {
		return filepath.Join(dir, current.name), nil
	}
	if current.name != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, refreshTimeout)
		defer cancel()
	}
	newest, err := f.downloadNewer(ctx, r, dir, current)
	if err != nil && current.name == "" {
		return "", fmt.Errorf("its package could not be fetched: %w", err)
	} else if err != nil {
		fmt.Fprintln(f.Output, "sandbox: no newer version could be fetched, so the present one is used")
		newest = current
	}
	if err := safefile.Write(marker, []byte(newest.name+" "+newest.content), 0o600); err != nil {
		return "", err
	}
	removeOldDownloads(dir, newest.name)
	return filepath.Join(dir, newest.name), nil
}

// A download is one complete installation of a package.
type download struct{ name, content string }

// readMarker returns the download that a marker names, if that exists, and when it was last checked.
func readMarker(marker string) (download, time.Time) {
	text, readErr := os.ReadFile(marker)
	info, statErr := os.Stat(marker)
	name, content, _ := strings.Cut(string(text), " ")
	if _, err := os.Stat(filepath.Join(filepath.Dir(marker), name)); errors.Join(readErr, statErr, err) != nil {
		return download{}, time.Time{}
	}
	return download{name, content}, info.ModTime()
}

// downloadNewer makes a new download in dir. If that has the same content as current, it returns current.
func (f *Fetcher) downloadNewer(ctx context.Context, r request, dir string, current download) (download, error) {
	name := strconv.FormatInt(time.Now().UnixNano(), 10)
	folder := filepath.Join(dir, name)
	if err := os.Mkdir(folder, 0o700); err != nil {
		return download{}, err
	}
	content, finish, err := r.install(ctx, f, folder)
	isSame := digest(content) == current.content
	if err == nil && !isSame && finish != nil {
		err = finish()
	}
	if err != nil || isSame {
		return current, errors.Join(err, os.RemoveAll(folder))
	}
	return download{name, digest(content)}, nil
}

func removeOldDownloads(dir, current string) {
	entries, _ := os.ReadDir(dir) // What is not removed now is removed after the next download.
	entries = slices.DeleteFunc(entries, func(entry os.DirEntry) bool { return !entry.IsDir() || entry.Name() == current })
	for _, entry := range entries[:max(0, len(entries)-(keptDownloads-1))] {
		_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
	}
}

// maxMetadataBytes limits a file that describes a package.
const maxMetadataBytes = 16 << 20

// readMetadata reads a file that the package's authors may have made, so it refuses a pipe or a huge one.
func readMetadata(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxMetadataBytes {
		return nil, fmt.Errorf("%s is not a regular file of up to 16 MiB", path)
	}
	return os.ReadFile(path)
}

// localPackage returns the absolute path of a package that is given as a file or folder, or "". It also
// returns a text that changes when that file does.
func localPackage(name, dir string) (path, stamp string) {
	path = strings.TrimPrefix(name, "file:")
	if !filepath.IsAbs(path) {
		if path == name && !strings.HasPrefix(path, ".") && !isOneOf(filepath.Ext(path), ".tgz .gz .whl") {
			return "", ""
		}
		path = filepath.Join(dir, path)
	}
	info, err := os.Stat(path)
	if err != nil {
		return "", ""
	}
	return path, fmt.Sprint(info.Size(), info.ModTime().UnixNano())
}
