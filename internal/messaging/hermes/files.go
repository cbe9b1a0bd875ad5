package hermes

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/talaria-mcp/talaria/internal/textenc"
)

const maxFileBytes = 32 << 20

// A lenientString is a JSON string that may also be written as a number, as ids often are.
type lenientString string

func (t *lenientString) UnmarshalJSON(raw []byte) error {
	var number json.Number
	if raw[0] != '"' && json.Unmarshal(raw, &number) == nil {
		*t = lenientString(number)
		return nil
	}
	return json.Unmarshal(raw, (*string)(t))
}

// A lenientInt is a JSON integer that may also be written as 12.0 or "12".
type lenientInt int64

func (c *lenientInt) UnmarshalJSON(raw []byte) error {
	var number json.Number
	err := json.Unmarshal(raw, &number)
	value, _ := number.Float64() // null counts as 0
	*c = lenientInt(value)
	return err
}

// readJSON decodes a file in the home. If the file is missing or empty, into is left unchanged.
func (h Home) readJSON(name string, into any) error {
	path := filepath.Join(string(h), name)
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFileBytes+1))
	text := textenc.Decode(data)
	if len(data) > maxFileBytes {
		err = fmt.Errorf("it is larger than %d MiB", maxFileBytes>>20)
	} else if err == nil && len(bytes.TrimSpace(text)) > 0 {
		err = json.Unmarshal(text, into)
	}
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s:%d is not JSON: %w", path, 1+bytes.Count(text[:syntax.Offset], []byte("\n")), err)
	} else if err != nil {
		return fmt.Errorf("%s can't be read: %w", path, err)
	}
	return nil
}

// conversationsFromJSON reads sessions.json, where older versions of Hermes keep their
// conversations. If onlyKey is not empty, it returns only that conversation. If an entry can't be
// read, the others are returned together with the error.
func (h Home) conversationsFromJSON(onlyKey string) (all []Conversation, firstErr error) {
	name := filepath.Join("sessions", "sessions.json")
	var entries map[string]json.RawMessage
	if err := h.readJSON(name, &entries); err != nil {
		return nil, err
	}
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		if strings.HasPrefix(key, "_") || onlyKey != "" && key != onlyKey {
			continue
		}
		var e struct {
			SessionID   lenientString `json:"session_id"`
			Platform    lenientString
			ChatType    lenientString `json:"chat_type"`
			DisplayName lenientString `json:"display_name"`
			Origin      origin
			Created     isoTime    `json:"created_at"`
			Updated     isoTime    `json:"updated_at"`
			Input       lenientInt `json:"input_tokens"`
			Output      lenientInt `json:"output_tokens"`
			Total       lenientInt `json:"total_tokens"`
		}
		if err := json.Unmarshal(entries[key], &e); err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("%s: the entry %.200q can't be read: %w", filepath.Join(string(h), name), key, err))
			continue
		}
		c := Conversation{
			Key: key, SessionID: string(e.SessionID), Platform: string(e.Platform), ChatType: string(e.ChatType), DisplayName: string(e.DisplayName),
			Created: time.Time(e.Created), Updated: time.Time(e.Updated), InputTokens: int64(e.Input), OutputTokens: int64(e.Output), TotalTokens: int64(e.Total),
		}
		c.fillFrom(e.Origin)
		all = append(all, c)
	}
	return all, firstErr
}

// An isoTime is a time as Python's isoformat or str writes it. It is in local time unless it names
// a zone.
type isoTime time.Time

func (t *isoTime) UnmarshalText(raw []byte) error {
	for _, layout := range []string{"2006-01-02T15:04:05", time.RFC3339} {
		if parsed, err := time.ParseInLocation(layout, strings.Replace(string(raw), " ", "T", 1), time.Local); err == nil || len(raw) == 0 {
			*t = isoTime(parsed)
			return nil
		}
	}
	return fmt.Errorf("%.40q is not a time such as 2026-01-31T09:30:00", raw)
}

// A Channel is an entry of Hermes's channel_directory.json or channel_aliases.json.
type Channel struct {
	// ID is "chat", or "chat:thread".
	Platform, ID, Name, Type, Guild string
	// Alias is the name that the user gave it.
	Alias string
}

// Channels returns the entries of Hermes's channel directory, followed by one entry for each of the
// user's aliases. If one of the two files can't be read, the entries of the other are returned
// together with the error.
func (h Home) Channels() (all []Channel, firstErr error) {
	var directory struct {
		Platforms map[string][]struct{ ID, Name, Type, Guild lenientString }
	}
	var aliases map[string]json.RawMessage
	firstErr = cmp.Or(h.readJSON("channel_directory.json", &directory), h.readJSON("channel_aliases.json", &aliases))
	for _, platform := range slices.Sorted(maps.Keys(directory.Platforms)) {
		for _, c := range directory.Platforms[platform] {
			all = append(all, Channel{Platform: platform, ID: string(c.ID), Name: string(c.Name), Type: string(c.Type), Guild: string(c.Guild)})
		}
	}
	for _, platform := range slices.Sorted(maps.Keys(aliases)) {
		var names map[string]lenientString
		if err := json.Unmarshal(aliases[platform], &names); err != nil && !strings.HasPrefix(platform, "_") {
			firstErr = cmp.Or(firstErr, fmt.Errorf("%s: %.200q must map chat ids to names", filepath.Join(string(h), "channel_aliases.json"), platform))
		}
		for _, id := range slices.Sorted(maps.Keys(names)) {
			all = append(all, Channel{Platform: platform, ID: id, Alias: string(names[id])})
		}
	}
	return slices.DeleteFunc(all, func(c Channel) bool { return c.ID == "" || strings.HasPrefix(c.Platform, "_") }), firstErr
}
