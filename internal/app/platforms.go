package app

import (
	"github.com/talaria-mcp/talaria/internal/messaging/discord"
	"github.com/talaria-mcp/talaria/internal/messaging/matrix"
	"github.com/talaria-mcp/talaria/internal/messaging/platform"
	"github.com/talaria-mcp/talaria/internal/messaging/signal"
	"github.com/talaria-mcp/talaria/internal/messaging/slack"
	"github.com/talaria-mcp/talaria/internal/messaging/telegram"
	"github.com/talaria-mcp/talaria/internal/messaging/whatsapp"
)

// Platforms returns the supported chat platforms. A new adapter must be added here.
func Platforms() []platform.Kind {
	return []platform.Kind{
		telegram.Kind(),
		discord.Kind(),
		slack.Kind(),
		whatsapp.Bridge(),
		whatsapp.Cloud(),
		signal.Kind(),
		matrix.Kind(),
	}
}
