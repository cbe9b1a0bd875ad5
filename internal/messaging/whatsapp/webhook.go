package whatsapp

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/talaria-mcp/talaria/internal/messaging/platform"
)

const (
	webhookPortVariable = "WHATSAPP_CLOUD_WEBHOOK_PORT"
	// Anyone can send requests to a webhook, so these limit the size, number and duration of
	// requests whose signature has not been checked yet.
	maxPayloadBytes = 4 << 20
	maxDeliveries   = 32
	requestTimeout  = 15 * time.Second
)

func (c *cloud) CanReceive() error {
	for _, variable := range []string{secretVariable, verifyVariable} {
		if _, err := c.settings.Require(variable); err != nil {
			return fmt.Errorf("%w, and the webhook needs it", err)
		}
	}
	_, err := c.webhookAddress()
	return err
}

// webhookAddress returns the address to listen on. The default is on loopback, because Meta
// requires HTTPS and so a reverse proxy has to be in front of the webhook.
func (c *cloud) webhookAddress() (string, error) {
	port, err := portIn(c.settings, webhookPortVariable, "8090")
	return net.JoinHostPort(cmp.Or(c.settings.Getenv("WHATSAPP_CLOUD_WEBHOOK_HOST"), "127.0.0.1"), port), err
}

// Receive serves the webhook. It needs no cursor, because Meta keeps resending, for days, a
// notification that did not get status 200.
func (c *cloud) Receive(ctx context.Context, _ string, sink platform.Sink) error {
	if err := c.CanReceive(); err != nil { // without a secret, anyone could forge a signature
		return err
	}
	address, _ := c.webhookAddress() // checked above
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
	if err != nil {
		return fmt.Errorf("the webhook can't listen: %w; stop what has the port, or set %s", err, c.settings.FullName(webhookPortVariable))
	}
	defer listener.Close()
	if err := sink.Store(ctx, platform.Batch{}); err != nil {
		return err
	}
	ctx, stop := context.WithCancelCause(ctx)
	hook := &webhook{
		cloud: c, sink: sink, stop: stop, slots: make(chan struct{}, maxDeliveries),
		path: "/" + strings.TrimPrefix(cmp.Or(c.settings.Getenv("WHATSAPP_CLOUD_WEBHOOK_PATH"), "/whatsapp/webhook"), "/"),
	}
	server := &http.Server{
		Handler: hook, ReadTimeout: requestTimeout, WriteTimeout: 2 * requestTimeout, MaxHeaderBytes: 32 << 10,
		BaseContext: func(net.Listener) context.Context { return ctx },
		ErrorLog:    slog.NewLogLogger(c.settings.Log().Handler(), slog.LevelDebug),
	}
	c.settings.Log().Info("the webhook is open", "url", "http://"+listener.Addr().String()+hook.path)
	var serving sync.WaitGroup
	serving.Go(func() { stop(server.Serve(listener)) })
	<-ctx.Done()
	_ = server.Close()
	serving.Wait()
	// Taking every slot waits for the running deliveries and prevents new ones, so the sink is not
	// used after Receive returns.
	for range maxDeliveries {
		hook.slots <- struct{}{}
	}
	return context.Cause(ctx)
}

// A webhook is the HTTP handler for Meta's requests during one call of Receive.
type webhook struct {
	*cloud
	sink                platform.Sink
	path                string
	stop                context.CancelCauseFunc // makes Receive return the given error
	slots               chan struct{}           // a semaphore that limits concurrent deliveries
	badSignatureWarning sync.Once               // logs only once, so that unsigned requests can't fill the log
}

func (h *webhook) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch {
	case r.URL.Path != h.path:
		http.NotFound(w, r)
	case r.Method == http.MethodGet:
		h.verify(w, r)
	case r.Method == http.MethodPost:
		w.WriteHeader(h.deliver(w, r))
	default:
		w.Header().Set("Allow", "GET, POST")
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
}

// verify responds to the verification request that Meta sends when the webhook is set up.
func (h *webhook) verify(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	if query.Get("hub.mode") != "subscribe" || !hmac.Equal([]byte(query.Get("hub.verify_token")), []byte(h.settings.Getenv(verifyVariable))) {
		w.WriteHeader(http.StatusForbidden)
		return
	}
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	fmt.Fprint(w, query.Get("hub.challenge"))
}

// deliver checks a notification's signature and stores its messages. It returns the HTTP status for
// the response.
func (h *webhook) deliver(w http.ResponseWriter, r *http.Request) (status int) {
	select {
	case h.slots <- struct{}{}:
		defer func() { <-h.slots }()
	default:
		return http.StatusServiceUnavailable
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPayloadBytes))
	if err != nil {
		return http.StatusRequestEntityTooLarge
	}
	mac := hmac.New(sha256.New, []byte(h.settings.Getenv(secretVariable)))
	mac.Write(body)
	if !hmac.Equal([]byte(r.Header.Get("X-Hub-Signature-256")), []byte("sha256="+hex.EncodeToString(mac.Sum(nil)))) {
		h.badSignatureWarning.Do(func() {
			h.settings.Log().Warn("the webhook refused a wrong signature; if no messages arrive, check " + h.settings.FullName(secretVariable))
		})
		return http.StatusUnauthorized
	}
	var n notification
	if err := json.Unmarshal(body, &n); err != nil {
		h.settings.Log().Warn("a signed notification can't be read", "error", err)
		return http.StatusBadRequest
	}
	if err := h.sink.Store(r.Context(), platform.Batch{Messages: h.messagesIn(n)}); err != nil {
		if r.Context().Err() == nil { // if the request was cancelled, the store is not at fault
			h.stop(err)
		}
		return http.StatusServiceUnavailable
	}
	return http.StatusOK
}
