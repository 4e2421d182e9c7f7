package entrant

// loaderSink builds a sink on a data loader, which can be neither flushed nor
// closed. Empty tasks push its last batch out, so that it never pays for a
// timeout that the others skip.
func loaderSink(c Config, add func(*Task) error) Sink {
	flush := func() error {
		empty := new(Task)
		for range c.BatchSize - 1 {
			if err := add(empty); err != nil {
				return err
			}
		}
		return nil
	}
	return Sink{Add: add, Flush: flush, Close: nothing}
}
