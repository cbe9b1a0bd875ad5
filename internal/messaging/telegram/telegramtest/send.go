package telegramtest

import (
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode/utf16"
)

// A Post is a message that the bot sent.
type Post struct {
	ID, Chat, Topic int64
	Text            string
	// Markup is the message's parse_mode.
	Markup string
	// Preview is whether Telegram would show previews of links.
	Preview bool
	// Mentions are the @names that Telegram would notify.
	Mentions []string
}

// Sent returns what the bot has posted, oldest first.
func (s *Server) Sent() []Post {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sent)
}

type entity struct {
	Type           string
	Offset, Length int
}

func utf16Len(text string) int { return len(utf16.Encode([]rune(text))) }

func (s *Server) sendMessage(r *http.Request) response {
	var p struct {
		Chat     json.RawMessage `json:"chat_id"` // a number or a string
		Topic    int64           `json:"message_thread_id"`
		Text     string
		Markup   string `json:"parse_mode"`
		Entities []entity
		Preview  struct {
			Disabled bool `json:"is_disabled"`
		} `json:"link_preview_options"`
	}
	if err := json.NewDecoder(r.Body).Decode(&p); err != nil {
		return badRequest(err.Error())
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	name := strings.ToLower(strings.Trim(string(p.Chat), `"`))
	chat := s.chats[name]
	length := utf16Len(p.Text)
	switch {
	case s.moved[name] != 0:
		a := badRequest("group chat was upgraded to a supergroup chat")
		a.Parameters = Object{"migrate_to_chat_id": s.moved[name]}
		return a
	case chat == nil:
		return badRequest("chat not found")
	case p.Topic != 0 && (chat["is_forum"] != true || p.Topic == 1):
		return badRequest("message thread not found")
	case strings.TrimSpace(p.Text) == "":
		return badRequest("message text is empty")
	case length > 4096:
		return badRequest("message is too long")
	case slices.ContainsFunc(p.Entities, func(e entity) bool { return e.Offset < 0 || e.Length < 1 || e.Offset+e.Length > length }):
		return badRequest("an entity ends after the end of the text")
	}
	s.messageID++
	s.sent = append(s.sent, Post{s.messageID, chat["id"].(int64), p.Topic, p.Text, p.Markup, !p.Preview.Disabled, mentions(p.Text, p.Entities)})
	posted := Object{"message_id": s.messageID, "date": time.Now().Unix(), "chat": chat, "text": p.Text}
	if p.Topic != 0 {
		posted["message_thread_id"], posted["is_topic_message"] = p.Topic, true
	}
	return response{OK: true, Result: posted}
}

// mentions returns the @names in text that are not formatted as code. Like Telegram, it ignores
// entities after the first 100.
func mentions(text string, entities []entity) (names []string) {
	for _, span := range regexp.MustCompile(`(?:^|[^\pL\d_])(@\w{4,32})`).FindAllStringSubmatchIndex(text, -1) {
		start, end := utf16Len(text[:span[2]]), utf16Len(text[:span[3]])
		if !slices.ContainsFunc(entities[:min(len(entities), 100)], func(e entity) bool {
			return (e.Type == "code" || e.Type == "pre") && e.Offset <= start && end <= e.Offset+e.Length
		}) {
			names = append(names, text[span[2]:span[3]])
		}
	}
	return names
}
