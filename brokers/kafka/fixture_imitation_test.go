package kafka_test

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/IBM/sarama"
	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/brokers/kafka"
)

// imitation stands between the driver and a cluster, and makes that answer as a managed service does.
type imitation struct {
	// newest caps the versions of a request. One that is absent is not offered.
	newest map[kmsg.Key]int16
	// refuse gives the reason why a topic may not be created, or nothing.
	refuse func(replicas int16, settings map[string]string) string
	// fixed settings are shown as read-only.
	fixed  []string
	noZstd bool
	// largestRequest, if set, is the most bytes that do not end the connection.
	largestRequest int
	// only, if set, is dialled for every address.
	only string
	// before, if set, sees each fetch, write and commit before the node does, and may hold it back.
	before func(kmsg.Request)

	t    *testing.T
	life context.Context
	busy sync.WaitGroup
}

const absent = -1

func (l *imitation) driver(t *testing.T) brokers.Driver {
	life, end := context.WithCancel(context.Background())
	l.t, l.life = t, life
	t.Cleanup(func() {
		end()
		l.busy.Wait()
	})
	return kafka.Driver(kafka.WithConfig(func(cfg *sarama.Config) { cfg.Net.Proxy.Enable, cfg.Net.Proxy.Dialer = true, l }))
}

func (l *imitation) Dial(network, address string) (net.Conn, error) {
	if l.only != "" {
		address = l.only
	}
	node, err := net.Dial(network, address)
	if err != nil {
		return nil, err
	}
	theirs, client := net.Pipe()
	hangUp := func() { _, _ = node.Close(), client.Close() }
	context.AfterFunc(l.life, hangUp)
	// A pipe has no buffer, and a client may write several requests before it reads.
	requests := make(chan []byte, 100)
	l.busy.Go(func() {
		defer close(requests)
		for request := readFrame(client); request != nil; request = readFrame(client) {
			requests <- request
		}
	})
	l.busy.Go(func() {
		for request := range requests {
			if response := l.answer(node, request); response == nil || !writeFrame(client, response) {
				hangUp()
			}
		}
		hangUp()
	})
	return theirs, nil
}

// answer returns nil to hang up, as Kafka does for a request that it does not offer.
func (l *imitation) answer(node net.Conn, frame []byte) []byte {
	key, version := kmsg.Key(binary.BigEndian.Uint16(frame)), int16(binary.BigEndian.Uint16(frame[2:]))
	if newest, capped := l.newest[key]; capped && !assert.LessOrEqual(l.t, version, newest, key.Name()) {
		return nil
	}
	if l.largestRequest > 0 && !assert.LessOrEqual(l.t, len(frame), l.largestRequest, "the size of a request") {
		return nil
	}
	request := key.Request()
	request.SetVersion(version)
	requestHeader, responseHeader := 10+int(binary.BigEndian.Uint16(frame[8:])), 4
	if request.IsFlexible() && key != kmsg.ApiVersions {
		requestHeader, responseHeader = requestHeader+1, responseHeader+1 // no tagged fields
	}

	if l.before != nil && (key == kmsg.Fetch || key == kmsg.Produce || key == kmsg.OffsetCommit) {
		assert.NoError(l.t, request.ReadFrom(frame[requestHeader:]))
		l.before(request)
	}
	if produce, ok := request.(*kmsg.ProduceRequest); ok && l.noZstd {
		assert.NoError(l.t, produce.ReadFrom(frame[requestHeader:]))
		assert.GreaterOrEqual(l.t, version, int16(7), "sarama has lowered its Version")
		if refusal := refuseZstd(produce); refusal != nil {
			return refusal.AppendTo(append(slices.Clone(frame[4:8]), make([]byte, responseHeader-4)...))
		}
	}
	var refusals []kmsg.CreateTopicsResponseTopic
	if create, ok := request.(*kmsg.CreateTopicsRequest); ok && l.refuse != nil {
		assert.NoError(l.t, create.ReadFrom(frame[requestHeader:]))
		refusals = l.takeRefused(create)
		frame = create.AppendTo(slices.Clone(frame[:requestHeader]))
	}
	if !writeFrame(node, frame) {
		return nil
	}
	frame = readFrame(node)
	if frame == nil || !slices.Contains([]kmsg.Key{kmsg.ApiVersions, kmsg.CreateTopics, kmsg.DescribeConfigs}, key) {
		return frame
	}

	response := request.ResponseKind()
	assert.NoError(l.t, response.ReadFrom(frame[responseHeader:]))
	switch r := response.(type) {
	case *kmsg.ApiVersionsResponse:
		for i, api := range r.ApiKeys {
			if newest, capped := l.newest[kmsg.Key(api.ApiKey)]; capped {
				r.ApiKeys[i].MaxVersion = newest
			}
		}
		r.ApiKeys = slices.DeleteFunc(r.ApiKeys, func(api kmsg.ApiVersionsResponseApiKey) bool { return api.MaxVersion == absent })
	case *kmsg.CreateTopicsResponse:
		r.Topics = append(r.Topics, refusals...)
	case *kmsg.DescribeConfigsResponse:
		for _, resource := range r.Resources {
			for i, setting := range resource.Configs {
				resource.Configs[i].ReadOnly = slices.Contains(l.fixed, setting.Name)
			}
		}
	}
	return response.AppendTo(slices.Clone(frame[:responseHeader]))
}

func (l *imitation) takeRefused(create *kmsg.CreateTopicsRequest) (refusals []kmsg.CreateTopicsResponseTopic) {
	create.Topics = slices.DeleteFunc(create.Topics, func(topic kmsg.CreateTopicsRequestTopic) bool {
		settings := map[string]string{}
		for _, setting := range topic.Configs {
			settings[setting.Name] = *setting.Value
		}
		reason := l.refuse(topic.ReplicationFactor, settings)
		if reason != "" {
			refusals = append(refusals, kmsg.CreateTopicsResponseTopic{Topic: topic.Topic, ErrorCode: int16(sarama.ErrPolicyViolation), ErrorMessage: &reason})
		}
		return reason != ""
	})
	return refusals
}

// refuseZstd looks at the first batch, since the driver sends a compressed record alone.
func refuseZstd(produce *kmsg.ProduceRequest) kmsg.Response {
	const attributes, codec = 22, 0b111
	topic := produce.Topics[0]
	if sarama.CompressionCodec(topic.Partitions[0].Records[attributes]&codec) != sarama.CompressionZSTD {
		return nil
	}
	return &kmsg.ProduceResponse{Version: produce.Version, Topics: []kmsg.ProduceResponseTopic{{
		Topic:      topic.Topic,
		Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: topic.Partitions[0].Partition, ErrorCode: int16(sarama.ErrUnsupportedCompressionType)}},
	}}}
}

func readFrame(from io.Reader) []byte {
	var size uint32
	if binary.Read(from, binary.BigEndian, &size) != nil {
		return nil
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(from, frame); err != nil {
		return nil
	}
	return frame
}

func writeFrame(to io.Writer, frame []byte) bool {
	_, err := to.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	return err == nil
}
