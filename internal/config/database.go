package config

import (
	"net/url"
	"strings"
)

// Database says where the store is. The zero value is SQLite in the home.
type Database struct {
	URL string // postgres://...
	Key string // TALARIA_DATABASE_KEY
	// Off says which mistake keeps any database from being used; empty when none does.
	Off string
}

// Shared reports whether a database other than the home's own was asked for.
func (d Database) Shared() bool { return d.URL != "" || d.Off != "" }

const minKeyLength = 32

// readDatabase reads talaria.database, over which TALARIA_DATABASE wins.
func (l *loader) readDatabase(root field) {
	const want = "a postgres:// URL, with any special characters in its password percent-encoded"
	s, d := l.newSectionReader(""), &l.cfg.Database
	name, line := "TALARIA_DATABASE", 0
	d.URL = strings.TrimSpace(l.cfg.Getenv(name))
	for _, talaria := range root.all("talaria") {
		for _, f := range talaria.all("database") {
			if f.path = "talaria.database"; d.URL == "" {
				text, _ := s.text(f, Error, want)
				name, line, d.URL = f.path, f.line, strings.TrimSpace(text)
			}
		}
	}
	s.secrets.addURL(d.URL)
	if u, err := url.Parse(d.URL); d.URL != "" && s.firstError() == nil && (err != nil || u.Scheme != "postgres" && u.Scheme != "postgresql" || u.Opaque != "") {
		s.report(Error, line, name+" must be "+want, "remove it to use SQLite in the home")
	}
	key := strings.TrimSpace(l.cfg.Getenv("TALARIA_DATABASE_KEY"))
	if s.secrets.addCredential(key); d.URL != "" {
		if d.Key = key; key != "" && len(key) < minKeyLength {
			s.report(Error, 0, "TALARIA_DATABASE_KEY is shorter than 32 characters", "make one with: openssl rand -base64 32")
		}
	}
	if p := s.firstError(); p != nil {
		*d = Database{Off: strings.TrimSuffix(p.Message+"; "+p.Hint, "; ")}
	}
	s.publish("no database is used")
}
