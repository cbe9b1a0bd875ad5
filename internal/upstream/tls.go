package upstream

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/youmark/pkcs8"

	"github.com/talaria-mcp/talaria/internal/config"
)

// loadTLS builds the TLS configuration. It is called for each connection, so renewed certificate
// files are picked up.
func loadTLS(settings config.TLS) (*tls.Config, error) {
	loaded := &tls.Config{InsecureSkipVerify: settings.SkipVerify}
	if settings.CAFile != "" {
		bundle, err := os.ReadFile(settings.CAFile)
		if err != nil {
			return nil, fmt.Errorf("ssl_verify: %w", err)
		}
		loaded.RootCAs = x509.NewCertPool()
		if !loaded.RootCAs.AppendCertsFromPEM(bundle) {
			return nil, fmt.Errorf("ssl_verify: %s holds no PEM certificate", settings.CAFile)
		}
	}
	if settings.CertFile != "" {
		certificate, err := loadClientCertificate(settings)
		if err != nil {
			return nil, fmt.Errorf("client_cert: %w", err)
		}
		loaded.Certificates = []tls.Certificate{certificate}
	}
	return loaded, nil
}

func loadClientCertificate(settings config.TLS) (tls.Certificate, error) {
	chain, err := os.ReadFile(settings.CertFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key := chain
	if settings.KeyFile != "" {
		key, err = os.ReadFile(settings.KeyFile)
		if err != nil {
			return tls.Certificate{}, err
		}
	}
	key, err = decryptKey(key, settings.Passphrase)
	if err != nil {
		return tls.Certificate{}, err
	}
	return tls.X509KeyPair(chain, key)
}

// decryptKey returns the file's private key as plain PEM.
func decryptKey(file []byte, passphrase string) ([]byte, error) {
	block, rest := pem.Decode(file)
	for block != nil && !strings.HasSuffix(block.Type, "PRIVATE KEY") {
		block, rest = pem.Decode(rest)
	}
	var err error
	switch {
	case block == nil:
		return nil, errors.New("no PEM private key was found; name its file in client_key")
	case block.Type == "ENCRYPTED PRIVATE KEY":
		block.Type = "PRIVATE KEY"
		block.Bytes, err = decryptPKCS8(block.Bytes, passphrase)
	case block.Headers["DEK-Info"] != "":
		block.Bytes, err = x509.DecryptPEMBlock(block, []byte(passphrase)) //nolint:staticcheck // the user's file chose the format
		block.Headers = nil
	}
	if err != nil {
		return nil, errors.New("the key is encrypted, and the passphrase in [cert, key, passphrase] is missing or wrong")
	}
	return pem.EncodeToMemory(block), nil
}

func decryptPKCS8(der []byte, passphrase string) ([]byte, error) {
	key, err := pkcs8.ParsePKCS8PrivateKey(der, []byte(passphrase))
	if err != nil {
		return nil, err
	}
	return x509.MarshalPKCS8PrivateKey(key)
}
