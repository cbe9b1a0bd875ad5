package console

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/redact"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/store"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func TestARedirectStaysInTheConsole(t *testing.T) {
	for address, want := range map[string]string{
		"http://localhost/prefix/tools?q=a+b": "tools?q=a+b", "approvals": "approvals", "//elsewhere.invalid/tools": "tools",
		"https://elsewhere.invalid": "./", `/\elsewhere.invalid`: "./", "javascript:tools": "./", "/sign-in?code=x": "./", "%": "./", "": "./",
	} {
		if got := pageAt(address); got != want {
			t.Errorf("%q leads to %q, want %q", address, got, want)
		}
	}
}

func TestAFormIsTypedByItsSchema(t *testing.T) {
	item := registry.ParseItems(registry.Tool, []json.RawMessage{[]byte(`{"name":"t","inputSchema":{"type":"object","required":["zip"],"properties":{
		"zip":{"type":"string"},"n":{"type":["integer","null"]},"yes":{"type":"boolean"},"size":{"enum":["s","l"]},
		"ids":{"type":"array","items":{"type":"integer"}},"any":{}}}}`)})[0]
	for typed, want := range map[[6]string]string{
		{"007"}: `{"zip":"007"}`,
		{"a\r\nb", "9007199254740993", "1", "1", "1\r\n2\r\n", `{"k":1}`}: `{"zip":"a\nb","n":9007199254740993,"yes":false,"size":"l","ids":[1,2],"any":{"k":1}}`,
		{"z", "", "", "", "[3]"}: `{"zip":"z","ids":[3]}`,
		{}:                       "zip is required",
		{"z", "1.5"}:             `n takes a value of type integer or null, not "1.5"`,
		{"z", "", "", "2"}:       "choose one of the values for size",
	} {
		values, shown := url.Values{}, &tool{Entry: &registry.Entry{Item: item}}
		inputs, _ := inputsOf(shown, nil)
		for i, in := range inputs {
			values.Set(in.Key, typed[i])
		}
		inputs, _ = inputsOf(shown, values)
		got, err := argumentsOf(inputs)
		if err != nil {
			got = []byte(err.Error())
		}
		if string(got) != want {
			t.Errorf("%q gave %s, want %s", typed, got, want)
		}
	}
}

func TestOnlyImagesBecomeAddresses(t *testing.T) {
	for raw, want := range map[string]block{
		`{"type":"image","mimeType":"image/png","data":"AAE="}`:                {Image: "data:image/png;base64,AAE="},
		`{"type":"resource","resource":{"mimeType":"image/gif","blob":"AAE"}}`: {Image: "data:image/gif;base64,AAE="},
		`{"type":"image","mimeType":"text/html","data":"AAE="}`:                {Note: "2 B of text/html, not shown"},
		`{"type":"image","mimeType":"image/png","data":"\"><b>"}`:              {Note: "Data that is not valid base64"},
		`{"type":"resource_link","uri":"file:///a"}`:                           {Note: "A link to file:///a"},
		`{"type":"text","text":"a\u202eb"}`:                                    {Text: `a\u202eb`},
	} {
		if got := new(Console).newBlock(new(result), []byte(raw)); got != want {
			t.Errorf("%s is shown as %+v", raw, got)
		}
	}
}

func TestALongResultIsCutAfterItsSecretsAreGone(t *testing.T) {
	c := &Console{Options: Options{Redactor: redact.New([]string{"hunter2hunter2"})}}
	r := c.newResult(wire.TextResult(strings.Repeat(".", maxResultText-8)+"hunter2hunter2 and more").JSON(), nil)
	if text := r.Blocks[0].Text; !r.Truncated || len(text) != maxResultText || strings.Contains(text, "hunter") {
		t.Errorf("cut is %t, and the text ends in %q", r.Truncated, text[len(text)-20:])
	}
}

func TestArgumentsThatAreNotShownCanNotBeAllowed(t *testing.T) {
	c := new(Console)
	for size, want := range map[int]bool{10: true, maxShownBytes: false} {
		var html strings.Builder
		card := c.newRequestCard(store.Request{Arguments: wire.Object{}.WithText("a", strings.Repeat(".", size)).JSON()})
		if err := c.parseTemplates().ExecuteTemplate(&html, "request", card); err != nil || strings.Contains(html.String(), `value="once"`) != want {
			t.Errorf("with %d bytes: %v\n%.1000s", size, err, &html)
		}
	}
}

func TestADiffMarksTheWordsThatChanged(t *testing.T) {
	for _, c := range [][4]string{
		{"d: one two three", "d: one 2 three", "two ", "2 "},
		{"d: one", "d: one more", "", "more "},
		{"d: a a", "d: a a a", "", "a "},
		{"same", "same", "", ""},
	} {
		before, after := markDifference(c[0], c[1])
		if before.Mark != c[2] || after.Mark != c[3] || strings.TrimSpace(after.Before+after.Mark+after.After) != c[1] {
			t.Errorf("%q: got %q and %q", c, before, after)
		}
	}
}

func TestAPlotHasNoLineAcrossQuietMinutes(t *testing.T) {
	var minutes [activity.TrendMinutes]activity.Minute
	minutes[0], minutes[1] = activity.Minute{Calls: 1, Milliseconds: 10}, activity.Minute{Calls: 2, Errors: 1, Milliseconds: 10}
	minutes[3] = activity.Minute{Calls: 1}
	if p := newPlot(minutes); p.Calls != 4 || p.Errors != 1 || p.Mean != 5 || p.Line != "M5 5.0L15 26.0M35 47.0" || p.ErrorBars != "M11 47v-21.0h8V47z" {
		t.Errorf("%+v", p)
	}
}
