package guard

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// Kinds of case beside those of the registry. Each is its case's name too.
const (
	KindInstructions = "instructions"
	KindCommand      = "command"
)

// A subject is one thing of a server's that can be judged.
type subject struct {
	kind, name string
	definition json.RawMessage
	digest     string
	redacted   bool // the definition comes from the cache, which holds no secret
	// pinnable is false for resources, which come and go as a server's data does.
	pinnable bool
	item     *registry.Item
	command  []string
}

func subjectsOf(listing *registry.Listing, redactor *redact.Redactor) []subject {
	if listing == nil {
		return nil
	}
	var subjects []subject
	for _, kind := range registry.Kinds() {
		subjects = append(subjects, itemSubjects(kind, listing.Items[kind])...)
	}
	if listing.Instructions != "" {
		definition := wire.Object{}.WithText(KindInstructions, listing.Instructions).JSON()
		subjects = append(subjects, subject{
			kind: KindInstructions, name: KindInstructions, definition: definition, pinnable: true,
			// The cache has them redacted, and that must not look like a change.
			digest: wire.Digest(redactor.JSON(definition)), redacted: true,
		})
	}
	return subjects
}

func itemSubjects(kind registry.Kind, items []*registry.Item) []subject {
	subjects := make([]subject, 0, len(items))
	for _, item := range items {
		if item.Withheld == "" {
			subjects = append(subjects, subject{
				kind: kind.String(), name: item.Name, definition: item.Raw, digest: item.Digest,
				redacted: item.Redacted, pinnable: kind != registry.Resource, item: item,
			})
		}
	}
	return subjects
}

func commandOf(server *config.Server) (subject, bool) {
	if server.Connection.Transport != config.Stdio {
		return subject{}, false
	}
	words := append([]string{server.Connection.Command}, server.Connection.Args...)
	quoted := make([]json.RawMessage, len(words))
	for i, word := range words {
		quoted[i] = wire.Quote(word)
	}
	definition := wire.Object{}.With(KindCommand, wire.Array(quoted...)).JSON()
	return subject{kind: KindCommand, name: KindCommand, definition: definition, digest: wire.Digest(definition), command: words}, true
}

// pinKey is short and plain, whatever the name is.
func pinKey(kind, name string) string {
	sum := sha256.Sum256([]byte(kind + "\x00" + name))
	return hex.EncodeToString(sum[:])
}
