// Package setup makes the changes to users' files that the commands and the console share.
//
// [Edit] is the only writer of config.yaml and .env. It passes an [Editor], whose methods define,
// import and install servers and choose their tools. [Preview] makes the same edits without writing
// them. [Connect] and [Disconnect] edit other clients' files, and [OpenStore] and [SignIn] open a
// config's database and sign-ins.
package setup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/safefile"
)

const (
	serversKey  = "mcp_servers"
	lockTimeout = time.Minute
)

// An Editor holds drafts of config.yaml and .env, which start as the files were when it was made.
// Its values are raw: a ${VAR} is neither filled in nor escaped. It is not safe for concurrent use.
// After a method fails, the drafts may be partly changed and should be discarded.
//
// [Edit] and [Preview] give an editor of the general servers, and [Editor.InProject] one of a
// project's.
type Editor struct {
	*drafts
	project config.Project // zero for the general servers
	// followsProject is set unless InProject has chosen the entries; see switch.go.
	followsProject bool
}

// drafts is the state that an editor shares with those that [Editor.InProject] returns.
type drafts struct {
	base         *config.Config // gives the paths and the environment
	configFile   *textFile
	dotenvFile   *textFile
	doc          *yamledit.Doc // the draft of config.yaml
	dotenv       string        // the draft of .env
	original     yamledit.Doc  // doc before the first edit
	managed      config.Managed
	setVariables []string // the names of the variables in .env that were changed
}

// Edit locks the files that cfg came from, reads them again, and lets change
// edit them. If change returns nil, the files that differ are written, each
// atomically; missing ones are created. Other edits wait meanwhile, so change
// must not wait for a person or a server. The audit log records the change as that of ctx's actor.
func Edit(ctx context.Context, cfg *config.Config, change func(*Editor) error) error {
	unlock, err := lock(ctx, cfg)
	if err != nil {
		return err
	}
	defer unlock()
	e, err := Preview(cfg)
	if err != nil {
		return err
	}
	if err := change(e); err != nil {
		return err
	}
	if err := e.save(); err != nil {
		return err
	}
	e.audit(ctx)
	return nil
}

// Preview returns an editor whose changes are never written. It takes no lock.
func Preview(cfg *config.Config) (e *Editor, err error) {
	e = &Editor{drafts: &drafts{base: cfg}, followsProject: true}
	e.configFile, err = readTextFile(cfg.Path)
	if err != nil {
		return nil, err
	}
	e.dotenvFile, err = readTextFile(cfg.DotenvPath())
	if err != nil {
		return nil, err
	}
	e.dotenv = e.dotenvFile.text
	if _, err := cfg.Draft(e.configFile.text, e.dotenv); err != nil {
		return nil, err
	}
	e.doc, err = yamledit.Parse(e.configFile.text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", cfg.Path, err)
	}
	e.managed, err = config.LoadManaged(cfg.Home)
	if err != nil {
		return nil, err
	}
	e.decodeBlocks()
	e.original = *e.doc
	return e, nil
}

// lock takes the home's lock, which covers .env, and then a lock beside the real config file, which
// other homes may share through a link or --config.
func lock(ctx context.Context, cfg *config.Config) (unlock func(), err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, lockTimeout, errors.New("another command is still changing the config"))
	defer cancel()
	for _, dir := range []string{cfg.Home.StateDir(), filepath.Dir(cfg.Path)} {
		if err := os.MkdirAll(dir, 0o700); err != nil {
			return nil, fmt.Errorf("%s can't be changed: %w", cfg.Path, err)
		}
	}
	unlockHome, err := safefile.Lock(ctx, filepath.Join(cfg.Home.StateDir(), "config.lock"))
	if err != nil {
		return nil, errors.Join(context.Cause(ctx), err)
	}
	path := cfg.Path
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	unlockFile, err := safefile.Lock(ctx, filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".lock"))
	switch {
	case errors.Is(err, fs.ErrPermission) || errors.Is(err, syscall.EROFS):
		// The config's folder is read-only, so the config can't be written either. .env may still
		// be writable.
		return unlockHome, nil
	case err != nil:
		unlockHome()
		return nil, errors.Join(context.Cause(ctx), err)
	}
	return func() { unlockFile(); unlockHome() }, nil
}

// Changed reports whether either draft differs from its file.
func (e *Editor) Changed() bool {
	return e.doc.String() != e.original.String() || e.dotenv != e.dotenvFile.text
}

