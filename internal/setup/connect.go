package setup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/safefile"
	"github.com/talaria-mcp/talaria/internal/setup/clientconfig"
)

// FindReplacement returns the server of cfg that can replace a client's entry without lifting any
// restriction. If there is none, obstacle says why.
func (e *Editor) FindReplacement(cfg *config.Config, s *clientconfig.Server) (server *config.Server, obstacle string) {
	importHint := "run: talaria mcp import " + string(s.Place.Client)
	if s.InOtherProject {
		importHint += " --all-projects"
	}
	if s.Unusable != "" {
		return nil, "it can't be imported: " + s.Unusable
	}
	raw := definitionOf(s).Connection
	resembles := func(other *config.Server) bool { return other.Name == s.Name || cfg.SameTarget(raw, other) }
	server = cfg.FindEquivalent(raw, s.Name)
	switch {
	case server == nil && slices.ContainsFunc(cfg.Servers, resembles):
		return nil, "Talaria has it with other settings; remove this entry by hand, or " + importHint + " --keep-both"
	case server == nil:
		return nil, "Talaria does not have it; " + importHint
	case cfg.SafeMode || server.Off != nil && server.Off.Kind != config.OffDisabled:
		return nil, "Talaria can't run it: " + server.Off.Reason
	case s.Amended:
		return nil, "another of the client's files amends it; remove both by hand"
	}
	if now := e.restrictionsOf(server); server.Off == nil && !now.narrowedBy(s).equal(now) {
		return nil, "the client restricts it, and Talaria offers it more freely; " + importHint
	}
	return server, ""
}

// A ConnectRequest describes how [Connect] changes a client's files.
type ConnectRequest struct {
	Place  clientconfig.Place     // where Talaria's entry goes
	Name   string                 // the name of that entry
	Launch clientconfig.Launch    // how the entry starts Talaria
	Remove []*clientconfig.Server // the client's entries that it replaces
}

// An undoLog records how to reverse each edit to one client's files, oldest first. It is stored as
// JSON at [UndoLogPath].
type undoLog struct {
	path  string
	Edits []clientconfig.Undo `json:"edits"`
}

// UndoLogPath returns the file that records the edits to a client's files, including the removed
// entries.
func UndoLogPath(home config.Home, client clientconfig.Client) string {
	return filepath.Join(home.StateDir(), "connect", string(client)+".json")
}

// withUndoLog locks and reads a client's undo log, and calls use with it. use must save any
// changes.
func withUndoLog(ctx context.Context, home config.Home, client clientconfig.Client, use func(*undoLog) error) error {
	l := &undoLog{path: UndoLogPath(home, client)}
	if err := os.MkdirAll(filepath.Dir(l.path), 0o700); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, lockTimeout)
	defer cancel()
	// There is one lock for all clients, because some of them share a file.
	unlock, err := safefile.Lock(ctx, filepath.Join(filepath.Dir(l.path), "lock"))
	if err != nil {
		return err
	}
	defer unlock()
	data, err := os.ReadFile(l.path)
	if err == nil {
		err = json.Unmarshal(data, l)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("reading %s: %w; move it away to go on without what it has saved", l.path, err)
	}
	return use(l)
}

// save writes the log, or removes its file if the log is empty.
func (l *undoLog) save() error {
	if len(l.Edits) == 0 {
		return os.RemoveAll(l.path)
	}
	data, err := json.MarshalIndent(l, "", "  ")
	if err != nil {
		return err
	}
	return safefile.Write(l.path, data, privateMode)
}

// Connect edits a client's files, and reports whether any changed. Each edit is recorded in the
// undo log before it is written, and Talaria's entry is written before any other file loses an
// entry.
func Connect(ctx context.Context, home config.Home, c ConnectRequest) (changed bool, err error) {
	err = withUndoLog(ctx, home, c.Place.Client, func(l *undoLog) error {
		first, err := clientconfig.Open(c.Place.Path)
		if err != nil {
			return err
		}
		if err := first.Set(c.Place, c.Name, c.Launch); err != nil {
			return err
		}
		files := []*clientconfig.File{first}
		byPath := map[string]*clientconfig.File{c.Place.Path: first}
		for _, s := range c.Remove {
			if path := s.Place.Path; byPath[path] == nil {
				if byPath[path], err = clientconfig.Open(path); err != nil {
					return err
				}
				files = append(files, byPath[path])
			}
			if err := byPath[s.Place.Path].Remove(s); err != nil {
				return err
			}
		}
		for _, f := range files {
			if !f.Changed() {
				continue
			}
			l.Edits = append(l.Edits, f.Undo())
			if err := l.save(); err != nil {
				return err
			}
			if err := f.Save(); err != nil {
				l.Edits = l.Edits[:len(l.Edits)-1]
				return errors.Join(err, l.save())
			}
			changed = true
		}
		return nil
	})
	return changed, err
}

// DisconnectResult is what [Disconnect] did.
type DisconnectResult struct {
	Files    []string `json:"files"`
	Restored []string `json:"restored"`
	Blocked  []string `json:"blocked"` // entries that stay in the undo log, because their names are in use again
}

// Disconnect reverses every [Connect] of a client, latest first.
func Disconnect(ctx context.Context, home config.Home, client clientconfig.Client) (DisconnectResult, error) {
	done := DisconnectResult{Files: []string{}, Restored: []string{}, Blocked: []string{}}
	err := withUndoLog(ctx, home, client, func(l *undoLog) error {
		for i, edit := range slices.Backward(slices.Clone(l.Edits)) {
			blocked, err := edit.Apply()
			if err != nil {
				return err
			}
			if !slices.Contains(done.Files, edit.Path) {
				done.Files = append(done.Files, edit.Path)
			}
			for _, saved := range edit.Removed {
				if slices.ContainsFunc(blocked, saved.Is) {
					done.Blocked = append(done.Blocked, saved.Name)
				} else if edit.Added == nil || !edit.Added.Is(saved) {
					done.Restored = append(done.Restored, saved.Name)
				}
			}
			l.Edits[i] = clientconfig.Undo{Path: edit.Path, Removed: blocked}
			if len(blocked) == 0 {
				l.Edits = slices.Delete(l.Edits, i, i+1)
			}
			if err := l.save(); err != nil {
				return err
			}
		}
		return nil
	})
	return done, err
}
