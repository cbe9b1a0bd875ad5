package lookup

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/talaria-mcp/talaria/internal/config"
	"github.com/talaria-mcp/talaria/internal/setup/packages"
	"github.com/talaria-mcp/talaria/internal/testutil/servicetest"
)

// servicesAt returns the settings for stand-ins at an address.
func servicesAt(address string) config.Services {
	at := func(path string) config.Service { return config.Service{Key: "the.setting", URL: address + path} }
	return config.Services{Registry: at("/registry"), NPM: at("/npm"), PyPI: at("/pypi"), OSV: at("/osv/v1/query")}
}

func npmPackage(name, version string) packages.Package {
	return packages.Package{Ecosystem: packages.NPM, Name: name, Version: version}
}

func TestSearchReadsEveryPageAndNeedsEveryWord(t *testing.T) {
	server := func(name, description string) string {
		return fmt.Sprintf(`{"name":"com.example/%s","description":%q,"version":"1.0.0"}`, name, description)
	}
	services := servicesAt(servicetest.New(t, servicetest.Spec{
		Servers: []string{server("weather-a", "Forecasts"), server("weather-b", "Tides"), server("weather-c", "Forecasts"), server("forecasts", "Weather")},
		Status:  map[string]string{"com.example/weather-c": "deleted"},
	}).URL)
	for _, tt := range []struct {
		words string
		limit int
		want  []string
		more  bool
	}{
		{"weather", 10, []string{"weather-a", "weather-b"}, false},
		{"weather", 1, []string{"weather-a"}, true},
		{"weather forecasts", 10, []string{"weather-a", "forecasts"}, false},
		{"nothing", 10, nil, false},
	} {
		found, more, err := Search(t.Context(), services, strings.Fields(tt.words), tt.limit)
		var names []string
		for _, entry := range found {
			names = append(names, strings.TrimPrefix(entry.Server.Name, "com.example/"))
		}
		if err != nil || !slices.Equal(names, tt.want) || more != tt.more {
			t.Errorf("%q, limit %d: got %q, more %t, error %v; want %q, more %t", tt.words, tt.limit, names, more, err, tt.want, tt.more)
		}
	}
}

func TestOnlyACurrentReportOfMalwareRefusesAPackage(t *testing.T) {
	services := servicesAt(servicetest.New(t, servicetest.Spec{Records: map[string][]string{
		"npm/vulnerable@1.0.0": {"GHSA-1"},
		"npm/cleared@1.0.0":    {"MAL-2026-1!"},
		"npm/bad@1.0.0":        {"GHSA-2", "MAL-2026-2"},
		"PyPI/bad-one@1.0":     {"MAL-2026-3"},
	}}).URL)
	for p, wantRefused := range map[packages.Package]bool{
		npmPackage("vulnerable", "1.0.0"):                            false,
		npmPackage("cleared", "1.0.0"):                               false,
		npmPackage("bad", "1.0.0"):                                   true,
		npmPackage("bad", "2.0.0"):                                   false,
		{Ecosystem: packages.PyPI, Name: "Bad_.One", Version: "1.0"}: true,
	} {
		screening, err := Screen(t.Context(), services, p)
		if !screening.Asked || (err != nil) != wantRefused {
			t.Errorf("%s: got %+v and error %v, want refused %t", p, screening, err, wantRefused)
		}
	}
}

func TestABadAnswerIsNeverTakenForAnEmptyOne(t *testing.T) {
	standIns := servicetest.New(t, servicetest.Spec{})
	services := servicesAt(strings.Replace(standIns.URL, "://", "://user:hunter2@", 1))
	for _, tt := range []struct {
		status     int
		body, want string
	}{
		{http.StatusServiceUnavailable, `{}`, "503"},
		{http.StatusOK, ``, "not the JSON"},
		{http.StatusOK, `null`, "not the JSON"},
		{http.StatusOK, `<html>Sign in</html>`, "not the JSON"},
		{http.StatusOK, `{"error":"blocked"}`, "with an error"},
		{http.StatusOK, strings.Repeat(" ", maxReplyBytes) + `{}`, "larger than"},
	} {
		standIns.AnswerAll(tt.status, tt.body)
		_, _, searchErr := Search(t.Context(), services, []string{"a"}, 1)
		_, latestErr := Latest(t.Context(), services, packages.Use{Package: npmPackage("a", "")})
		screening, _ := Screen(t.Context(), services, npmPackage("a", "1.0.0"))
		for _, got := range []string{fmt.Sprint(searchErr), fmt.Sprint(latestErr), screening.Reason} {
			if screening.Asked || !strings.Contains(got, tt.want) || !strings.Contains(got, "the.setting") || strings.Contains(got, "hunter2") {
				t.Errorf("%d %.20q: got %q, want %q and the setting, without the password", tt.status, tt.body, got, tt.want)
			}
		}
	}
}

func TestNoOtherAddressIsContacted(t *testing.T) {
	other := servicetest.New(t, servicetest.Spec{NPM: map[string]string{"a": "1.0.0"}})
	redirecting := httptest.NewServer(http.RedirectHandler(other.URL+"/npm/a/latest", http.StatusFound))
	defer redirecting.Close()
	use := packages.Use{Package: npmPackage("a", "")}
	if _, err := Latest(t.Context(), servicesAt(redirecting.URL), use); err == nil {
		t.Error("a redirect to another port was followed")
	}
	use.OwnIndex = true
	if _, err := Latest(t.Context(), servicesAt(other.URL), use); !errors.Is(err, ErrOwnIndex) {
		t.Errorf("for a package from another registry, got the error %v", err)
	}
	if requests := other.Requests(); len(requests) > 0 {
		t.Errorf("got the requests %q, want none", requests)
	}
}
