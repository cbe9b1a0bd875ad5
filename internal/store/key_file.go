package store

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/talaria-mcp/talaria/internal/safefile"
)

// keyFileName is the file, beside an SQLite database, that holds the secret with which its values are encrypted.
const keyFileName = "database.key"

// currentSecret returns the secret from [Store.WithSecret], or else that in the store's key file.
func (s *Store) currentSecret() (string, error) {
	s.secretMu.Lock()
	defer s.secretMu.Unlock()
	if s.secret == "" && s.keyFile != "" {
		secret, err := readOrCreateKeyFile(s.keyFile)
		if err != nil {
			return "", fmt.Errorf("the database's key can't be used: %w", err)
		}
		s.secret = secret
	}
	if s.secret == "" {
		return "", ErrNoKey
	}
	return s.secret, nil
}

func readOrCreateKeyFile(path string) (string, error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return "", err
	}
	// Two processes must not each make a key of their own.
	ctx, cancel := context.WithTimeout(context.Background(), busyTimeout)
	defer cancel()
	unlock, err := safefile.Lock(ctx, path+".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data = []byte(rand.Text() + rand.Text() + "\n")
		err = safefile.Write(path, data, 0o600)
	}
	data = bytes.TrimSpace(data)
	if err == nil && len(data) == 0 {
		err = fmt.Errorf("%s is empty; restore it, or delete it and connect the accounts again", path)
	}
	return string(data), err
}
