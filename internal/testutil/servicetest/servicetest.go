// Package servicetest provides stand-ins for the MCP registry (API v0.1), the npm registry, PyPI's JSON
// API and OSV's /v1/query. They follow those services' published APIs, and share no code with Talaria.
package servicetest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
)

// A Spec is what the services hold. Each list has one item on a page, so that every client must page.
type Spec struct {
	Servers   []string          // server.json documents, the latest version of a server last
	Status    map[string]string // by server name; the default is active
	NPM, PyPI map[string]string // the latest version, by package
	// Records has the ids of OSV's records by ECOSYSTEM/NAME@VERSION. One that ends in "!" is withdrawn.
	Records map[string][]string
}

// Services are the four stand-ins, on one loopback port.
type Services struct {
	URL  string
	spec Spec

	mu       sync.Mutex // guards the fields below
	requests []string
	override http.HandlerFunc
}

type object = map[string]any

// New starts the stand-ins, and stops them when the test ends.
func New(t testing.TB, spec Spec) *Services {
	s := &Services{spec: spec}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /registry/v0.1/servers", s.listServers)
	mux.HandleFunc("GET /registry/v0.1/servers/{name}/versions/{version}", s.getServer)
	mux.HandleFunc("GET /npm/{name}/latest", s.getNPM)
	mux.HandleFunc("GET /pypi/pypi/{name}/json", s.getPyPI)
	mux.HandleFunc("POST /osv/v1/query", s.queryOSV)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.URL.RequestURI())
		override := s.override
		s.mu.Unlock()
		if override != nil {
			override(w, r)
		} else {
			mux.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Settings returns the talaria block that names the stand-ins.
func (s *Services) Settings() string {
	return fmt.Sprintf(`talaria: {services: {registry: "%s/registry", npm: "%[1]s/npm/", pypi: "%[1]s/pypi", osv: "%[1]s/osv/v1/query"}}`, s.URL)
}

// Requests returns the path and query of each request so far.
func (s *Services) Requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// AnswerAll makes every service answer each later request with this status and body.
func (s *Services) AnswerAll(status int, body string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.override = func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func reply(w http.ResponseWriter, status int, body any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have gone.
}

func identify(document string) (name, version string) {
	var server struct{ Name, Version string }
	if err := json.Unmarshal([]byte(document), &server); err != nil {
		panic(err)
	}
	return server.Name, server.Version
}

// entries returns the ServerResponse of each server that has the version, and whose name matches.
func (s *Services) entries(version string, matches func(name string) bool) []object {
	all := []object{}
	for i, document := range s.spec.Servers {
		name, own := identify(document)
		isLatest := !slices.ContainsFunc(s.spec.Servers[i+1:], func(later string) bool {
			other, _ := identify(later)
			return other == name
		})
		if matches(name) && (version == "" || version == own || version == "latest" && isLatest) {
			official := object{"status": "active", "isLatest": isLatest}
			if status, ok := s.spec.Status[name]; ok {
				official["status"] = status
			}
			all = append(all, object{"server": json.RawMessage(document), "_meta": object{"io.modelcontextprotocol.registry/official": official}})
		}
	}
	return all
}

func (s *Services) listServers(w http.ResponseWriter, r *http.Request) {
	all := s.entries(r.FormValue("version"), func(name string) bool {
		return strings.Contains(strings.ToLower(name), strings.ToLower(r.FormValue("search")))
	})
	start, _ := strconv.Atoi(strings.TrimPrefix(r.FormValue("cursor"), "a/b:+")) // A cursor needs escaping.
	page := all[min(start, len(all)):min(start+1, len(all))]
	metadata := object{"count": len(page)}
	if start+1 < len(all) {
		metadata["nextCursor"] = fmt.Sprint("a/b:+", start+1)
	}
	reply(w, http.StatusOK, object{"servers": page, "metadata": metadata})
}

func (s *Services) getServer(w http.ResponseWriter, r *http.Request) {
	if found := s.entries(r.PathValue("version"), func(name string) bool { return name == r.PathValue("name") }); len(found) > 0 {
		reply(w, http.StatusOK, found[0])
	} else {
		reply(w, http.StatusNotFound, object{"error": "Server not found"})
	}
}

func (s *Services) getNPM(w http.ResponseWriter, r *http.Request) {
	if version, ok := s.spec.NPM[r.PathValue("name")]; ok {
		reply(w, http.StatusOK, object{"name": r.PathValue("name"), "version": version})
	} else {
		reply(w, http.StatusNotFound, "Not Found")
	}
}

func (s *Services) getPyPI(w http.ResponseWriter, r *http.Request) {
	if version, ok := s.spec.PyPI[r.PathValue("name")]; ok {
		reply(w, http.StatusOK, object{"info": object{"name": r.PathValue("name"), "version": version, "yanked": false}, "urls": []any{}})
	} else {
		reply(w, http.StatusNotFound, object{"message": "Not Found"})
	}
}

func (s *Services) queryOSV(w http.ResponseWriter, r *http.Request) {
	var query struct {
		Package   struct{ Name, Ecosystem string }
		Version   string
		PageToken string `json:"page_token"`
	}
	if json.NewDecoder(r.Body).Decode(&query) != nil || query.Package.Ecosystem != "npm" && query.Package.Ecosystem != "PyPI" {
		reply(w, http.StatusBadRequest, object{"code": 3, "message": "Invalid ecosystem."})
		return
	}
	ids := s.spec.Records[query.Package.Ecosystem+"/"+query.Package.Name+"@"+query.Version]
	page := object{} // OSV answers {} if it has no records.
	if i, _ := strconv.Atoi(query.PageToken); i < len(ids) {
		id, isWithdrawn := strings.CutSuffix(ids[i], "!")
		record := object{"id": id, "summary": "A report on " + query.Package.Name, "modified": "2026-01-02T03:04:05Z"}
		if isWithdrawn {
			record["withdrawn"] = "2026-01-02T03:04:05Z"
		}
		page["vulns"] = []object{record}
		if i+1 < len(ids) {
			page["next_page_token"] = strconv.Itoa(i + 1)
		}
	}
	reply(w, http.StatusOK, page)
}
