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

// Errors of what is stored encrypted.
var (
	ErrNoKey    = errors.New("TALARIA_DATABASE_KEY is not set; set it to 32 or more random characters, the same on every replica")
	ErrWrongKey = errors.New("it was encrypted with another TALARIA_DATABASE_KEY")
)

// WithSecret sets, before the store's first use, the secret that its users share.
// Without one, whatever needs encrypting fails with [ErrNoKey].
func (s *Store) WithSecret(secret string) *Store {
	s.secret = secret
	return s
}

// DeriveKey derives 32 bytes for one use from the secret.
func (s *Store) DeriveKey(use string) ([]byte, error) {
	if s.secret == "" {
		return nil, ErrNoKey
	}
	return hkdf.Key(sha256.New, []byte(s.secret), nil, "talaria "+use, 32)
}

const saltBytes = 16

// cipherFor gives each value a key of its own, which is tied to its place: no
// row opens in another's, and no key is used too often.
func (s *Store) cipherFor(place string, salt []byte) (cipher.AEAD, error) {
	key, err := s.DeriveKey("row " + string(salt) + place)
	if err != nil {
		return nil, err
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	return cipher.NewGCMWithRandomNonce(block)
}

func (s *Store) encrypt(place string, plain []byte) ([]byte, error) {
	salt := make([]byte, saltBytes)
	rand.Read(salt)
	aead, err := s.cipherFor(place, salt)
	if err != nil {
		return nil, err
	}
	return aead.Seal(salt, nil, plain, nil), nil
}

func (s *Store) decrypt(place string, sealed []byte) ([]byte, error) {
	salt := sealed[:min(saltBytes, len(sealed))]
	aead, err := s.cipherFor(place, salt)
	if err != nil {
		return nil, err
	}
	plain, err := aead.Open([]byte{}, nil, sealed[len(salt):], nil)
	if err != nil {
		return nil, ErrWrongKey
	}
	return plain, nil
}

// A SignIn is one document of a server's OAuth sign-in.
type SignIn struct {
	Name    string
	Data    []byte
	Written time.Time
}

// SignIn returns the document with that name.
func (s *Store) SignIn(ctx context.Context, name string) (SignIn, error) {
	d, err := selectOne(ctx, s, func(d *SignIn) []any { return []any{&d.Name, &d.Data, millis{&d.Written}} },
		`SELECT name, data, written FROM sign_ins WHERE name = $1`, name)
	if err == nil {
		d.Data, err = s.decrypt("sign-in "+name, d.Data)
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
	sealed, err := s.encrypt("sign-in "+d.Name, d.Data)
	if err != nil {
		return err
	}
	return t.exec(`INSERT INTO sign_ins VALUES ($1, $2, $3) ON CONFLICT (name) DO UPDATE SET data = excluded.data, written = excluded.written`,
		d.Name, sealed, d.Written.UnixMilli())
}
