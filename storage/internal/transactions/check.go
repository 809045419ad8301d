package transactions

import (
	"io"

	"skerry/storage/internal/slots"
)

// Check reads every entry of the side file.
func (x *Aborts) Check(file io.ReaderAt) error {
	var stored slots.Reader
	stored.Reset(format, file, x.get().stored)
	for number := range x.get().stored {
		if _, err := stored.Entry(number); err != nil {
			return err
		}
	}
	return nil
}
