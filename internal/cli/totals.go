package cli

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/internal/words"
)

// need is one thing that a consumer needs on a broker, whether it exists or not.
type need struct {
	service string
	broker  brokerKey
	brokers.Resource
}

// brokerKey tells apart the brokers of several services, which may each call another one "main".
type brokerKey struct{ name, address string }

var urlLogin = regexp.MustCompile(`//[^/?]*@`)

// keyOfBroker leaves out the login, since services that share a broker each have their own.
func keyOfBroker(cfg brokers.Config, name string) brokerKey {
	return brokerKey{name, urlLogin.ReplaceAllString(cfg.Brokers[name].URL, "//")}
}

// brokerTotal has each thing on one broker once.
type brokerTotal struct {
	brokerKey
	services map[string]bool
	// resources is by kind and name.
	resources map[[2]string]brokers.Resource
}

// totalLines returns a line for each broker. If partial is set, they say that some consumers are left out.
func totalLines(needs []need, partial bool) (lines []string) {
	var totals []*brokerTotal
	namesakes := map[string]int{}
	for _, n := range needs {
		i := slices.IndexFunc(totals, func(t *brokerTotal) bool { return t.brokerKey == n.broker })
		if i < 0 {
			i, totals = len(totals), append(totals, &brokerTotal{n.broker, map[string]bool{}, map[[2]string]brokers.Resource{}})
			namesakes[n.broker.name]++
		}
		totals[i].services[n.service] = true
		// One consumer's source may be another's dead-letter topic, which Mulligan does add.
		key := [...]string{n.Kind, n.Name}
		if known, seen := totals[i].resources[key]; !seen || known.Source {
			totals[i].resources[key] = n.Resource
		}
	}
	slices.SortStableFunc(totals, func(a, b *brokerTotal) int { return cmp.Compare(a.name, b.name) })
	for _, t := range totals {
		label := t.name
		if namesakes[t.name] > 1 {
			label += " of " + strings.Join(names(t.services), ", ")
		}
		if partial {
			label += ", without what failed"
		}
		lines = append(lines, "Total on "+label+": "+t.describe()+".")
	}
	return lines
}

// kindOrder is that of a total. Other kinds follow, by name.
var kindOrder = []string{"topic", "queue", "stream", "exchange", "binding"}

func (t *brokerTotal) describe() string {
	var sources []brokers.Resource
	added := map[string][]brokers.Resource{}
	for _, r := range t.resources {
		if r.Source {
			sources = append(sources, r)
		} else {
			added[r.Kind] = append(added[r.Kind], r)
		}
	}
	var parts []string
	for _, kind := range slices.Concat(kindOrder, slices.Sorted(maps.Keys(added))) {
		if len(added[kind]) == 0 {
			continue
		}
		parts = append(parts, countKind(len(added[kind]), kind))
		if partitions := countPartitions(added[kind]); partitions != "" {
			parts = append(parts, partitions)
		}
		delete(added, kind)
	}
	if len(sources) > 0 {
		part := "beside " + words.Counted(len(sources), "source topic")
		if partitions := countPartitions(sources); partitions != "" {
			part += " of " + partitions
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, ", ")
}

func countKind(n int, kind string) string {
	if stem, found := strings.CutSuffix(kind, "policy"); found && n != 1 {
		return strconv.Itoa(n) + " " + stem + "policies"
	}
	return words.Counted(n, kind)
}

// countPartitions is empty if none of the resources is known to have any.
func countPartitions(resources []brokers.Resource) string {
	total, prefix := 0, ""
	for _, r := range resources {
		n, err := strconv.Atoi(r.Settings["partitions"])
		if err != nil || n < 1 {
			prefix = "at least "
			continue
		}
		total += n
	}
	if total == 0 {
		return ""
	}
	return prefix + words.Counted(total, "partition")
}
