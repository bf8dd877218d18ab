package console_test

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/mulligan/mulligan/deadletter"
	"github.com/mulligan/mulligan/deadletter/console"
)

const maxPage = 2 << 20

func TestEveryPageIsBounded(t *testing.T) {
	// A page spells each quote in five bytes, and each escape character in twelve.
	huge := strings.Repeat("'\x1b'", 300<<10)
	for name, swell := range map[string]func(*deadletter.Letter){
		"history": func(l *deadletter.Letter) { l.History = make([]deadletter.Failure, 100_000) },
		"headers": func(l *deadletter.Letter) {
			l.Properties, l.Origin.Withheld = map[string]string{}, map[string]string{}
			for i := range 20_000 {
				l.Headers = append(l.Headers, deadletter.Header{Name: "h"})
				l.Properties[fmt.Sprint(i)], l.Origin.Withheld[fmt.Sprint(i)] = "", ""
			}
		},
		"failure": func(l *deadletter.Letter) {
			l.Error, l.ErrorType, l.Stack, l.Reason = huge, huge, huge, deadletter.Reason(huge)
		},
		"names": func(l *deadletter.Letter) { l.ID, l.Host, l.Trace, l.Displaced, l.Stack = huge, huge, huge, huge, huge },
		"origin": func(l *deadletter.Letter) {
			l.Origin, l.Stack = deadletter.Origin{Exchange: huge, RoutingKey: huge, MessageID: huge}, huge
		},
		"header": func(l *deadletter.Letter) {
			l.Key, l.Headers = []byte(huge), []deadletter.Header{{Name: huge, Type: huge, Value: []byte(huge)}}
		},
		"text": func(l *deadletter.Letter) { l.Payload = []byte(huge) },
		"layout": func(l *deadletter.Letter) {
			l.Payload = []byte(strings.Repeat("[", 30) + strings.Repeat("0,", 120_000) + "0" + strings.Repeat("]", 30))
		},
	} {
		t.Run(name, func(t *testing.T) {
			onVirtualClock(t, func(t *testing.T) {
				s := newVirtualFixture(t, true, console.AllowChanges())
				l := letter("one", "failed", "{}")
				swell(&l)
				s.add(l)
				list := s.get("letters?consumer=billing")
				one := list.follow(firstRow(list))
				confirm := one.follow("Delete")
				pages := []page{s.get("groups?consumer=billing"), list, one, confirm, confirm.press("Delete", nil).ended(), s.get("activity"), list.follow("Resolved")}
				for _, p := range pages {
					require.Equal(t, http.StatusOK, p.StatusCode)
					require.Less(t, len(p.body), maxPage, p.Request.URL.Path)
				}
				require.Regexp(t, `left out|This is the first|too large to lay out`, one.text())
				var whole deadletter.Letter
				require.NoError(t, whole.UnmarshalJSON([]byte(one.follow("Download the whole letter").body)))
				require.Equal(t, []int{len(l.History), len(l.Headers), len(l.Error)}, []int{len(whole.History), len(whole.Headers), len(whole.Error)})
			})
		})
	}
}

func firstRow(list page) string {
	for _, link := range list.all("a") {
		if class, _ := attribute(link, "class"); class == "row" {
			return textOf(link)
		}
	}
	return "no row"
}

func TestSearchTextHasALimit(t *testing.T) {
	onVirtualClock(t, func(t *testing.T) {
		refused := newVirtualFixture(t, true).get("letters?consumer=billing&error=" + url.QueryEscape(strings.Repeat("'", 200_000)))
		require.Equal(t, http.StatusBadRequest, refused.StatusCode)
		require.Contains(t, refused.text(), "at most 4 KiB")
	})
}
