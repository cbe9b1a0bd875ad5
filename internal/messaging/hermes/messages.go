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

// A Message is one message from a user or from Hermes's agent.
type Message struct {
	ID         int64
	SessionKey string // set only by [Home.MessagesBetween]
	Role       string
	Time       time.Time
	Text       string
	files      []Attachment // the parts that are not text, if the message has several parts
}

// An Attachment is a part of a message that is not text, or a file that its text names.
type Attachment struct {
	Type string          `json:"type"`
	URL  string          `json:"url,omitempty"`
	Path string          `json:"path,omitempty"`
	Data json.RawMessage `json:"data,omitempty"`
}

// Attachments describes the message's files: its parts that are not text, and the paths that its
// text names with "MEDIA:". It does not open them.
func (m Message) Attachments() []Attachment {
	all := append([]Attachment{}, m.files...)
	if strings.Contains(m.Text, "MEDIA:") {
		for _, tag := range regexp.MustCompile(`MEDIA:\s*(\S+)`).FindAllStringSubmatch(m.Text, -1) {
			all = append(all, Attachment{Type: "media", Path: tag[1]})
		}
	}
	return all
}

// visibleCondition returns the SQL condition for messages that are shown. It excludes the rows of
// tools, empty rows, and rows that Hermes has marked inactive.
func (db *database) visibleCondition() string {
	return `role IN ('user', 'assistant') AND content <> '' AND ` + db.columnOr("messages.active", "1") + ` = 1`
}

// messages selects messages. sessionKey is the SQL expression for [Message.SessionKey], and rest is
// the part of the query that follows "FROM messages".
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

// MaxCountedRows is the largest number of rows that are read to count a session's messages exactly.
const MaxCountedRows = 5000

// A Total is the number of messages in a session.
type Total struct {
	Count int
	// IsUpperBound means that the session has more than [MaxCountedRows] rows, and Count includes
	// those that are not shown, such as tools' results.
	IsUpperBound bool
}

// Messages returns up to limit of a session's messages with ids below before, newest first, and the
// total number of its messages.
func (h Home) Messages(ctx context.Context, sessionID string, before int64, limit int) (page []Message, total Total, err error) {
	err = h.withDatabase(ctx, func(db *database) error {
		// This query is fast because it needs only Hermes's index on sessions. That index has no
		// roles and is not ordered by id, so it helps less with the queries below.
		var first, last int64
		err := db.QueryRowContext(ctx, `SELECT count(*), coalesce(min(id), 0), coalesce(max(id), 0) FROM messages WHERE session_id = ?`,
			sessionID).Scan(&total.Count, &first, &last)
		if err != nil {
			return err
		}
		total.IsUpperBound = total.Count > MaxCountedRows
		if total.IsUpperBound {
			// Scanning the table backwards stops as soon as the page is full, whereas using the
			// index would read every row of the session.
			page, err = db.messages(ctx, "''", `NOT INDEXED WHERE id BETWEEN ? AND ? AND session_id = ? AND `+db.visibleCondition()+`
				ORDER BY id DESC LIMIT ?`, first, min(last, max(before, 1)-1), sessionID, limit)
			return err
		}
		// The inner query sorts only ids, so that SQLite does not copy the session's texts to sort
		// them.
		page, err = db.messages(ctx, "''", `WHERE id IN (SELECT id FROM messages WHERE session_id = ? AND id < ? AND `+db.visibleCondition()+`
			ORDER BY id DESC LIMIT ?) ORDER BY id DESC`, sessionID, before, limit)
		if err != nil {
			return err
		}
		return db.QueryRowContext(ctx, `SELECT count(*) FROM messages WHERE session_id = ? AND `+db.visibleCondition(), sessionID).Scan(&total.Count)
	})
	return page, total, err
}

// LatestMessageID returns the highest message id, or 0 if there are no messages. found is false if
// there is no database.
func (h Home) LatestMessageID(ctx context.Context) (id int64, found bool, err error) {
	err = h.withDatabase(ctx, func(db *database) error {
		found = true
		return db.QueryRowContext(ctx, `SELECT coalesce(max(id), 0) FROM messages`).Scan(&id)
	})
	return id, found, err
}

// MessagesBetween returns the messages whose ids are greater than after and at most through, oldest
// first. It leaves out those of sessions that have no session key.
func (h Home) MessagesBetween(ctx context.Context, after, through int64) (messages []Message, err error) {
	err = h.withDatabase(ctx, func(db *database) error {
		keyed, err := db.hasSessionKeys(ctx)
		if err != nil {
			return err
		}
		rest := `WHERE messages.id > ? AND messages.id <= ? AND ` + db.visibleCondition() + ` ORDER BY messages.id`
		if keyed {
			messages, err = db.messages(ctx, "session_key", `CROSS JOIN (SELECT id, session_key FROM sessions WHERE session_key IS NOT NULL) s ON s.id = session_id `+rest, after, through)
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
				messages = append(messages, m)
			}
		}
		return err
	})
	return messages, err
}

// parseContent returns the text and attachments in a content column. The column holds either plain
// text, or the prefix "\x00json:" followed by a JSON list of parts.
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
		_ = json.Unmarshal(raw, &part) // a part with an unknown shape is returned as raw JSON below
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
