package provider

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// A handover is a note in Terraform's data directory that this workspace holds a claim that its
// state does not show. There are two such moments. With create_before_destroy, the apply creates
// with no word of the object that it replaces. And a Create may be killed after its last write.
// Without the note, both look like a stranger's attempt on a finished record, and are refused.
//
// Failing to write a note is therefore safe, and is no error.
const handoverLifetime = 24 * time.Hour

func handoverPath(claim string) string {
	data := cmp.Or(os.Getenv("TF_DATA_DIR"), ".terraform")
	selected, _ := os.ReadFile(filepath.Join(data, "environment"))
	digest := sha256.Sum256([]byte(cmp.Or(os.Getenv("TF_WORKSPACE"), string(selected), "default") + "\x00" + claim))
	return filepath.Join(data, typePrefix, fmt.Sprintf("%x", digest[:16]))
}

func noteHandover(claim string) {
	if path := handoverPath(claim); os.MkdirAll(filepath.Dir(path), 0o750) == nil {
		_ = os.WriteFile(path, []byte("held\n"), 0o600)
	}
}

func hasHandover(claim string) bool {
	info, err := os.Stat(handoverPath(claim))
	return err == nil && time.Since(info.ModTime()) < handoverLifetime
}

func dropHandover(claim string) { _ = os.Remove(handoverPath(claim)) }
