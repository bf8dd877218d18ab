// Package console is a web console for dead letters: an [http.Handler] that a
// service can mount under any prefix.
//
// It owns pages and forms, and knows no broker's protocol: what is done to a letter
// is decided in package deadletter. It authenticates nobody: put it behind
// something that does.
package console

import (
	"context"
	"log/slog"
	"net/http"
	"path"
	"strings"

	"github.com/mulligan/mulligan/brokers"
	"github.com/mulligan/mulligan/deadletter/archive"
	database "github.com/mulligan/mulligan/internal/archive"
	"github.com/mulligan/mulligan/internal/wait"
)

// Handler serves the console. Its links are relative, so it works under any
// prefix through [http.StripPrefix].
type Handler struct {
	options
	client  *brokers.Client
	queues  map[string]*brokers.DeadLetterQueue
	backend backend
	routes  map[string]route

	background *wait.Group
	runs       runs
	health     *cachedQuery[struct{}]
	stats      map[string]*cachedQuery[brokers.Stats]
	// retries lets one page at a time at each consumer's, since on RabbitMQ scans hide them from each other.
	retries map[string]ctxMutex
}

type options struct {
	archive *database.Archive
	changes bool
	hosts   []string
	user    func(*http.Request) string
	logger  *slog.Logger
}

// Option is a setting for [New].
type Option func(*options)

// WithArchive makes the pages show the archive in place of the queues. Something
// else must move the letters there, with its Collect.
func WithArchive(a *archive.Archive) Option {
	return func(o *options) { o.archive = (*database.Archive)(a) }
}

// AllowChanges lets whoever reaches the handler redrive, edit and delete letters, pause
// consumers, and make their retries due.
func AllowChanges() Option { return func(o *options) { o.changes = true } }

// WithHosts names the only hosts, besides loopback ones, that a request may be
// addressed to. Without it, a request that arrives on a loopback address must
// name a loopback host, so a proxy on the same machine needs it.
func WithHosts(hosts ...string) Option {
	return func(o *options) {
		for _, host := range hosts {
			o.hosts = append(o.hosts, hostName(host))
		}
	}
}

// WithUser says who made a request, for the log and the archive's notes. The
// default, and what stands in for an empty name, is "console".
func WithUser(user func(*http.Request) string) Option { return func(o *options) { o.user = user } }

// WithLogger sets where changes and faults are logged. The default is [slog.Default].
func WithLogger(logger *slog.Logger) Option { return func(o *options) { o.logger = logger } }

// New returns a console for the consumers of client. It is read-only without
// [AllowChanges]. Close it before the client and the archive.
func New(client *brokers.Client, opts ...Option) *Handler {
	h := &Handler{client: client, queues: map[string]*brokers.DeadLetterQueue{}, background: wait.NewGroup(), stats: map[string]*cachedQuery[brokers.Stats]{}}
	h.options = options{user: func(*http.Request) string { return "" }, logger: slog.Default()}
	for _, opt := range opts {
		opt(&h.options)
	}
	stores := archiveBackend{}
	for _, name := range client.Consumers() {
		h.queues[name], _ = client.DeadLetters(name) // only an unknown name fails
		if h.archive != nil {
			stores[name] = h.archive.StoreOf(h.queues[name])
		}
	}
	h.backend = stores
	if h.archive == nil {
		h.backend = newQueueBackend(h.queues)
	}
	h.health = &cachedQuery[struct{}]{background: h.background, ask: h.ping, interval: healthInterval}
	h.retries = map[string]ctxMutex{}
	for _, name := range client.Consumers() {
		h.retries[name] = make(ctxMutex, 1)
		h.stats[name] = &cachedQuery[brokers.Stats]{background: h.background, ask: func(ctx context.Context) (brokers.Stats, error) { return h.measure(ctx, name) }}
	}
	// Every page is one level deep, so that a relative link means the same on all.
	h.routes = map[string]route{
		"":            {get: h.overview},
		"groups":      {get: h.forConsumer(h.groups)},
		"letters":     {get: h.forConsumer(h.letters)},
		"figures":     {get: h.forConsumer(h.figures)},
		"record":      {get: h.forConsumer(h.record)},
		"letter":      {get: h.forConsumer(h.letter)},
		"payload":     {get: h.forConsumer(h.payload)},
		"export":      {get: h.forConsumer(h.export)},
		"rescan":      {post: h.forConsumer(h.rescan)},
		"redrive":     {get: h.forConsumer(h.confirm(redriving)), post: h.forConsumer(h.submit(redriving)), changes: true},
		"delete":      {get: h.forConsumer(h.confirm(deleting)), post: h.forConsumer(h.submit(deleting)), changes: true},
		"edit":        {get: h.forConsumer(h.editor), post: h.forConsumer(h.submitEdit), changes: true},
		"recover":     {get: h.forConsumer(h.confirm(recovering)), post: h.forConsumer(h.submit(recovering)), changes: true},
		"waiting":     {get: h.forConsumer(h.waiting)},
		"retry-now":   {get: h.forConsumer(h.confirmRetryNow), post: h.forConsumer(h.retryNow), changes: true},
		"pause":       {get: h.forConsumer(h.pauseForm), post: h.forConsumer(h.pause), changes: true},
		"resume":      {post: h.forConsumer(h.resume), changes: true},
		"activity":    {get: h.activity},
		"run":         {get: h.showRun},
		"stop":        {post: h.stopRun, changes: true},
		"console.css": {get: asset("console.css")},
		"console.js":  {get: asset("console.js")},
		"icon.svg":    {get: asset("icon.svg")},
	}
	return h
}

// endpoint answers a request, or returns an error before it has written anything.
type endpoint func(http.ResponseWriter, *http.Request) error

type route struct {
	get, post endpoint
	// changes is set for what a read-only console refuses.
	changes bool
}

// ServeHTTP implements [http.Handler].
func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	setSafetyHeaders(w.Header())
	if err := h.checkHost(r); err != nil {
		// A page would show the consumers' names to whoever rebound the host.
		http.Error(w, err.Error(), http.StatusForbidden)
		return
	}
	if err := h.dispatch(w, r); err != nil {
		h.showProblem(w, r, err)
	}
}

func (h *Handler) dispatch(w http.ResponseWriter, r *http.Request) error {
	// At /prefix, with no slash, relative links would leave the prefix.
	if asked, _, _ := strings.Cut(r.RequestURI, "?"); r.URL.Path == "" && strings.HasPrefix(asked, "/") && !strings.HasSuffix(asked, "/") {
		return redirect(w, "./"+path.Base(asked)+"/")
	}
	route, found := h.routes[strings.TrimPrefix(r.URL.Path, "/")]
	if !found {
		return newProblem(http.StatusNotFound, "No such page", "The console has nothing at this address.")
	}
	serve, err := route.endpointFor(w, r)
	if err != nil {
		return err
	}
	if route.changes && !h.changes {
		return newProblem(http.StatusForbidden, "This console is read-only",
			"To make changes here, start mulligan serve without --read-only, or mount the handler with console.AllowChanges().")
	}
	if err := readForm(w, r); err != nil {
		return err
	}
	return serve(w, r)
}

// redirect keeps the address relative, which [http.Redirect] would resolve
// against a path that has lost its prefix.
func redirect(w http.ResponseWriter, to string) error {
	w.Header().Set("Location", to)
	w.WriteHeader(http.StatusSeeOther)
	return nil
}

// Close stops the running redrives and deletions, and waits for them. The letters
// that they had not reached stay where they are.
func (h *Handler) Close() error {
	h.background.Stop()
	return nil
}
