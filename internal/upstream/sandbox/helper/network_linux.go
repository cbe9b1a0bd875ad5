package helper

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	handoverFD = 3 // the socket over which the listeners are sent
	backlog    = 256
)

// setUpNetwork raises the loopback interface, and sends Talaria the listeners.
func (p *Plan) setUpNetwork() error {
	if p.AllHosts {
		return nil
	}
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return err
	}
	request.SetUint16(unix.IFF_UP)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
		return err
	}
	for _, address := range p.Listeners {
		if err := sendListener(address); err != nil {
			return fmt.Errorf("listen on port %d: %w", address.Port, err)
		}
	}
	return nil
}

func sendListener(address Listener) error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(socket)
	if err := unix.Bind(socket, &unix.SockaddrInet4{Addr: address.Address, Port: address.Port}); err != nil {
		return err
	}
	if err := unix.Listen(socket, backlog); err != nil {
		return err
	}
	return unix.Sendmsg(handoverFD, []byte{0}, unix.UnixRights(socket), nil, 0)
}
