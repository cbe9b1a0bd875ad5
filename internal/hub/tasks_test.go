package hub

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/talaria-mcp/talaria/internal/hub/activity"
	"github.com/talaria-mcp/talaria/internal/registry"
	"github.com/talaria-mcp/talaria/internal/wire"
)

func TestTaskOutcome(t *testing.T) {
	notFound := wire.Errorf(wire.CodeInvalidParams, "task not found")
	for _, tt := range []struct {
		method, answer string
		err            error
		want           activity.Outcome
	}{
		{wire.GetTask, `{"status":"working"}`, nil, ""},
		{wire.GetTask, `{"status":"completed"}`, nil, ""},
		{wire.GetTask, `{"status":"completed","result":{}}`, nil, activity.OK},
		{wire.GetTask, `{"status":"completed","result":{"isError":true}}`, nil, activity.Error},
		{wire.GetTask, `{"status":"failed"}`, nil, activity.Error},
		{wire.GetTask, ``, notFound, activity.Failed},
		{wire.GetTask, ``, &registry.Failure{Text: "timed out"}, ""},
		{wire.TaskResult, `{"status":"failed"}`, nil, activity.OK},
		{wire.TaskResult, `{"isError":true}`, nil, activity.Error},
		{wire.TaskResult, ``, wire.Errorf(7, "out of paper"), activity.Error},
		{wire.TaskResult, ``, context.Canceled, ""},
		{wire.CancelTask, `{"status":"cancelled"}`, nil, activity.Cancelled},
		{wire.CancelTask, `{}`, nil, activity.Cancelled},
		{wire.CancelTask, ``, notFound, ""},
		{wire.UpdateTask, `{}`, nil, ""},
	} {
		end := taskEnd(tt.method, wire.Fields([]byte(tt.answer)), tt.err)
		wantEqual(t, fmt.Sprint(tt.method, tt.answer, tt.err), end.outcome, tt.want)
		wantEqual(t, fmt.Sprint("whether it has a reason: ", tt.method, tt.answer, tt.err), end.reason != "", tt.want != "" && tt.want != activity.OK)
	}
}

func TestOpenTasksAreBoundedAndBelongToTheirCallers(t *testing.T) {
	var tasks openTasks
	for i := range maxOpenTasks + 1 {
		tasks.add(taskID{id: fmt.Sprint(i)}, activity.Record{Caller: "owner"}, time.Unix(int64(i), 0))
	}
	for _, tt := range []struct {
		id, principal string
		want          bool
	}{{"0", "owner", false}, {"1", "other", false}, {"1", "owner", true}, {"1", "owner", false}} {
		_, ok := tasks.take(taskID{id: tt.id}, tt.principal)
		wantEqual(t, "task "+tt.id+" for "+tt.principal, ok, tt.want)
	}
}
