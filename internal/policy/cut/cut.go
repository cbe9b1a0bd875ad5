// Package cut shortens long results, and keeps their whole texts so that a model can read on. The hub uses
// it for a server's results.max_chars, and the agent for the limit on a result in its conversation.
package cut

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/wire"
)

// These describe the tool with which a model reads the rest of a result.
const (
	ToolName       = "talaria_read_result"
	ToolDefinition = `{"name":"` + ToolName + `","description":"Read on in a tool's result that was cut.",` +
		`"inputSchema":{"type":"object","required":["id","offset"],"properties":{` +
		`"id":{"type":"integer","description":"As the mark of the cut gave it"},"offset":{"type":"integer","description":"How many characters to skip"}}},` +
		`"annotations":{"readOnlyHint":true,"openWorldHint":false}}`
)

// Limits on one [Store].
const (
	maxStoredBytes = 64 << 20
	maxStoredTexts = 4096
)

// After splits text after the given number of characters.
func After(text string, characters int) (head, rest string) {
	for i := range text {
		characters--
		if characters < 0 {
			return text[:i], text[i:]
		}
	}
	return text, ""
}

// Marker returns the note that tells a model how to read on after the first shown characters of a text.
func Marker(id, shown, total int) string {
	return fmt.Sprintf(`[Cut after %d of %d characters. To read on, call %s with {"id":%d,"offset":%d}.]`, shown, total, ToolName, id, shown)
}

// Kept is the whole text of a result that was cut.
type Kept struct {
	Owner string // the only one who may read it
	Text  string

	// These repeat, for each later page, what applied to the result.
	PageChars int
	Warning   string
	Labels    config.Labels
	Source    string
}

// A Store keeps texts in memory. It is safe for concurrent use, and its zero value is empty.
type Store struct {
	// LastID is the id before that of the next text. It may be set before the first use.
	LastID int

	mu    sync.Mutex // guards LastID and the fields below
	texts []stored   // oldest first
	bytes map[string]int
	total int
}

type stored struct {
	Kept
	id int
}

// Add stores a text and returns its id. To stay within the limits, it drops the oldest texts of whoever has
// the most bytes stored.
func (s *Store) Add(text Kept) (id int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.bytes == nil {
		s.bytes = map[string]int{}
	}
	for len(s.texts) > 0 && (s.total+len(text.Text) > maxStoredBytes || len(s.texts) == maxStoredTexts) {
		s.dropOneLocked()
	}
	s.LastID++
	s.texts = append(s.texts, stored{text, s.LastID})
	s.bytes[text.Owner] += len(text.Text)
	s.total += len(text.Text)
	return s.LastID
}

func (s *Store) dropOneLocked() {
	oldest := 0
	for i, t := range s.texts {
		if s.bytes[t.Owner] > s.bytes[s.texts[oldest].Owner] {
			oldest = i
		}
	}
	dropped := s.texts[oldest].Kept
	s.texts = slices.Delete(s.texts, oldest, oldest+1)
	s.total -= len(dropped.Text)
	s.bytes[dropped.Owner] -= len(dropped.Text)
	if s.bytes[dropped.Owner] == 0 {
		delete(s.bytes, dropped.Owner)
	}
}

// IsEmpty reports whether the store has no text.
func (s *Store) IsEmpty() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.texts) == 0
}

// Clear drops all texts.
func (s *Store) Clear() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.texts, s.bytes, s.total = nil, nil, 0
}

// ErrNotKept means that a store has no text with an id for that owner.
var ErrNotKept = errors.New("No result with that id is kept. Call its tool again if you need it.") //nolint:staticcheck,revive // A model reads it.

// A Remainder is the part of a stored text that a call of [ToolName] asks for.
type Remainder struct {
	Kept
	Rest       string // what follows the offset
	ID, Offset int
}

// Read returns what the arguments of a call of [ToolName] ask for. A model can read its error.
func (s *Store) Read(owner string, arguments json.RawMessage) (Remainder, error) {
	number := func(name string) int {
		// Models sometimes quote a number. Anything that is not a number counts as 0.
		n, _ := strconv.Atoi(strings.Trim(string(wire.Lookup(arguments, name)), `"`))
		return max(n, 0)
	}
	r := Remainder{ID: number("id"), Offset: number("offset")}
	var found bool
	r.Kept, found = s.find(owner, r.ID)
	if !found {
		return r, ErrNotKept
	}
	_, r.Rest = After(r.Text, r.Offset)
	if r.Rest == "" {
		return r, fmt.Errorf("That result has only %d characters.", utf8.RuneCountInString(r.Text)) //nolint:staticcheck,revive // A model reads it.
	}
	return r, nil
}

func (s *Store) find(owner string, id int) (Kept, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	i := slices.IndexFunc(s.texts, func(t stored) bool { return t.id == id && t.Owner == owner })
	if i < 0 {
		return Kept{}, false
	}
	return s.texts[i].Kept, true
}
