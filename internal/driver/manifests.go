package driver

import (
	"fmt"

	"github.com/kubelifecycle/terraform-provider-kubelifecycle/internal/render"
)

// Manifests are the arguments that give objects as text.
type Manifests struct {
	Manifests          []string `json:"manifests"`
	ManifestsWO        []string `json:"manifests_wo"`
	ManifestsWOVersion int64    `json:"manifests_wo_version"`
}

// Read adds the objects of both arguments to the reader.
func (m Manifests) Read(reader *render.Reader) error {
	for i, text := range m.Manifests {
		if err := reader.Read(fmt.Sprintf("manifests[%d]", i), text, false); err != nil {
			return err
		}
	}
	first := len(reader.Objects)
	for i, text := range m.ManifestsWO {
		if err := reader.Read(fmt.Sprintf("manifests_wo[%d]", i), text, true); err != nil {
			return err
		}
	}
	// A write-only value may be new in every run, so only its version says that it has changed.
	for i := first; i < len(reader.Objects); i++ {
		reader.Objects[i].Revision = fmt.Sprintf("manifests_wo %d", m.ManifestsWOVersion)
	}
	return nil
}
