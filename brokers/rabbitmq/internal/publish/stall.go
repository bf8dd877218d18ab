package publish

import (
	"fmt"
	"maps"
	"time"

	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/conn"
	"github.com/mulligan/mulligan/brokers/rabbitmq/internal/wire"
)

const (
	stallTick = 500 * time.Millisecond
	// slowestRate, in bytes a second, gives large messages time to cross a slow network.
	slowestRate = 256 << 10
	// quickReconnects are enough for one failover. What was given up may yet be
	// stored, so with no majority each further connection would only add duplicates.
	quickReconnects = 3
	// stallsForgottenAfter is how long a connection must last for earlier stalls to be forgotten.
	stallsForgottenAfter = 2 * time.Minute
)

// stallLimit is how long a connection may go without a confirm, after so many others have stalled.
func stallLimit(stalls int) time.Duration {
	return conn.CommitTimeout << min(max(stalls+1-quickReconnects, 0), 2)
}

// watchStalls abandons the connection when a channel stops getting confirms. It ends with the connection.
//
// A channel's first message to a queue waits for the leader of that moment, and
// blocks the channel for over a minute if that is frozen. A channel that still
// answers follows a new leader by itself, so it is given longer.
func (pc *publishConn) watchStalls() {
	ticks := time.NewTicker(stallTick)
	defer ticks.Stop()
	limit := stallLimit(pc.stalls)
	for {
		select {
		case <-pc.Done():
			return
		case <-ticks.C:
		}
		channels, sending := pc.openChannels()
		for _, ch := range channels {
			if pc.Blocked() != nil {
				ch.progress.Add(1) // an alarm holds on every node
			}
			waited, to := ch.unconfirmed(sending)
			switch {
			case waited > 3*limit, waited > limit && ch.pinging.Load():
				pc.stalled.Store(true)
				pc.Abandon(pc.notConfirmed(to))
			case waited > limit/2 && !ch.pinging.Load():
				ch.pinging.Store(true)
				pc.tasks.Go(ch.ping)
			}
		}
	}
}

// stall returns an error while writes are waiting in vain.
func (pc *publishConn) stall() error {
	channels, sending := pc.openChannels()
	for _, ch := range channels {
		waited, to := ch.unconfirmed(sending)
		if waited > conn.CommitTimeout || waited > 0 && pc.stalls > 0 && !pc.hasStored() {
			return pc.notConfirmed(to)
		}
	}
	return nil
}

func (pc *publishConn) notConfirmed(to wire.Address) error {
	return fmt.Errorf("the node at %s does not confirm what is sent to %v: it or a queue's leader is frozen, or the cluster has no majority: %s", pc.Addr, to, conn.ClusterCure)
}

func (pc *publishConn) hasStored() bool {
	pc.mu.Lock()
	defer pc.mu.Unlock()
	return len(pc.accepted) > 0
}

// openChannels also returns how long their messages may take to cross the socket that they share.
func (pc *publishConn) openChannels() (channels []*confirmChannel, sending time.Duration) {
	pc.mu.Lock()
	defer pc.mu.Unlock()
	maps.DeleteFunc(pc.channels, func(ch *confirmChannel, _ struct{}) bool { return ch.channel.IsClosed() })
	size := 0
	for ch := range pc.channels {
		channels = append(channels, ch)
		size += ch.pendingSize()
	}
	return channels, time.Duration(size/slowestRate) * time.Second
}
