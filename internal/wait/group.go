package wait

import (
	"context"
	"sync"
)

// Group owns goroutines that outlive the call that starts them.
type Group struct {
	ctx    context.Context
	cancel context.CancelFunc
	// mu keeps a start from slipping in between Stop's cancel and its wait.
	mu      sync.Mutex
	running sync.WaitGroup
}

// NewGroup returns a group that runs until it is stopped.
func NewGroup() *Group {
	ctx, cancel := context.WithCancel(context.Background())
	return &Group{ctx: ctx, cancel: cancel}
}

// Context ends when the group's goroutines must give up.
func (g *Group) Context() context.Context { return g.ctx }

// Go starts work. Once the group is stopped, it starts nothing and reports false.
func (g *Group) Go(work func()) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.ctx.Err() != nil {
		return false
	}
	g.running.Go(work)
	return true
}

// Stop ends the group's context, and waits for its goroutines.
func (g *Group) Stop() {
	g.end()
	g.running.Wait()
}

// Drain lets the goroutines finish their work until ctx ends, and then stops the group.
func (g *Group) Drain(ctx context.Context) {
	defer context.AfterFunc(ctx, g.end)()
	g.running.Wait()
	g.Stop()
}

func (g *Group) end() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.cancel()
}
