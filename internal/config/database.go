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

// Shared reports whether the user asked for a database other than the home's SQLite file, even if
// the setting is invalid.
func (d Database) Shared() bool { return d.URL != "" || d.Off != "" }

const minKeyLength = 32

// readDatabase reads the database's URL and key. TALARIA_DATABASE takes precedence over
// talaria.database.
func (l *loader) readDatabase(root field) {
	const want = "a postgres:// URL, with any special characters in its password percent-encoded"
	s := l.newSectionReader("")
	d := &l.cfg.Database
	// name and line say where the URL came from.
	name, line := "TALARIA_DATABASE", 0
	d.URL = strings.TrimSpace(l.cfg.Getenv(name))
	for _, talaria := range root.all("talaria") {
		for _, f := range talaria.all("database") {
			f.path = "talaria.database"
			if d.URL == "" {
				text, _ := s.text(f, Error, want)
				name, line = f.path, f.line
				d.URL = strings.TrimSpace(text)
			}
		}
	}
	s.secrets.addURL(d.URL)
	u, err := url.Parse(d.URL)
	isPostgres := err == nil && (u.Scheme == "postgres" || u.Scheme == "postgresql") && u.Opaque == ""
	if d.URL != "" && !isPostgres && s.firstError() == nil {
		s.report(Error, line, name+" must be "+want, "remove it to use SQLite in the home")
	}
	key := strings.TrimSpace(l.cfg.Getenv("TALARIA_DATABASE_KEY"))
	s.secrets.addCredential(key)
	if d.URL != "" {
		d.Key = key
		if key != "" && len(key) < minKeyLength {
			s.report(Error, 0, "TALARIA_DATABASE_KEY is shorter than 32 characters", "make one with: openssl rand -base64 32")
		}
	}
	if p := s.firstError(); p != nil {
		*d = Database{Off: strings.TrimSuffix(p.Message+"; "+p.Hint, "; ")}
	}
	s.publish("no database is used")
}
