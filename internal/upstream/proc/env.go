package proc

import (
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

const onWindows = runtime.GOOS == "windows"

// SafeEnv returns the variables of environ that any program needs and that hold
// no credentials, followed by extra, whose values win. Those include the settings for proxies
// and certificates, without which a download fails in a company's network.
func SafeEnv(environ []string, extra map[string]string) []string {
	return safeEnv(environ, extra, onWindows)
}

// safeEnv is SafeEnv with the system as a parameter, so that tests can check both behaviors
// anywhere.
func safeEnv(environ []string, extra map[string]string, windows bool) []string {
	env := []string{} // To os/exec, nil would mean "inherit everything".
	for _, entry := range environ {
		name, value, ok := strings.Cut(entry, "=")
		forNetwork := IsCertificateVariable(name) || IsProxyVariable(name) && !hasCredentials(value)
		if ok && (inherited(name, windows) || forNetwork && !overridden(name, extra)) {
			env = setEnv(env, name, value, windows)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(extra)) {
		env = setEnv(env, name, extra[name], windows)
	}
	return env
}

// inherited reports whether a child gets a variable without the config naming it.
func inherited(name string, windows bool) bool {
	if windows {
		name = strings.ToUpper(name)
	}
	switch name {
	case "PATH", "HOME", "USER", "LANG", "LC_ALL", "TERM", "SHELL", "TMPDIR":
		return true
	case "ALLUSERSPROFILE", "APPDATA", "COMMONPROGRAMFILES", "COMMONPROGRAMFILES(X86)",
		"COMMONPROGRAMW6432", "COMPUTERNAME", "COMSPEC", "HOMEDRIVE", "HOMEPATH", "LOCALAPPDATA",
		"NUMBER_OF_PROCESSORS", "OS", "PATHEXT", "PROCESSOR_ARCHITECTURE", "PROGRAMDATA",
		"PROGRAMFILES", "PROGRAMFILES(X86)", "PROGRAMW6432", "PUBLIC", "SYSTEMDRIVE", "SYSTEMROOT",
		"TEMP", "TMP", "USERDOMAIN", "USERNAME", "USERPROFILE", "WINDIR":
		return windows
	}
	return strings.HasPrefix(name, "XDG_")
}

// WithheldProxies returns the names of the proxy variables that [SafeEnv] leaves out because they
// hold credentials, and that extra does not set.
func WithheldProxies(environ []string, extra map[string]string) []string {
	var names []string
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if IsProxyVariable(name) && hasCredentials(value) && !overridden(name, extra) {
			names = append(names, name)
		}
	}
	return names
}

// IsProxyVariable reports whether a variable says which proxy to use.
func IsProxyVariable(name string) bool {
	switch strings.ToUpper(name) {
	case "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY",
		"NPM_CONFIG_PROXY", "NPM_CONFIG_HTTPS_PROXY", "NPM_CONFIG_NOPROXY":
		return true
	}
	return false
}

// IsCertificateVariable reports whether a variable says which CAs to trust.
func IsCertificateVariable(name string) bool {
	switch strings.ToUpper(name) {
	case "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NODE_USE_SYSTEM_CA", "NPM_CONFIG_CAFILE",
		"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "PIP_CERT", "UV_NATIVE_TLS", "GIT_SSL_CAINFO", "DENO_CERT":
		return true
	}
	return false
}

// CertificatePaths returns the files and folders of CAs that the variables in env name.
func CertificatePaths(env []string) (paths []string) {
	for _, entry := range env {
		if name, value, _ := strings.Cut(entry, "="); IsCertificateVariable(name) && filepath.IsAbs(value) {
			paths = append(paths, value)
		}
	}
	return paths
}

// hasCredentials reports whether a proxy's address has a user, a password or a query. It is not
// parsed, because an address that is malformed may still hold a password.
func hasCredentials(address string) bool { return strings.ContainsAny(address, "@?") }

// overridden reports whether extra sets a variable in any case. Programs differ on whether
// https_proxy or HTTPS_PROXY wins, so the inherited one must not be there at all.
func overridden(name string, extra map[string]string) bool {
	for other := range extra {
		if strings.EqualFold(other, name) {
			return true
		}
	}
	return false
}

// defines reports whether a NAME=value entry is for name. Windows ignores the case of names.
func defines(entry, name string, windows bool) bool {
	key, _, _ := strings.Cut(entry, "=")
	return key == name || windows && strings.EqualFold(key, name)
}

// Getenv returns the value of a variable in env, or "".
func Getenv(env []string, name string) string { return getEnv(env, name, onWindows) }

// getEnv returns the last value of name, which is the one that os/exec passes on.
func getEnv(env []string, name string, windows bool) string {
	for _, entry := range slices.Backward(env) {
		if defines(entry, name, windows) {
			_, value, _ := strings.Cut(entry, "=")
			return value
		}
	}
	return ""
}

// setEnv returns env with name set to value. It modifies env.
func setEnv(env []string, name, value string, windows bool) []string {
	env = slices.DeleteFunc(env, func(entry string) bool { return defines(entry, name, windows) })
	return append(env, name+"="+value)
}
