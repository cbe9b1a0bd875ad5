package console

import (
	"testing"

	"github.com/talaria-mcp/talaria/internal/redact"
)

func TestAResultSaysWhetherItIsMasked(t *testing.T) {
	c := &Console{Options: Options{Redactor: redact.New(nil)}}
	for raw, want := range map[string]bool{
		`{"content":[{"type":"text","text":"https://jira.test/?key=PROJ-123"}]}`:         true,
		`{"content":[{"type":"resource_link","uri":"https://jira.test/?key=PROJ-123"}]}`: true,
		`{"structuredContent":{"password":"correct horse"}}`:                             true,
		`{"isError":true,"content":[{"type":"text","text":"no [REDACTED]"}]}`:            true,
		`{"content":[{"type":"text","text":"{ \"a\": \"\\u0062\u202e\" }"}]}`:            false,
		`{"structuredContent":{ "a": 1.0 }}`:                                             false,
	} {
		if got := c.newResult([]byte(raw), nil).Masked; got != want {
			t.Errorf("%s: masked is %t, want %t", raw, got, want)
		}
	}
}
