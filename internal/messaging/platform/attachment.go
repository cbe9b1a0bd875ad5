package platform

import "strings"

// AttachmentType returns the [Attachment.Type] for a file with the given MIME type.
func AttachmentType(mime string) string {
	switch kind, _, _ := strings.Cut(mime, "/"); kind {
	case "image", "audio", "video":
		return kind
	}
	return "file"
}
