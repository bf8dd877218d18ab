package console

import (
	"net/http"
)

var errNoRun = newProblem(http.StatusNotFound, "No such redrive or deletion", "Only the process that ran it knows of it, and only of its last %d.", keptRuns)

func (h *Handler) activity(w http.ResponseWriter, _ *http.Request) error {
	page := struct {
		frame
		Runs []runState
	}{h.frame("Activity"), h.runs.states()}
	if page.Running > 0 {
		page.Refresh = quickRefresh
	}
	return render(w, http.StatusOK, "activity", page)
}

func (h *Handler) showRun(w http.ResponseWriter, r *http.Request) error {
	run := h.runs.find(r.FormValue("id"))
	if run == nil {
		return errNoRun
	}
	state := run.state()
	page := struct {
		frame
		Run runState
	}{h.frame(state.Headline().Word), state}
	if state.Running() {
		page.Refresh = 1
	}
	return render(w, http.StatusOK, "run", page)
}

func (h *Handler) stopRun(w http.ResponseWriter, r *http.Request) error {
	run := h.runs.find(r.FormValue("id"))
	if run == nil {
		return errNoRun
	}
	run.update(func() { run.Stopping = true })
	run.stop()
	return redirect(w, "run?id="+run.ID)
}
