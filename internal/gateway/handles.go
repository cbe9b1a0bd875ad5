package gateway

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"time"

	"github.com/talaria-mcp/talaria/internal/registry"
)

// A purpose keeps a handle of one kind from being taken for another.
type purpose string

const (
	forSession purpose = "session"
	forRequest purpose = "request"
	forState   purpose = "state"
	forTask    purpose = "task"
)

// A sealer mints every handle that clients are given. They can neither read nor forge one.
type sealer struct {
	aead     cipher.AEAD
	instance string
}

// claims are what a handle holds, besides its purpose and principal, which are
// bound as associated data.
type claims struct {
	Instance string `json:"i"`
	Expires  int64  `json:"e"`

	Server  string `json:"s,omitempty"`
	Task    string `json:"t,omitempty"` // the server's own id
	Request []byte `json:"r,omitempty"` // digest of the request that a state belongs to
	State   []byte `json:"u,omitempty"` // the server's own requestState
	Parked  bool   `json:"p,omitempty"`
	Scope   []byte `json:"o,omitempty"` // digest of a session's or a parked call's

	// What another replica needs to take up a session.
	Version  string `json:"v,omitempty"`
	Declared []byte `json:"c,omitempty"`
}

func newSealer(instance string) *sealer {
	key := make([]byte, 32)
	rand.Read(key)
	return sealerWithKey(instance, key)
}

func sealerWithKey(instance string, key []byte) *sealer {
	block, _ := aes.NewCipher(key)                 // fails only for a key of another size
	aead, _ := cipher.NewGCMWithRandomNonce(block) // or for a cipher other than AES
	return &sealer{aead, instance}
}

func associatedData(use purpose, principal string) []byte {
	return []byte(string(use) + "\x00" + principal)
}

func (s *sealer) seal(use purpose, principal string, life time.Duration, c claims) string {
	c.Instance, c.Expires = s.instance, time.Now().Add(life).Unix()
	plain, _ := json.Marshal(c) // it holds nothing that could fail
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, plain, associatedData(use, principal)))
}

// open returns a handle's claims, if it was minted for this use and principal and is still good.
func (s *sealer) open(use purpose, principal, handle string) (c claims, ok bool) {
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(handle)
	if err != nil {
		return c, false
	}
	plain, err := s.aead.Open(nil, nil, sealed, associatedData(use, principal))
	return c, err == nil && json.Unmarshal(plain, &c) == nil && time.Now().Unix() <= c.Expires
}

func scopeDigest(scope registry.Scope) []byte {
	text, _ := json.Marshal(scope) // it holds nothing that could fail
	sum := sha256.Sum256(text)
	return sum[:16]
}
