package lifecycle

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// maxRecordSize is several times the largest record that the limits on input allow.
const maxRecordSize = 256 << 20

// Encode returns the record in format RecordFormat: JSON in gzip, whose checksum reveals damage.
func (r *Record) Encode() ([]byte, error) {
	var buffer bytes.Buffer
	compressor, err := gzip.NewWriterLevel(&buffer, gzip.BestSpeed)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(json.NewEncoder(compressor).Encode(r), compressor.Close()); err != nil {
		return nil, fmt.Errorf("encode the record of %s: %w", r.ID, err)
	}
	return buffer.Bytes(), nil
}

// DecodeRecord reads what Encode wrote. It refuses what it does not understand whole, since the
// next save would drop that.
func DecodeRecord(data []byte) (*Record, error) {
	decompressor, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	text, err := io.ReadAll(io.LimitReader(decompressor, maxRecordSize))
	if err != nil {
		return nil, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	var record Record
	if err := decoder.Decode(&record); err != nil {
		return nil, err
	}
	if record.ID == "" || record.Stamp == "" || record.Claim == "" || record.Sites == nil ||
		!slices.Contains(Modes, record.Policy.Mode) || record.Policy.FinalizerGrace == nil {
		return nil, errors.New("it lacks its id, stamp, claim, sites or policy")
	}
	for _, entry := range record.Entries {
		if entry.Kind == "" || entry.Name == "" || !slices.Contains([]Origin{Created, Adopted, Derived, Dependent}, entry.Origin) {
			return nil, fmt.Errorf("its entry %q is incomplete", entry.Key())
		}
	}
	return &record, nil
}
