package interop

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha1"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	registrationSecret = "for-tests"
	matrixPassword     = "not-a-real-password"
)

// dendriteConfig turns off all that would reach another host.
const dendriteConfig = `version: 2
global:
  server_name: localhost
  private_key: key.pem
  disable_federation: true
  trusted_third_party_id_servers: []
  report_stats: {enabled: false}
  jetstream: {storage_path: ./jetstream, in_memory: true}
client_api:
  registration_disabled: true
  registration_shared_secret: ` + registrationSecret + `
  rate_limiting: {enabled: false}
federation_api: {key_perspectives: [], database: {connection_string: "file:federation.db"}}
key_server: {database: {connection_string: "file:keys.db"}}
media_api: {base_path: ./media, database: {connection_string: "file:media.db"}}
mscs: {database: {connection_string: "file:mscs.db"}}
relay_api: {database: {connection_string: "file:relay.db"}}
room_server: {database: {connection_string: "file:rooms.db"}}
sync_api: {database: {connection_string: "file:sync.db"}}
user_api: {bcrypt_cost: 4, account_database: {connection_string: "file:users.db"}}
`

// startDendrite starts a Matrix homeserver, and returns its origin.
func startDendrite(t *testing.T) string {
	t.Helper()
	if _, err := exec.LookPath("dendrite"); err != nil {
		t.Fatalf(`%v; run: PATH="$(.ci/install):$PATH"`, err)
	}
	dir := t.TempDir()
	key := &pem.Block{Type: "MATRIX PRIVATE KEY", Headers: map[string]string{"Key-ID": "ed25519:test"}, Bytes: []byte(rand.Text() + rand.Text())[:32]}
	must(t, os.WriteFile(filepath.Join(dir, "key.pem"), pem.EncodeToMemory(key), 0o600))
	must(t, os.WriteFile(filepath.Join(dir, "dendrite.yaml"), []byte(dendriteConfig), 0o600))
	free, err := net.Listen("tcp", "127.0.0.1:0") // it does not say which port it got
	must(t, err)
	must(t, free.Close())
	cmd := exec.CommandContext(t.Context(), "dendrite", "-config", "dendrite.yaml", "-http-bind-address", free.Addr().String())
	cmd.Dir = dir
	api := platform.API{Client: http.DefaultClient, Base: "http://" + free.Addr().String()}
	startDaemon(t, cmd).await(t, func() bool {
		answer, err := api.Do(t.Context(), platform.Request{Method: http.MethodGet, Path: "/_matrix/client/versions"})
		return err == nil && answer.Status == http.StatusOK
	})
	return api.Base
}

// A matrixUser is a person with a client of their own.
type matrixUser struct {
	t      *testing.T
	origin string
	ID     string `json:"user_id"`
	Token  string `json:"access_token"`
}

// register makes a user whose display name is name, and whose id is new.
func register(t *testing.T, origin, name string) *matrixUser {
	t.Helper()
	u, local := &matrixUser{t: t, origin: origin}, strings.ToLower(name+rand.Text()[:8])
	const path = "/_synapse/admin/v1/register"
	nonce := decode[struct{ Nonce string }](t, u.do(http.MethodGet, path, nil)).Nonce
	mac := hmac.New(sha1.New, []byte(registrationSecret))
	mac.Write([]byte(strings.Join([]string{nonce, local, matrixPassword, "notadmin"}, "\x00")))
	must(t, json.Unmarshal(u.do(http.MethodPost, path, object{
		"nonce": nonce, "username": local, "displayname": name, "password": matrixPassword, "mac": fmt.Sprintf("%x", mac.Sum(nil)),
	}), u))
	return u
}

func (u *matrixUser) do(method, path string, body any) []byte {
	u.t.Helper()
	api := platform.API{Client: http.DefaultClient, Base: u.origin, Header: http.Header{"Authorization": {"Bearer " + u.Token}}}
	answer, err := api.Do(u.t.Context(), platform.Request{Method: method, Path: path, Body: body, Timeout: waitTimeout})
	must(u.t, err)
	must(u.t, answer.Err(path+": "+string(answer.Body)))
	return answer.Body
}

