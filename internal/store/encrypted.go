package store

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"time"
)

// These errors come from storing or reading encrypted values.
var (
	ErrNoKey    = errors.New("TALARIA_DATABASE_KEY is not set; set it to 32 or more random characters, the same on every replica")
	ErrWrongKey = errors.New("it was encrypted with another TALARIA_DATABASE_KEY")
)

// WithSecret sets the secret that all users of the database share, and returns s. Call it before
// the store's first use. On PostgreSQL, every operation that needs encryption otherwise fails with
// [ErrNoKey].
func (s *Store) WithSecret(secret string) *Store {
	s.secret = secret
	return s
}

// DeriveKey derives a 32-byte key from the secret. Each purpose gets a different key.
func (s *Store) DeriveKey(purpose string) ([]byte, error) {
	secret, err := s.currentSecret()
	if err != nil {
		return nil, err
	}
	return hkdf.Key(sha256.New, []byte(secret), nil, "talaria "+purpose, 32)
}

const saltBytes = 16

// cipherFor returns the cipher for one stored value. Its key depends on label, which names the row,
// so that a value copied to another row can't be decrypted. It also depends on a random salt, so
// that no key is used too often.
func (s *Store) cipherFor(label string, salt []byte) (cipher.AEAD, error) {
	key, err := s.DeriveKey("row " + string(salt) + label)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

// Encrypt encrypts the value of the row or the cookie that label names. The result starts with the salt. Labels
// are part of the stored format, and must not change.
func (s *Store) Encrypt(label string, plain []byte) ([]byte, error) {
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	aead, err := s.cipherFor(label, salt)
	if err != nil {
		return nil, err
	}
	return aead.Seal(salt, nil, plain, nil), nil
}

// Decrypt reverses [Store.Encrypt]. It returns [ErrWrongKey] if the value fails authentication.
func (s *Store) Decrypt(label string, sealed []byte) ([]byte, error) {
	salt := sealed[:min(saltBytes, len(sealed))]
	aead, err := s.cipherFor(label, salt)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open([]byte{}, nil, sealed[len(salt):], nil)
	if err != nil {
		return nil, ErrWrongKey
	}
	return plain, nil
}

// A SignIn is one JSON document of a server's OAuth sign-in.
type SignIn struct {
	Name    string
	Data    []byte
	Written time.Time
}

// SignIn returns the decrypted document with the given name, or [ErrNotFound].
func (s *Store) SignIn(ctx context.Context, name string) (SignIn, error) {
	d, err := selectOne(ctx, s, func(d *SignIn) []any { return []any{&d.Name, &d.Data, millis{&d.Written}} },
		`SELECT name, data, written FROM sign_ins WHERE name = $1`, name)
	if err == nil {
		d.Data, err = s.Decrypt("sign-in "+name, d.Data)
	}
	return d, err
}

// PutSignIn stores a document encrypted, or deletes it if its Data is nil.
func (s *Store) PutSignIn(ctx context.Context, d SignIn) error {
	return s.write(ctx, "", func(t tx) error { return s.putSignIn(t, d) })
}

func (s *Store) putSignIn(t tx, d SignIn) error {
	if d.Data == nil {
		return t.exec(`DELETE FROM sign_ins WHERE name = $1`, d.Name)
	}
	sealed, err := s.Encrypt("sign-in "+d.Name, d.Data)
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO sign_ins VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET data = excluded.data, written = excluded.written`,
		d.Name, sealed, d.Written.UnixMilli())
}