// save writes the drafts that have changed. It checks both before it writes either.
func (e *Editor) save() error {
	text := e.doc.String()
	if text != e.original.String() {
		if _, err := e.Config(); err != nil {
			return fmt.Errorf("nothing was written, because the result would not load: %w", err)
		}
		if err := e.configFile.checkWritable(text); err != nil {
			return err
		}
	}
	// .env goes first, so that a running gateway never sees a reference without its value.
	if e.dotenv != e.dotenvFile.text {
		if err := e.dotenvFile.checkWritable(e.dotenv); err != nil {
			return err
		}
		if err := os.Chmod(e.dotenvFile.path, privateMode); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("keeping secrets private: %w", err)
		}
		if err := e.dotenvFile.write(e.dotenv); err != nil {
			return err
		}
	}
	if text == e.original.String() {
		return nil
	}
	return e.configFile.write(text)
}

// Config returns the settings that the drafts give now, with variables filled in. They are those of
// the editor's project, or else the general ones, whichever folder the command runs in.
func (e *Editor) Config() (*config.Config, error) {
	return e.base.DraftIn(e.project.Folder, e.doc.String(), e.dotenv)
}

// Servers returns the entries of the editor's mcp_servers by name, in file order. The value of a valid entry is
// a [yamledit.Map].
func (e *Editor) Servers() yamledit.Map {
	v, _ := e.doc.Get(e.serversPath()...)
	servers, _ := v.(yamledit.Map)
	return servers
}

// Server returns one entry, and whether that name is taken.
func (e *Editor) Server(name string) (entry yamledit.Map, ok bool) {
	v, ok := e.Servers().Get(name)
	entry, _ = v.(yamledit.Map)
	return entry, ok
}

// SetServer adds an entry, or replaces it. The text of keys whose values don't change is kept.
func (e *Editor) SetServer(name string, entry yamledit.Map) error {
	return e.editServer(name, func() error { return e.doc.Set(e.serversPath(name), entry) })
}

// RemoveServer deletes an entry, if it exists. Removing the last one also removes mcp_servers, and
// a project that has nothing else.
func (e *Editor) RemoveServer(name string) error {
	if err := e.checkOwnEntry(name); err != nil {
		return err
	}
	path := e.outermostHolder(e.serversPath(name))
	return e.editServer(name, func() error { return e.doc.Delete(path) })
}

// outermostHolder returns the shortest path that holds nothing but the value at path, so that
// deleting it leaves no empty mapping behind. A project inside another one is kept, because the
// other's settings would otherwise begin to apply in its folder.
func (e *Editor) outermostHolder(path []string) []string {
	shortest := 1
	if e.isInsideAnotherProject() {
		shortest = len(e.serversPath())
	}
	for ; len(path) > shortest; path = path[:len(path)-1] {
		value, _ := e.doc.Get(path[:len(path)-1]...)
		if parent, _ := value.(yamledit.Map); len(parent) != 1 || parent[0].Key != path[len(path)-1] {
			break
		}
	}
	return path
}

// SetEnv sets a variable in .env. When the file is saved, it becomes readable only by the user.
func (e *Editor) SetEnv(name, value string) error {
	if err := e.managed.CheckVariable(name); err != nil {
		return err
	}
	text, err := config.SetDotenv(e.dotenv, name, value)
	if err != nil {
		return fmt.Errorf("%s: %w", e.dotenvFile.path, err)
	}
	if text != e.dotenv {
		e.setVariables = append(e.setVariables, name)
	}
	e.dotenv = text
	return nil
}

// editServer runs change, which edits the document for one server. If the edit would also change an
// anchor's value, the server first gets its own copy and change runs again. If another server would
// be affected, it fails.
func (e *Editor) editServer(server string, change func() error) error {
	err := change()
	if shared, ok := errors.AsType[*yamledit.SharedError](err); ok {
		if others := serversAt(shared.Others, e.serversPath(server)); len(others) > 0 {
			return fmt.Errorf("%s:%d: %q shares the anchor &%s with %s, which would change too, so nothing was written; "+
				"write the shared settings out under each server, or edit the anchor by hand",
				e.base.Path, shared.Line, server, shared.Anchor, strings.Join(others, ", "))
		}
		if shared.AliasPath != nil {
			if err = e.doc.Unshare(shared.AliasPath); err == nil {
				err = change()
			}
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", e.base.Path, err)
	}
	return nil
}

// serversAt returns the quoted names of the servers and projects that the paths lead into, other
// than the entry at the path except.
func serversAt(paths [][]string, except []string) (names []string) {
	for _, path := range paths {
		switch {
		case len(path) >= len(except) && slices.Equal(path[:len(except)], except):
		case len(path) > 1 && path[0] == serversKey:
			names = append(names, fmt.Sprintf("%q", path[1]))
		case len(path) > 2 && slices.Equal(path[:2], projectsPath()):
			names = append(names, fmt.Sprintf("the project %q", path[2]))
		}
	}
	return slices.Compact(names)
}
