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

// A row is a row of the table messages. Its Text is without any summary.
type row struct {
	Message
	session   string
	timestamp float64
	// An active row is in the model's context. A compacted one has been summarized.
	active, compacted bool
	// modelOnly marks a row that Hermes joined from messages that also have rows of their own.
	modelOnly bool
	// mayHaveCopies and storedWithSummary say which checks [history.isMessage] must make.
	mayHaveCopies, storedWithSummary bool
}

// forEachMessageRow calls use for each row that a query selects, until use returns false or an
// error. hints is from [history.hints], and rest is the part of the query that follows "FROM
// messages".
func (db *database) forEachMessageRow(ctx context.Context, hints string, use func(row) (more bool, err error), rest string, args ...any) error {
	rows, err := db.QueryContext(ctx, `SELECT id, coalesce(session_id, ''), role, CAST(content AS BLOB), coalesce(timestamp, 0), `+
		db.columnOr("messages.active", "1")+` = 1, `+db.columnOr("messages.compacted", "0")+` = 1, `+
		db.columnOr("messages._compressed_summary", "0")+` = 1, `+db.columnOr("messages.display_metadata", "''")+`, `+hints+` FROM messages `+rest, args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			r                 row
			content, metadata []byte
			hasSummary        bool
			display           struct {
				ModelOnly bool `json:"model_only"`
			}
		)
		err := rows.Scan(&r.ID, &r.session, &r.Role, &content, &r.timestamp, &r.active, &r.compacted, &hasSummary, &metadata, &r.mayHaveCopies, &r.storedWithSummary)
		if err != nil {
			return err
		}
		_ = json.Unmarshal(metadata, &display) // most rows have no metadata
		r.Time, r.modelOnly = fromUnixSeconds(r.timestamp), display.ModelOnly
		r.Text, r.files = parseContent(content)
		r.Text = withoutSummary(r.Text, hasSummary)
		if more, err := use(r); err != nil || !more {
			return err
		}
	}
	return rows.Err()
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
		past := newHistory(db, false)
		if total.IsUpperBound {
			// Scanning the table backwards stops as soon as the page is full, whereas using the
			// index would read every row of the session.
			return past.forEachMessage(ctx, func(r row) bool {
				page = append(page, r.Message)
				return len(page) < limit
			}, `NOT INDEXED WHERE id BETWEEN ? AND ? AND session_id = ? AND `+past.candidateCondition()+` ORDER BY id DESC`, first, min(last, max(before, 1)-1), sessionID)
		}
		// The inner query selects only ids, so that SQLite does not copy the session's texts to sort
		// them.
		total.Count = 0
		return past.forEachMessage(ctx, func(r row) bool {
			total.Count++
			if r.ID < before && len(page) < limit {
				page = append(page, r.Message)
			}
			return true
		}, `WHERE id IN (SELECT id FROM messages WHERE session_id = ?) AND `+past.candidateCondition()+` ORDER BY id DESC`, sessionID)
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
		var indexedKeys map[string]string
		if !keyed {
			indexed, err := h.conversationsFromJSON("")
			if err != nil {
				return err
			}
			indexedKeys = map[string]string{}
			for _, c := range indexed {
				indexedKeys[c.SessionID] = c.Key
			}
		}
		var rows []row
		past := newHistory(db, true)
		err = past.forEachMessage(ctx, func(r row) bool {
			rows = append(rows, r)
			return true
		}, `WHERE id > ? AND id <= ? AND `+past.candidateCondition()+` ORDER BY id`, after, through)
		if err != nil {
			return err
		}
		for _, r := range rows {
			r.SessionKey, err = db.sessionKey(ctx, r.session, indexedKeys)
			if err != nil {
				return err
			}
			if r.SessionKey != "" {
				messages = append(messages, r.Message)
			}
		}
		return nil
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
