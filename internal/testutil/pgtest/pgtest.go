// Package pgtest runs a private PostgreSQL server on loopback for tests. Start one with [New],
// and give each test its own empty schema with [Server.Schema].
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// A Server is a PostgreSQL cluster in a temporary folder.
type Server struct{ dir, bin, address string }

// New creates a server and starts it. The caller must close it.
func New() (*Server, error) {
	bin, err := findBinDir()
	if err != nil {
		return nil, err
	}
	// The listener reserves a port until the server is about to start.
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{bin: bin, address: free.Addr().String()}
	s.dir, err = os.MkdirTemp("", "talaria-postgres-")
	if err == nil && os.Geteuid() == 0 {
		err = exec.Command("chown", "postgres", s.dir).Run()
	}
	if err == nil {
		err = s.run("initdb", "--auth=trust", "--username=talaria", "--no-sync", "--encoding=UTF8", "--locale=C")
	}
	free.Close()
	if err == nil {
		err = s.Start()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// findBinDir returns the folder of PostgreSQL's server programs. Debian does not put it on
// PATH.
func findBinDir() (string, error) {
	if found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb"); len(found) > 0 {
		return filepath.Dir(found[len(found)-1]), nil
	}
	path, err := exec.LookPath("initdb")
	if err != nil {
		return "", errors.New("PostgreSQL's server is not installed; run .ci/install")
	}
	return filepath.Dir(path), nil
}

// run runs one of PostgreSQL's programs on the cluster. Its error includes the server's log.
func (s *Server) run(program string, args ...string) error {
	args = append([]string{filepath.Join(s.bin, program), "--pgdata=data"}, args...)
	if os.Geteuid() == 0 { // PostgreSQL refuses to run as root
		args = append([]string{"runuser", "-u", "postgres", "--"}, args...)
	}
	cmd := exec.Command(args[0], args[1:]...)
	cmd.Dir = s.dir
	if out, err := cmd.CombinedOutput(); err != nil {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return fmt.Errorf("%s: %w\n%s%s", program, err, out, log)
	}
	return nil
}

// Start starts the server, always at the same address, and waits until it accepts connections.
func (s *Server) Start() error {
	host, port, _ := net.SplitHostPort(s.address)
	return s.run("pg_ctl", "start", "--wait", "--log=log", "-o", fmt.Sprintf("-h %s -p %s -k '' -F", host, port))
}

// Crash stops the server at once, without an orderly shutdown.
func (s *Server) Crash() error { return s.run("pg_ctl", "stop", "--wait", "--mode=immediate") }

// Close stops the server, and deletes its data.
func (s *Server) Close() {
	_ = s.Crash() // it may not be running
	os.RemoveAll(s.dir)
}

// Address is the server's HOST:PORT.
func (s *Server) Address() string { return s.address }

// Schema returns the URL of a new, empty schema.
func (s *Server) Schema(t testing.TB) string {
	t.Helper()
	url, name := "postgres://talaria@"+s.address+"/postgres?sslmode=disable", "test_"+strings.ToLower(rand.Text())
	conn, err := pgx.Connect(t.Context(), url)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(context.Background())
	if _, err := conn.Exec(t.Context(), "CREATE SCHEMA "+name); err != nil {
		t.Fatal(err)
	}
	return url + "&search_path=" + name
}
