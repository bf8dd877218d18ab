package conn

import (
	"fmt"
	"net"
	"net/url"
	"strconv"
	"strings"

	"github.com/IBM/sarama"
)

const urlForm = "write kafka://host:9092,host2:9092"

// parseURL quotes nothing until it knows that the URL holds no credentials.
// net/url would refuse a list of hosts.
func parseURL(raw string) (dialConfig, error) {
	if strings.Contains(raw, "@") {
		return dialConfig{}, fmt.Errorf("a Kafka URL takes no user or password: set username and password beside it, and %s", urlForm)
	}
	_, rest, _ := strings.Cut(raw, "://")
	hosts, rawQuery, _ := strings.Cut(rest, "?")

	if strings.Contains(hosts, "=") {
		return dialConfig{}, fmt.Errorf("a Kafka URL has no NAME=VALUE among its hosts: set username and password beside it, and %s", urlForm)
	}

	c := dialConfig{partitioner: sarama.NewHashPartitioner}
	for seed := range strings.SplitSeq(strings.TrimSuffix(hosts, "/"), ",") {
		seed = strings.TrimSpace(seed)
		if !strings.Contains(seed, ":") || strings.HasSuffix(seed, "]") {
			seed += ":9092"
		}
		host, port, err := net.SplitHostPort(seed)
		if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil || host == "" || strings.ContainsAny(host, "/ ") {
			return dialConfig{}, fmt.Errorf("%.80q is not a host and port: %s", seed, urlForm)
		}
		c.seeds = append(c.seeds, seed)
	}

	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return dialConfig{}, fmt.Errorf("the part after ? is not a query: %s?partitioner=murmur2", urlForm)
	}
	for name := range query {
		switch value := query.Get(name); {
		case name != "partitioner":
			return dialConfig{}, fmt.Errorf("unknown parameter %.40q: the only one is partitioner", name)
		case value == "murmur2":
			c.partitioner = sarama.NewMurmur2Partitioner
		case value != "fnv":
			return dialConfig{}, fmt.Errorf("unknown partitioner %.40q: use fnv, as stock Watermill does, or murmur2, as Java does", value)
		}
	}
	return c, nil
}
