// Package pgtest runs a PostgreSQL server of a test's own, on loopback.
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

// A Server is a cluster in a temporary folder.
type Server struct{ dir, bin, address string }

// New makes a server and starts it. It must be closed.
func New() (*Server, error) {
	bin, err := findBinDir()
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	s := &Server{bin: bin, address: free.Addr().String()}
	if s.dir, err = os.MkdirTemp("", "talaria-postgres-"); err == nil && os.Geteuid() == 0 {
		err = exec.Command("chown", "postgres", s.dir).Run()
	}
	if err == nil {
		err = s.run("initdb", "--auth=trust", "--username=talaria", "--no-sync", "--encoding=UTF8", "--locale=C")
	}
	if free.Close(); err == nil {
		err = s.Start()
	}
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// findBinDir finds the server's folder, which Debian keeps off PATH.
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

func (s *Server) run(program string, args ...string) error {
	args = append([]string{filepath.Join(s.bin, program), "--pgdata=data"}, args...)
	if os.Geteuid() == 0 { // PostgreSQL refuses root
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

// Start returns once the server takes connections, always at the same address.
func (s *Server) Start() error {
	host, port, _ := net.SplitHostPort(s.address)
	return s.run("pg_ctl", "start", "--wait", "--log=log", "-o", fmt.Sprintf("-h %s -p %s -k '' -F", host, port))
}

// Crash stops the server without a word to its clients.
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
