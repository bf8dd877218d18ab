package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/IBM/sarama"

	"github.com/mulligan/mulligan/brokers/driver"
	"github.com/mulligan/mulligan/brokers/internal/findings"
	"github.com/mulligan/mulligan/brokers/kafka/internal/topology"
	"github.com/mulligan/mulligan/internal/wait"
)

func (c *topicCheck) existence() findings.Result {
	switch missing := slices.Contains(c.Missing, c.Name); {
	case slices.Contains(c.Hidden, c.Name):
		return findings.NotChecked(c.fixes.grant(topicResource, c.Name, sarama.AclOperationDescribe, sarama.AclOperationDescribeConfigs),
			"this user lacks Describe on it, so nothing about it is checked")
	case missing && c.Role == topology.RoleRemovals:
		return findings.Warning(findings.Provision, "it is missing: the consumer runs without it, but cannot be paused, and a redrive needs it for %s", c.Role)
	case missing && c.Tier > topology.BaseTier:
		return findings.Warning(findings.Provision, "it is missing: the consumer runs without it, but copies a retry again and again to make a long wait")
	case missing && c.Optional():
		return findings.Warning(findings.Provision, "it is missing: the consumer runs without it, but a redrive needs it for %s", c.Role)
	case missing:
		return findings.Fault(findings.Provision, "it is missing, and the consumer needs it for %s", c.Role)
	default:
		return findings.Passed("it exists, for %s", c.Role)
	}
}

// lossVerdict is the verdict on a setting that can drop the topic's records.
func (c *topicCheck) lossVerdict() driver.Verdict {
	if c.MustLast() {
		return driver.Fault
	}
	return driver.Warning
}

func (c *topicCheck) settingPassed(setting string) findings.Result {
	return findings.Passed("%s is %s", setting, c.own[setting].Value)
}

// settingFailed reports what can come of a setting, with the command that changes it.
func (c *topicCheck) settingFailed(verdict driver.Verdict, setting, better, consequence string) findings.Result {
	found := fmt.Sprintf("%s is %s, %s", setting, c.own[setting].Value, consequence)
	switch {
	case !c.own[setting].ReadOnly:
		return findings.Result{Verdict: verdict, Detail: found, Cure: c.fixes.set(c.Name, setting, better)}
	case setting == topology.SizeLimitSetting, setting == topology.UncleanSetting, setting == topology.InSyncSetting:
		return findings.Result{Verdict: driver.Warning, Detail: found, Cure: fmt.Sprintf("the cluster fixes this setting: accept that, or ask its provider for %s", better)}
	default:
		return findings.Result{Verdict: verdict, Detail: found, Cure: fmt.Sprintf("the cluster lets no client change this setting: make it %s in the provider's console, or on a new topic", better)}
	}
}

func (c *topicCheck) compaction() findings.Result {
	if !c.own.Compacts() {
		return c.settingPassed(topology.CleanupSetting)
	}
	return c.settingFailed(c.lossVerdict(), topology.CleanupSetting, "delete", fmt.Sprintf("so %s that share a key erase one another, and those with no key are refused", c.Role))
}

func (c *topicCheck) removalsLast() findings.Result {
	if !c.own.Expires() {
		return c.settingPassed(topology.CleanupSetting)
	}
	return c.settingFailed(driver.Fault, topology.CleanupSetting, "compact", "so removals expire, and letters that were redriven or purged come back; until it is mended, none can be removed")
}

func (c *topicCheck) retentionTime() findings.Result {
	limit, wanted := c.own.TimeLimit(), strconv.FormatInt(c.Retention.Milliseconds(), 10)
	switch {
	case c.Retention == topology.NoLimit && limit == 0:
		return c.settingPassed(topology.RetentionSetting)
	case c.Retention == topology.NoLimit:
		return c.settingFailed(driver.Fault, topology.RetentionSetting, wanted,
			fmt.Sprintf("so %s are deleted after %s, removed or not (if that is meant, set dead_letter_retention)", c.Role, inWords(limit)))
	case c.Role == topology.RoleDeadLetters && (limit == 0 || limit > c.Retention):
		return c.settingFailed(driver.Warning, topology.RetentionSetting, wanted,
			fmt.Sprintf("so %s are kept for longer than dead_letter_retention, which is %s", c.Role, inWords(c.Retention)))
	default:
		return c.keeps(c.Retention.Milliseconds(), fmt.Sprintf("so %s are deleted before the %s that they should be kept", c.Role, inWords(c.Retention)))
	}
}

func inWords(d time.Duration) string {
	const day = 24 * time.Hour
	if d > day && d%day == 0 {
		return fmt.Sprintf("%d days", d/day)
	}
	return d.String()
}

// holdsLast is for the source under strict ordering, where a failed record waits in its place.
func (c *topicCheck) holdsLast() findings.Result {
	var longest int64 // a Duration could overflow
	for _, policy := range c.route.Policies() {
		if len(policy.Delays) == 0 {
			longest += int64(policy.MaxAttempts-1) * policy.MaxDelay.Milliseconds()
			continue
		}
		for delay := range wait.Longest(policy) {
			longest += delay.Milliseconds()
		}
	}
	return c.keeps(longest, fmt.Sprintf("but under strict ordering a record may wait here for %d ms, and be deleted meanwhile", longest))
}

