PKGS ?= ./...
ARGS ?=
PACKAGES_AT_ONCE ?= 3
TESTS_AT_ONCE ?= 16
ROUNDS ?= 5
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
# Not ?=, because many shells and CI systems export a VERSION of something else.
VERSION :=

GOLANGCI_LINT_VERSION := v2.15.0

TESTBROKERS := go run ./internal/testbrokers/cmd/testbrokers

BENCH := go test ./internal/bench -run NONE -timeout 2h

# $(call tool,PACKAGE,VERSION) sets $tool to that program. It is built into the
# cache on first use, so that go.mod holds only what the code needs.
tool = bin="$$($(TESTBROKERS) cache)/$(notdir $1)-$2"; tool="$$bin/$(notdir $1)"; \
	test -x "$$tool" || GOBIN="$$bin" go install $1@$2

.PHONY: test bench soak clusters spring brokers brokers-stop lint api dist

# go test starts packages in the order given. SQS takes longest. The next three keep
# a core busy, so they run before its tests with short leases begin.
FIRST := ./brokers/sqs ./deadletter/console ./brokers/internal/subscription ./deadletter

# These put megabytes through a parser, which takes ten times as long with the race
# detector. Other tests race the same code, so a whole run has these apart, without it.
LARGE_INPUTS := TestEveryPageIsBounded|TestTheFullestMessageOfOneMebibyteIsExportedAndRead|TestALetterOfTooManyPartsIsRefusedBeforeItIsBuilt|TestTheLargestCauseIsFoundBehindManySmallOnes
LARGE_INPUTS := $(LARGE_INPUTS)|Bombs|TestAStepThatWouldTakeGigabytesIsNotTaken|TestAPayloadMayHave16MiB

# SQLite is C translated to Go. It keeps its data outside Go's heap, where the race
# detector sees nothing, and with the detector's calls it is many times slower.
RACE := -race -gcflags=modernc.org/sqlite/lib=-race=false

# Go's test cache cannot see a broker's state, hence -count=1. The tests mostly
# wait, so more of them run at once than there are cores; many more would starve
# the brokers, and short leases would run out.
RACE_TEST = $(TESTBROKERS) run -- go test $(RACE) -count=1 -p $(PACKAGES_AT_ONCE) -parallel $(TESTS_AT_ONCE) -timeout 40m

test: export GORACE += atexit_sleep_ms=0
test: export JAVA_TOOL_OPTIONS += -XX:TieredStopAtLevel=1
test:
ifeq ($(PKGS)$(ARGS),./...)
	$(RACE_TEST) -skip '$(LARGE_INPUTS)' $(FIRST) ./...
	go test -count=1 -run '$(LARGE_INPUTS)' ./deadletter ./deadletter/console ./internal/jq ./internal/payload/...
else
	$(RACE_TEST) $(PKGS) $(ARGS)
endif

# It starts brokers of its own. Without SEED, each run has a new one.
# The clusters go first, one at a time, and then the single nodes together.
soak:
	@set -e; seed=$(or $(SEED),$$(date +%s)); echo "seed $$seed"; \
	go test -count=1 -parallel 8 -timeout 2h -v -run '^(TestClusterSoak|TestFaults)$$' ./internal/faulttest -soak -seed "$$seed" $(ARGS)

# Each package starts clusters of three nodes, so they take turns.
clusters:
	MULLIGAN_TEST_CLUSTERS=1 $(TESTBROKERS) run -- go test -count=1 -p 1 -timeout 1h -v \
		-run '^(TestCluster|TestRecoveryBesideJava)$$' ./brokers/kafka ./brokers/rabbitmq ./internal/faulttest $(ARGS)

# Nothing else should run meanwhile. ROUNDS is how often each contender takes its turn.
bench:
	$(TESTBROKERS) run -- sh -ec '\
		$(BENCH) -bench "Peers|Batches" -benchtime $(ROUNDS)x $(ARGS); \
		$(BENCH) -bench "Growth|LargePayloads|Sharing|Steering|Punctuality|Idle$$|IdleFleet|SQS" -benchtime 1x'

# ARGS=-update rewrites the golden files with what Spring writes.
spring:
	MULLIGAN_TEST_SPRING=1 $(TESTBROKERS) run -- go test -count=1 -parallel 8 -timeout 20m ./internal/spring $(ARGS)

brokers:
	@$(TESTBROKERS) up

brokers-stop:
	@$(TESTBROKERS) down

lint:
	@set -e; $(call tool,github.com/golangci/golangci-lint/v2/cmd/golangci-lint,$(GOLANGCI_LINT_VERSION)); \
	"$$tool" run $(PKGS)

api:
	@go run ./internal/release/apicheck

# Without VERSION, --version prints what Go derives from the commit and its tag.
dist:
	@set -e; for platform in $(PLATFORMS); do \
		os=$${platform%/*}; arch=$${platform#*/}; out="dist/$$os-$$arch/mulligan"; \
		CGO_ENABLED=0 GOOS=$$os GOARCH=$$arch go build -trimpath -buildvcs=auto -o "$$out" \
			-ldflags '-s -w -X github.com/mulligan/mulligan/internal/cli.linkedVersion=$(VERSION)' ./cmd/mulligan; \
		echo "$$out"; \
	done
