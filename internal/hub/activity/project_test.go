package activity

import (
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/logfile"
)

func TestTheCallsOfTwoServersWithOneNameCanBeToldApart(t *testing.T) {
	home := config.Home{Dir: t.TempDir()}
	log := NewLog(home, nil, func(err error) { t.Error(err) })
	for _, project := range []string{"", "/shop", "/blog"} {
		log.Add(&Record{Server: "db", ServerProject: project, Tool: "query"}, config.Activity{Enabled: true})
	}
	log.Close()
	entries, err := logfile.NewReader(Dir(home)).Read()
	if err != nil {
		t.Fatal(err)
	}
	for want, filter := range map[string]Filter{"yyy": {Server: "db"}, "ynn": {ServerID: "db"}, "nyn": {Server: "db@/shop"}, "nny": {Tool: "db@/blog:q*"}} {
		var got strings.Builder
		for _, entry := range entries {
			got.WriteString(map[bool]string{true: "y", false: "n"}[filter.Wants(entry)])
		}
		if got.String() != want {
			t.Errorf("%+v selects %s, want %s", filter, &got, want)
		}
	}
}
