package conn

import (
	"sync"
)

// Cache remembers what has been looked up on AWS. Its zero value is empty.
type Cache[V any] struct{ values sync.Map }

// Get calls load on a miss. Of callers that miss at once, all get one result.
func (c *Cache[V]) Get(key string, load func() (V, error)) (V, error) {
	value, ok := c.values.Load(key)
	if !ok {
		loaded, err := load()
		if err != nil {
			return loaded, err
		}
		value, _ = c.values.LoadOrStore(key, loaded)
	}
	return value.(V), nil
}

// Put stores value, and reports whether key had none.
func (c *Cache[V]) Put(key string, value V) (first bool) {
	_, replaced := c.values.Swap(key, value)
	return !replaced
}
