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

// A purpose is what a handle is used for. A handle opens only for the purpose that it was sealed
// for.
type purpose string

const (
	forSession purpose = "session" // a session id
	forRequest purpose = "request" // the id of a server request
	forState   purpose = "state"   // a requestState
	forTask    purpose = "task"    // a task id
)

// A sealer makes and opens handles. A handle is an id or state that a client is given and sends
// back later. It consists of encrypted [claims], so a client can neither read nor forge one, and
// the gateway needs no table of them. A sealer never changes, and is safe for concurrent use.
type sealer struct {
	aead     cipher.AEAD
	instance string // the id of this process
}

// claims are what a handle holds. Its purpose and principal are not among them, but are
// authenticated as associated data. Replicas open each other's handles, also across
// releases, so the JSON must not change.
type claims struct {
	Instance string `json:"i"` // the process that sealed the handle
	Expires  int64  `json:"e"` // in Unix seconds

	Server  string `json:"s,omitempty"` // the server that a task or state belongs to
	Task    string `json:"t,omitempty"` // the server's own id for the task
	TaskKey uint64 `json:"k,omitempty"` // see [registry.Call.TaskKey]
	Tool    string `json:"l,omitempty"` // see [registry.Call.TaskTool]
	Request []byte `json:"r,omitempty"` // the digest of the request that a state belongs to
	State   []byte `json:"u,omitempty"` // the server's own requestState
	Parked  bool   `json:"p,omitempty"` // the state refers to a parked call
	Scope   []byte `json:"o,omitempty"` // the digest of a session's or parked call's scope

	// Another replica needs these to restore a session.
	Version  string `json:"v,omitempty"` // the negotiated protocol version
	Declared []byte `json:"c,omitempty"` // the client's capabilities
	Client   string `json:"n,omitempty"` // the client's name
}

// newSealer returns a sealer with a random key, so no other process can open its handles.
func newSealer(instance string) *sealer {
	key := make([]byte, 32)
	rand.Read(key)
	return sealerWithKey(instance, key)
}

// sealerWithKey returns a sealer that uses a 32-byte key.
func sealerWithKey(instance string, key []byte) *sealer {
	block, _ := aes.NewCipher(key)                 // It fails only for a key of a wrong size.
	aead, _ := cipher.NewGCMWithRandomNonce(block) // It fails only for a cipher other than AES.
	return &sealer{aead, instance}
}

func associatedData(use purpose, principal string) []byte {
	return []byte(string(use) + "\x00" + principal)
}

// seal returns a handle that holds c. It sets the instance and the expiry itself.
func (s *sealer) seal(use purpose, principal string, lifetime time.Duration, c claims) string {
	c.Instance = s.instance
	c.Expires = time.Now().Add(lifetime).Unix()
	plain, _ := json.Marshal(c) // These types can always be encoded.
	return base64.RawURLEncoding.EncodeToString(s.aead.Seal(nil, nil, plain, associatedData(use, principal)))
}

// open returns a handle's claims, and reports whether the handle was sealed for this use and
// principal and has not expired. The claims of an expired handle are returned too.
func (s *sealer) open(use purpose, principal, handle string) (c claims, ok bool) {
	sealed, err := base64.RawURLEncoding.Strict().DecodeString(handle)
	if err != nil {
		return c, false
	}
	plain, err := s.aead.Open(nil, nil, sealed, associatedData(use, principal))
	if err != nil || json.Unmarshal(plain, &c) != nil {
		return c, false
	}
	return c, time.Now().Unix() <= c.Expires
}

// scopeDigest returns a short hash of a scope, which ties a handle to that scope.
func scopeDigest(scope registry.Scope) []byte {
	text, _ := json.Marshal(scope) // Its types can always be encoded.
	sum := sha256.Sum256(text)
	return sum[:16]
}
