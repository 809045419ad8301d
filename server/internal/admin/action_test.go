package admin

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"testing"

	"skerry/internal/health"
)

func post(t *testing.T, action Action, header http.Header) *http.Response {
	t.Helper()
	web := httptest.NewServer(serveAction(action))
	t.Cleanup(web.Close)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, web.URL+"?name=x", http.NoBody)
	if err != nil {
		t.Fatal(err)
	}
	request.Header = header
	response, err := web.Client().Do(request)
	if err != nil {
		t.Fatal(err)
	}
	return response
}

func TestAnActionReportsProgressAndThenItsOutcome(t *testing.T) {
	for want, failure := range map[string]error{`"x"`: nil, "no luck": errors.New("no luck")} {
		seen := make(chan struct{})
		response := post(t, Action{Run: func(_ context.Context, q url.Values, progress health.Progress) (any, error) {
			progress(3, 10)
			<-seen
			return q.Get("name"), failure
		}}, http.Header{})
		defer response.Body.Close()
		lines := json.NewDecoder(response.Body)
		await := func(reached func(health.Step) bool) (step health.Step) {
			for !reached(step) {
				if err := lines.Decode(&step); err != nil {
					t.Fatal(err)
				}
			}
			return step
		}
		await(func(s health.Step) bool { return s.Done == 3 && s.Total == 10 })
		close(seen)
		last := await(func(s health.Step) bool { return s.Result != nil || s.Error != "" })
		if got := string(last.Result) + last.Error; got != want {
			t.Errorf("the outcome is %s, want %s", got, want)
		}
	}
}

func TestAnActionStopsWhenItsClientLeaves(t *testing.T) {
	stopped := make(chan struct{})
	response := post(t, Action{Run: func(ctx context.Context, _ url.Values, _ health.Progress) (any, error) {
		<-ctx.Done()
		close(stopped)
		return nil, ctx.Err()
	}}, http.Header{})
	response.Body.Close()
	<-stopped
}

func TestAPageOfAnotherOriginCannotStartAnAction(t *testing.T) {
	for _, header := range []http.Header{{"Sec-Fetch-Site": {"cross-site"}}, {"Origin": {"http://elsewhere.example"}}} {
		response := post(t, Action{Run: func(context.Context, url.Values, health.Progress) (any, error) {
			t.Errorf("the action ran for %v", header)
			return "", nil
		}}, header)
		response.Body.Close()
		if response.StatusCode != http.StatusForbidden {
			t.Errorf("%v got status %d", header, response.StatusCode)
		}
	}
}