func (u *matrixUser) inRoom(method, room, path string, body any) []byte {
	u.t.Helper()
	return u.do(method, "/_matrix/client/v3/rooms/"+url.PathEscape(room)+path, body)
}

// createRoom makes a private room, and invites the guests.
func (u *matrixUser) createRoom(settings object, guests ...*matrixUser) string {
	u.t.Helper()
	var ids []string
	for _, guest := range guests {
		ids = append(ids, guest.ID)
	}
	settings["preset"], settings["invite"] = "private_chat", ids
	return decode[map[string]string](u.t, u.do(http.MethodPost, "/_matrix/client/v3/createRoom", settings))["room_id"]
}

// roomWith makes a named room that the guests have joined.
func (u *matrixUser) roomWith(name string, guests ...*matrixUser) string {
	u.t.Helper()
	room := u.createRoom(object{"name": name}, guests...)
	for _, guest := range guests {
		guest.join(room)
	}
	return room
}

// join returns once the user's syncs have the room.
func (u *matrixUser) join(room string) {
	u.t.Helper()
	u.inRoom(http.MethodPost, room, "/join", object{})
	u.awaitInSync(room, "")
}

// awaitInSync waits until a room's latest events hold a text. Dendrite's syncs lag behind its answers.
func (u *matrixUser) awaitInSync(room, text string) {
	u.t.Helper()
	eventually(u.t, "the room in a sync", func() bool {
		rooms := decode[struct {
			Rooms struct{ Join map[string]json.RawMessage }
		}](u.t, u.do(http.MethodGet, "/_matrix/client/v3/sync?timeout=0", nil)).Rooms.Join
		return rooms[room] != nil && strings.Contains(string(rooms[room]), text)
	})
}

func (u *matrixUser) encrypt(room string) {
	u.t.Helper()
	u.inRoom(http.MethodPut, room, "/state/m.room.encryption/", object{"algorithm": "m.megolm.v1.aes-sha2"})
}

func (u *matrixUser) post(room, kind string, content object) (id string) {
	u.t.Helper()
	return decode[map[string]string](u.t, u.inRoom(http.MethodPut, room, "/send/"+kind+"/"+rand.Text(), content))["event_id"]
}

func (u *matrixUser) sendText(room, text string) (id string) {
	u.t.Helper()
	return u.post(room, "m.room.message", object{"msgtype": "m.text", "body": text})
}

// sendEncrypted posts what looks, to anyone without the keys, like any encrypted message.
func (u *matrixUser) sendEncrypted(room string) (id string) {
	u.t.Helper()
	return u.post(room, "m.room.encrypted", object{"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AwgAEnAC", "session_id": "s"})
}

// reply answers a message, with the quotation that older clients add.
func (u *matrixUser) reply(room string, to matrixEvent, text string) (id string) {
	u.t.Helper()
	return u.post(room, "m.room.message", object{
		"msgtype": "m.text", "body": "> <" + to.Sender + "> " + strings.ReplaceAll(to.text(), "\n", "\n> ") + "\n\n" + text,
		"m.relates_to": object{"m.in_reply_to": object{"event_id": to.ID}},
	})
}

type matrixEvent struct {
	ID           string `json:"event_id"`
	Type, Sender string
	Content      object
}

func (e matrixEvent) text() string { return fmt.Sprint(e.Content["body"]) }

// read waits until a room has a message of a sender's that holds a text, and returns all of the sender's, oldest first.
func (u *matrixUser) read(room string, sender *matrixUser, text string) (events []matrixEvent) {
	u.t.Helper()
	eventually(u.t, fmt.Sprintf("the message %.40q", text), func() bool {
		events = decode[struct{ Chunk []matrixEvent }](u.t, u.inRoom(http.MethodGet, room, "/messages?dir=b&limit=200", nil)).Chunk
		events = slices.DeleteFunc(events, func(e matrixEvent) bool { return e.Sender != sender.ID || e.Type != "m.room.message" })
		return slices.ContainsFunc(events, func(e matrixEvent) bool { return strings.Contains(e.text(), text) })
	})
	slices.Reverse(events)
	return events
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(waitTimeout); !condition(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}
