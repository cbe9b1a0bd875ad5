package hermes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"regexp"
	"strings"
	"time"
)

// A Message is what a person or the agent said.
type Message struct {
	ID         int64
	SessionKey string // only from [Home.Since]
	Role       string
	Time       time.Time
	Text       string
	files      []Attachment // those of a message in parts
}

// An Attachment is a part of a message that is not text, or a file that its text names.
type Attachment struct {
	Type string          `json:"type"`
	URL  string          `json:"url,omitempty"`
	Path string          `json:"path,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
}

// Attachments describes the message's files, and opens none.
func (m Message) Attachments() []Attachment {
	all := append([]Attachment{}, m.files...)
	if strings.Contains(m.Text, "MEDIA:") {
		for _, tag := range regexp.MustCompile(`MEDIA:\s*(\S+)`).FindAllStringSubmatch(m.Text, -1) {
			all = append(all, Attachment{Type: "media", Path: tag[1]})
		}
	}
	return all
}

// visibleCondition is SQL that leaves out tools' rows, empty ones, and those that Hermes has taken back.
func (db *database) visibleCondition() string {
	return `role IN ('user', 'assistant') AND content <> '' AND ` + db.columnOr("messages.active", "1") + ` = 1`
}

// messages runs a query that ends in rest.
func (db *database) messages(ctx context.Context, sessionKey, rest string, args ...any) (all []Message, err error) {
	var (
		m       Message
		content []byte
		written float64
	)
	err = db.forEachRow(ctx, []any{&m.ID, &m.SessionKey, &m.Role, &content, &written}, func() {
		m.Time = fromUnixSeconds(written)
		m.Text, m.files = parseContent(content)
		all = append(all, m)
	}, `SELECT messages.id, `+sessionKey+`, role, CAST(content AS BLOB), coalesce(timestamp, 0) FROM messages `+rest, args...)
	return all, err
}

// MaxCountedRows is the most rows that are read to count a session's messages.
const MaxCountedRows = 5000

// A Total is how many messages a session has.
type Total struct {
	Count        int
	IsUpperBound bool // it is a long session, so all its rows were counted, tools' too
}

// Messages returns a session's messages with ids below before, newest first, and how many it has in all.
func (h Home) Messages(ctx context.Context, sessionID string, before int64, limit int) (page []Message, total Total, err error) {
	err = h.withDatabase(ctx, func(db *database) error {
		// Hermes's index answers this alone, but knows neither roles nor the order of ids.
		var first, last int64
		err := db.QueryRowContext(ctx, `SELECT count(*), coalesce(min(id), 0), coalesce(max(id), 0) FROM messages WHERE session_id = ?`,
			sessionID).Scan(&total.Count, &first, &last)
		if err != nil {
			return err
		}
		total.IsUpperBound = total.Count > MaxCountedRows
		if total.IsUpperBound {
			// Walking back through the table ends with the page, where the index would visit every row.
			page, err = db.messages(ctx, "''", `NOT INDEXED WHERE id BETWEEN ? AND ? AND session_id = ? AND `+db.visibleCondition()+`
				ORDER BY id DESC LIMIT ?`, first, min(last, max(before, 1)-1), sessionID, limit)
			return err
		}
		// Sorting ids alone keeps the session's texts out of the sorter.
		page, err = db.messages(ctx, "''", `WHERE id IN (SELECT id FROM messages WHERE session_id = ? AND id < ? AND `+db.visibleCondition()+`
			ORDER BY id DESC LIMIT ?) ORDER BY id DESC`, sessionID, before, limit)
		if err != nil {
			return err
		}
		return db.QueryRowContext(ctx, `SELECT count(*) FROM messages WHERE session_id = ? AND `+db.visibleCondition(), sessionID).Scan(&total.Count)
	})
	return page, total, err
}

// LatestMessageID returns the highest id of a message. found is false without a database.
func (h Home) LatestMessageID(ctx context.Context) (id int64, found bool, err error) {
	err = h.withDatabase(ctx, func(db *database) error {
		found = true
		return db.QueryRowContext(ctx, `SELECT coalesce(max(id), 0) FROM messages`).Scan(&id)
	})
	return id, found, err
}

// MessagesBetween returns the conversations' messages with ids past after and up to through, oldest first.
func (h Home) MessagesBetween(ctx context.Context, after, through int64) (said []Message, err error) {
	err = h.withDatabase(ctx, func(db *database) error {
		keyed, err := db.hasSessionKeys(ctx)
		if err != nil {
			return err
		}
		rest := `WHERE messages.id > ? AND messages.id <= ? AND ` + db.visibleCondition() + ` ORDER BY messages.id`
		if keyed {
			said, err = db.messages(ctx, "session_key", `CROSS JOIN (SELECT id, session_key FROM sessions WHERE session_key IS NOT NULL) s ON s.id = session_id `+rest, after, through)
			return err
		}
		indexed, err := h.conversationsFromJSON("")
		if err != nil {
			return err
		}
		keys := map[string]string{}
		for _, c := range indexed {
			keys[c.SessionID] = c.Key
		}
		all, err := db.messages(ctx, "session_id", rest, after, through)
		for _, m := range all {
			m.SessionKey = keys[m.SessionKey] // the query put the session's id there
			if m.SessionKey != "" {
				said = append(said, m)
			}
		}
		return err
	})
	return said, err
}

// parseContent reads plain text, or a list of parts behind Hermes's marker.
func parseContent(content []byte) (string, []Attachment) {
	encoded, inParts := bytes.CutPrefix(content, []byte("\x00json:"))
	var parts []json.RawMessage
	if !inParts || json.Unmarshal(encoded, &parts) != nil {
		return string(encoded), nil
	}
	var texts []string
	var files []Attachment
	for _, raw := range parts {
		var part struct {
			Type, Text, URL string
			Source          struct{ URL string }
			Image           struct{ URL string } `json:"image_url"`
		}
		_ = json.Unmarshal(raw, &part) // a part of another shape is passed on whole
		address := cmp.Or(part.Image.URL, part.URL, part.Source.URL)
		isBareString := json.Unmarshal(raw, &part.Text) == nil
		switch {
		case isBareString, part.Type == "text":
			texts = append(texts, part.Text)
		case strings.HasPrefix(part.Type, "image") && address != "":
			files = append(files, Attachment{Type: "image", URL: address})
		default:
			files = append(files, Attachment{Type: part.Type, Data: raw})
		}
	}
	return strings.Join(texts, "\n"), files
}
