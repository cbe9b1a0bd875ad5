package setup

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/config/yamledit"
	"github.com/talaria-mcp/talaria/internal/store"
)

// auditTimeout limits how long an edit waits for the store after it has written the files.
const auditTimeout = 5 * time.Second

// audit records the editor's saved changes in the audit log. If the store fails, it only warns the actor:
// the config must stay editable while the database is down.
func (e *Editor) audit(ctx context.Context) {
	if !e.Changed() {
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	s := OpenStore(e.base)
	defer s.Close()
	err := s.Audit(ctx, store.ConfigChanged, e.base.Path, strings.Join(e.describeChanges(), "; "))
	if warn := store.ActorOf(ctx).Warn; err != nil && warn != nil {
		warn(fmt.Errorf("the change was made, but the audit log does not have it: %w", err))
	}
}

// describeChanges names each key and variable that the editor has changed.
func (e *Editor) describeChanges() (changes []string) {
	for _, path := range e.doc.DifferencesFrom(&e.original) {
		old, existed := e.original.Get(path...)
		current, exists := e.doc.Get(path...)
		changes = append(changes, describeChange(path, old, current, existed, exists)...)
	}
	for _, name := range e.setVariables {
		changes = append(changes, "set "+name+" in .env")
	}
	return changes
}

func asMap(v yamledit.Value) yamledit.Map {
	m, _ := v.(yamledit.Map)
	return m
}

// describeChange describes the change of one key. Most values may hold a secret, so it shows only those of
// a server's enabled key and of its tools block.
func describeChange(path []string, old, current yamledit.Value, existed, exists bool) (changes []string) {
	inServers := slices.Index(path, serversKey)
	var withinEntry []string
	if inServers >= 0 && len(path) > inServers+2 {
		withinEntry = path[inServers+2:]
	}
	isShown := withinEntry != nil && (withinEntry[0] == "enabled" || withinEntry[0] == "tools")
	// A block that came or went as a whole is described by its keys, down to a server's name.
	isAboveServer := inServers == len(path)-1 || inServers < 0 && slices.Contains(projectsPath(), path[0])
	if block := slices.Concat(asMap(old), asMap(current)); block != nil && (isShown || isAboveServer) {
		for _, entry := range block {
			oldValue, existed := asMap(old).Get(entry.Key)
			value, exists := asMap(current).Get(entry.Key)
			changes = append(changes, describeChange(append(slices.Clip(path), entry.Key), oldValue, value, existed, exists)...)
		}
		return changes
	}
	key := strings.Join(path, ".")
	switch {
	case !exists:
		return []string{"removed " + key}
	case isShown:
		var texts []string
		for _, item := range yamledit.Items(current) {
			texts = append(texts, yamledit.Text(item))
		}
		return []string{fmt.Sprintf("set %s to %q", key, strings.Join(texts, ", "))}
	case !existed:
		return []string{"added " + key}
	}
	return []string{"changed " + key}
}
