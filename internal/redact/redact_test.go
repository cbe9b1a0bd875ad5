package redact

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/url"
	"strings"
	"sync"
	"testing"
)

func TestShapes(t *testing.T) {
	// Each § is made-up random text, and the expected mask covers what is in «».
	for _, pattern := range []string{
		"bad «ghp_§» here", "«github_pat_§_§»", "(«sk-§»)", "«sk-ant-api03-§».", "«sk_live_§»", "«xoxb-1-§»",
		"«hf_§§§»", "«AIza§§§abcde»", "«AKIA0000AAAA1111BBBB»", "«eyJ§.eyJ§.§» expired", `line\n«ghp_§»`, "a%20«ghp_§»",
		"/bot«123456:AA§§§»/getMe", "Bearer «§».", "bearer «§+/==»", "Authorization: Basic «dTpw»",
		`{"Authorization":"Bearer «abc123»"}`, "?token=«x»&a=1", "API_KEY=«abc» next", "?key=«§»", "--password=«p@ss»;",
		`secret="«two words»" next`, `secret='«cut short»`, `{"password": "«a \" b»"}`, `{\"apiKey\":\"«abc»\"}`,
		"X-Api-Key: «§»", `{'token': '«§»'}`, "GITHUB_TOKEN=«abc»", "postgres://user:«p@ss»@host/db",
		"«-----BEGIN RSA PRIVATE KEY-----\n§\n-----END RSA PRIVATE KEY-----» after", "«-----BEGIN PRIVATE KEY-----\n§»",
	} {
		text := strings.NewReplacer("§", "a1B2c3D4e5", "«", "", "»", "").Replace(pattern)
		before, rest, _ := strings.Cut(pattern, "«")
		_, after, _ := strings.Cut(rest, "»")
		if got, want := New(nil).String(text), before+Mask+after; got != want {
			t.Errorf("String(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestOrdinaryTextIsKept(t *testing.T) {
	r := New([]string{"", "1", "on", "pass"})
	for _, text := range []string{
		"", "task-list", "disk-usage-2024", "sk-learn-compatible-estimators", "monkey=banana1", "MONKEY=1", "max_tokens=100",
		"Bearer token is missing", "Bearer authentication failed", "Bearer Token", "bearer credentials.",
		`Bearer realm="mcp", error="invalid_token"`, `Bearer resource_metadata="https://example.com/x"`,
		"Authorization: Bearer token is missing", "Authorization: required", "Authorization: Bearer ${TOKEN}",
		"arguments are key=value pairs", "sort_key=name", "unknown key: timeout2", "invalid token: expired", "password: required",
		`unexpected token: "}"`, "token=${TOKEN}", "token=<token>", "token=", "progressToken=17", "npm_config_registry", "hf_hub_download",
		"http://localhost:8080/a@b", "git@example.com:a/b", "ssh://git@example.com:22", "-----BEGIN CERTIFICATE-----",
		"on line 1, bypass passed", "日本語 \xff",
	} {
		if got := r.String(text); got != text {
			t.Errorf("String(%q) = %q", text, got)
		}
	}
}

func TestSpellingsOfASecret(t *testing.T) {
	const secret = "wing \"é😀\" <a/b>+?\\~!"
	r := New([]string{secret})
	encoded, _ := json.Marshal(secret)
	once := string(encoded[1 : len(encoded)-1])
	encoded, _ = json.Marshal(once)
	for _, spelling := range []string{
		secret, once, string(encoded[1 : len(encoded)-1]), `wing \"\u00e9\ud83d\ude00\" <a/b>+?\\~!`,
		url.QueryEscape(secret), url.PathEscape(secret), "wing%20%22%C3%A9%F0%9F%98%80%22%20%3Ca%2Fb%3E%2B%3F%5C~!",
		base64.StdEncoding.EncodeToString([]byte(secret)), base64.RawURLEncoding.EncodeToString([]byte(secret)),
	} {
		if got := r.String("x" + spelling + "y"); got != "x"+Mask+"y" {
			t.Errorf("%s became %s", spelling, got)
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		got := r.String(base64.StdEncoding.EncodeToString([]byte(user + secret + "z")))
		if !strings.Contains(got, Mask) || len(got) > len(Mask)+12 {
			t.Errorf("after %q in base64: %s", user, got)
		}
	}
}

func TestPartsAndOverlaps(t *testing.T) {
	r := New([]string{"Bearer opensesame", "abcdefgh", "efghijkl", "pin7", "first-line-of-the-key\nsecond-line-of-the-key\n"})
	for text, want := range map[string]string{
		"no such opensesame":       "no such " + Mask,
		"<abcdefghijkl>":           "<" + Mask + ">",
		`pin7, spin7, a\npin7`:     Mask + `, spin7, a\n` + Mask,
		"> second-line-of-the-key": "> " + Mask,
	} {
		if got := r.String(text); got != want {
			t.Errorf("String(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestAddKeepsOldSecrets(t *testing.T) {
	r := New([]string{"the-original"})
	var adders sync.WaitGroup
	for i := range 8 {
		adders.Go(func() {
			secret := fmt.Sprint("added-", i)
			r.Add(secret)
			if got := r.String("the-original " + secret); got != Mask+" "+Mask {
				t.Errorf("got %q", got)
			}
		})
	}
	adders.Wait()
}

// A quadratic rule would take many minutes over these.
func TestLongRepetitiveText(t *testing.T) {
	r := New([]string{"aaaaaaaab"})
	for _, unit := range []string{"a", "sk-", "token:", "key=a ", "bearer ", "a://", "eyJ.", "-----BEGIN ", `token:"`, "token=${", "a.", "Authorization:"} {
		text := strings.Repeat(unit, 500_000/len(unit))
		if got := r.String(text + "\naaaaaaaab"); !strings.HasSuffix(got, Mask) {
			t.Errorf("missed the secret after %q", unit)
		}
	}
}

func TestJSON(t *testing.T) {
	r := New([]string{"opensesame", "12345678"})
	for raw, want := range map[string]string{
		`{ "b" :12345678901234567890, "a":["\u00e9\ud800 opensesame\/"] }`: `{ "b" :12345678901234567890, "a":["\u00e9\ud800 [REDACTED]\/"] }`,
		`"\ud83d\ude00open\u0073esame\n"`:                                  `"\ud83d\ude00[REDACTED]\n"`,
		`["token=a\\", "b"]`:                                               `["token=[REDACTED]", "b"]`,
		`{"password" : "x", "secret":["y"], "progressToken":"a1b2c3d4"}`:   `{"password" : "[REDACTED]", "secret":["y"], "progressToken":"a1b2c3d4"}`,
		`not JSON: "opensesame`:                                            `not JSON: "[REDACTED]`,
	} {
		if got := r.JSON([]byte(raw)); string(got) != want {
			t.Errorf("JSON(%s) = %s, want %s", raw, got, want)
		}
	}
}

func TestJSONAgreesWithString(t *testing.T) {
	const secret = "sésame\"\n<1>"
	r := New([]string{secret})
	pieces := []string{
		secret, "token", "key", "password", "Bearer", "Authorization", "=", ":", " ", `"`, `\`, "'", "\n", "é", "😀", "%2",
		"a1b2c3", "ghp_", "://", "@", "eyJ", ".", "-----BEGIN", " PRIVATE KEY-----",
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 20_000 {
		var text strings.Builder
		for range random.IntN(10) {
			text.WriteString(pieces[random.IntN(len(pieces))])
		}
		raw, _ := json.Marshal(text.String())
		var got string
		err := json.Unmarshal(r.JSON(raw), &got)
		if want := r.String(text.String()); err != nil || got != want || strings.Contains(got, secret) {
			t.Fatalf("JSON(%s) holds %q (%v), want %q", raw, got, err, want)
		}
	}
}

type lazyValue string

func (v lazyValue) LogValue() slog.Value { return slog.StringValue(string(v)) }

func TestHandler(t *testing.T) {
	const secret = "opensesame"
	var out bytes.Buffer
	for _, next := range []slog.Handler{slog.NewTextHandler(&out, nil), slog.NewJSONHandler(&out, nil)} {
		out.Reset()
		log := slog.New(New([]string{secret}).Handler(next)).With("bound", secret).WithGroup("g")
		log.Debug("below the level")
		log.Info("saw "+secret, "error", errors.New(secret), "list", []string{secret}, "bytes", []byte(secret),
			"raw", json.RawMessage(`["opensesame"]`), "lazy", lazyValue(secret), slog.Group("inner", "s", secret),
			"pointer", struct{ P *string }{new(secret)}, "password", "unlisted", "count", 4242, "nothing", nil)
		got := out.String()
		if strings.Count(got, Mask) != 10 || strings.Contains(got, secret) || !strings.Contains(got, "4242") || strings.Contains(got, "below") {
			t.Errorf("logged %s", got)
		}
	}
}

func TestVeryManySecretsAreMaskedTogether(t *testing.T) {
	r := New([]string{"hush"})
	for _, secret := range []string{"token=hidden ", "hush "} {
		text := strings.Repeat(secret, 3*maxSpans)
		list := "[" + strings.Repeat(`"`+strings.Repeat(secret, 100)+`",`, 3*maxSpans/100) + "1]"
		inList := r.JSON([]byte(list))
		for _, got := range []string{r.String(text), string(inList)} {
			if masks := strings.Count(got, Mask); masks > maxSpans+maxSpans/10 || strings.Contains(got, "hidden") || strings.Contains(got, "hush") {
				t.Errorf("%q left %d masks, and ends with %q", secret, masks, got[len(got)-40:])
			}
		}
		if !json.Valid(inList) {
			t.Errorf("%q left invalid JSON", secret)
		}
	}
}