func (c *topicCheck) keeps(leastMillis int64, consequence string) findings.Result {
	if ms, _ := c.own.Number(topology.RetentionSetting); ms < 0 || ms >= leastMillis {
		return c.settingPassed(topology.RetentionSetting)
	}
	return c.settingFailed(c.lossVerdict(), topology.RetentionSetting, strconv.FormatInt(leastMillis, 10), consequence)
}

func (c *topicCheck) sizeCap() findings.Result {
	if limit, _ := c.own.Number(topology.RetentionBytesSetting); limit < 0 {
		return c.settingPassed(topology.RetentionBytesSetting)
	}
	return c.settingFailed(c.lossVerdict(), topology.RetentionBytesSetting, "-1", fmt.Sprintf("so a flood of %s deletes the oldest before their time", c.Role))
}

func (c *topicCheck) sizeLimit() findings.Result {
	if slices.Contains(c.Missing, c.Source) {
		return findings.NotChecked(findings.Provision, "there is no topic %q to compare it with", c.Source)
	}
	if _, known := c.SourceSettings.Number(topology.SizeLimitSetting); !known {
		return c.unread(c.Source, c.SourceSettings, topology.SizeLimitSetting)
	}
	limit, source := c.own.SizeLimit(), c.SourceSettings.SizeLimit()
	otherCure := fmt.Sprintf("if the cluster allows no more, lower the source's by %d", topology.WithHeadroom(source)-limit)
	switch wanted := topology.WithHeadroom(source); {
	case limit >= wanted:
		return findings.Passed("%s is %d, and the source's is %d", topology.SizeLimitSetting, limit, source)
	case limit >= source && slices.Contains(topology.ManagedSizeCaps, limit):
		return findings.Warning(c.fixes.set(c.Source, topology.SizeLimitSetting, strconv.Itoa(limit-topology.Headroom)),
			"%s is %d, the most that some managed services allow, and the source's is %d, "+
				"so the largest messages may lose some or all of their failure record", topology.SizeLimitSetting, limit, source)
	case limit > source:
		return c.settingFailed(driver.Warning, topology.SizeLimitSetting, strconv.Itoa(wanted),
			fmt.Sprintf("little above the source's %d, so the largest messages may lose part of their failure record (%s)", source, otherCure))
	default:
		return c.settingFailed(driver.Fault, topology.SizeLimitSetting, strconv.Itoa(wanted),
			fmt.Sprintf("no more than the source's %d, so the largest messages do not fit with their failure record (%s)", source, otherCure))
	}
}

func (c *topicCheck) replication() findings.Result {
	replicas, source := c.Replicas(c.Name), c.Replicas(c.Source)
	found := fmt.Sprintf("its replication factor is %d, on a cluster of %d", replicas, len(c.Nodes))
	cure := c.fixes.replicate(c.Name, max(c.WantedReplicas(), replicas+1))
	verdict := c.lossVerdict()
	if c.Role == topology.RoleSource {
		verdict = driver.Fault
	}
	switch inSync, _ := c.own.Number(topology.InSyncSetting); {
	case replicas >= len(c.Nodes):
		return findings.Passed("%s", found)
	case replicas == 1:
		return findings.Result{Verdict: verdict, Cure: cure, Detail: fmt.Sprintf("%s, so %s are lost with one disk", found, c.Role)}
	case inSync >= int64(replicas):
		return findings.Result{Verdict: verdict, Cure: cure, Detail: fmt.Sprintf("%s, and %s is %d, so no %s can be written while one of its nodes is down", found, topology.InSyncSetting, inSync, c.Role)}
	case replicas < source && c.MustLast():
		return findings.Warning(cure, "%s, and the source's is %d, so %s survive fewer failures than new messages", found, source, c.Role)
	default:
		return findings.Passed("%s", found)
	}
}

// inSync lets two replicas be: to require both would stop all writes whenever a node restarts.
func (c *topicCheck) inSync() findings.Result {
	replicas := c.Replicas(c.Name)
	if least, _ := c.own.Number(topology.InSyncSetting); least > 1 || replicas < 3 {
		return c.settingPassed(topology.InSyncSetting)
	}
	return c.settingFailed(driver.Warning, topology.InSyncSetting, strconv.Itoa(topology.Majority(replicas)),
		fmt.Sprintf("so while the other replicas lag, %s are confirmed with one copy", c.Role))
}

func (c *topicCheck) election() findings.Result {
	if c.own[topology.UncleanSetting].Value != "true" {
		return c.settingPassed(topology.UncleanSetting)
	}
	verdict := driver.Fault
	if c.Replicas(c.Name) == 1 {
		verdict = driver.Warning // there is no other to elect, as yet
	}
	return c.settingFailed(verdict, topology.UncleanSetting, "false", fmt.Sprintf("so a replica that lags can become the leader and drop confirmed %s", c.Role))
}
