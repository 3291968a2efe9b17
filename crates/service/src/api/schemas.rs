//! The JSON Schemas of what is read or written by hand.

use lasthop_settings::describe;
use schemars::{Schema, json_schema};

use crate::ids::{DeliveryId, Millis, Name};

describe!(Name: {
    "description": "Text of at most 512 bytes, with no control characters.",
    "type": "string",
    "maxLength": 512,
    "pattern": NAME,
});

pub(super) struct TaskId;

describe!(TaskId: {
    "description": "A task's id: at most 1,024 bytes, with no control characters.",
    "type": "string",
    "maxLength": 1024,
    "pattern": NAME,
    "examples": ["t-1"],
});

describe!(DeliveryId: {"type": "string", "pattern": "^dlv_[0-9a-fA-F]{16}$"});

describe!(Millis: {"type": "string", "format": "date-time"});

pub(super) struct PageToken;

describe!(PageToken: {
    "description": "The token that the previous page gave.",
    "type": "string",
    "pattern": "^([0-7][0-9a-fA-F]{15})?$",
});

pub(super) struct PageSize;

describe!(PageSize: {
    "description": "The most to return. Zero means the default, and over 1,000 means 1,000.",
    "type": "integer",
    "minimum": 0,
});

pub(super) struct PushConfig;

describe!(PushConfig: {
    "title": "PushConfig",
    "description": "A2A's push config. Its fields may be in snake case too.",
    "anyOf": [
        config(),
        {
            "description": "A2A 0.3's wrapper.",
            "type": "object",
            "properties": {"taskId": {"type": ["string", "null"]}, "pushNotificationConfig": config()},
            "required": ["pushNotificationConfig"],
        },
    ],
    "examples": [{"id": "main", "url": "https://hooks.example.com/a2a", "token": "s3cret"}],
});

fn config() -> Schema {
    let text = |about| json_schema!({"description": about, "type": ["string", "null"]});
    let secret =
        |about| json_schema!({"description": about, "type": ["string", "null"], "writeOnly": true});
    json_schema!({
        "type": "object",
        "properties": {
            "url": {"description": "Where pushes go: an http or https URL.", "type": "string"},
            "id": text("Without one, an id is generated."),
            "token": secret("Sent in `A2A-Notification-Token`."),
            "authentication": {
                "type": ["object", "null"],
                "properties": {
                    "scheme": text("The scheme of `Authorization`, such as `Bearer`."),
                    "schemes": {
                        "description": "A2A 0.3's list, of which the first usable one counts.",
                        "type": ["array", "null"],
                        "items": {"type": "string"},
                    },
                    "credentials": secret("Without these, `Bearer` asks for a signed token."),
                },
            },
            "tenant": {"description": "Text that is kept, and never acted on."},
            "metadata": {"description": "Any JSON that the agent wants back with the config."},
        },
        "required": ["url"],
    })
}

pub(super) struct Event;

describe!(Event: {
    "title": "Event",
    "description": "An A2A 1.0 `StreamResponse`, or a 0.3 object with `kind`, that names its task. \
                    It is delivered byte for byte.",
    "anyOf": [
        wrapped("task", "id"),
        wrapped("message", "taskId"),
        wrapped("statusUpdate", "taskId"),
        wrapped("artifactUpdate", "taskId"),
        of_kind(json_schema!({"const": "task"}), "id"),
        of_kind(json_schema!({"type": "string", "not": {"const": "task"}}), "taskId"),
    ],
    "examples": [{"statusUpdate": {"taskId": "t-1", "status": {"state": "TASK_STATE_WORKING"}}}],
});

fn wrapped(field: &str, id: &str) -> Schema {
    let payload = json_schema!({"type": "object", "properties": {id: task_id()}, "required": [id]});
    json_schema!({"type": "object", "properties": {field: payload}, "required": [field]})
}

fn of_kind(kind: Schema, id: &str) -> Schema {
    json_schema!({
        "type": "object",
        "properties": {"kind": kind, id: task_id()},
        "required": ["kind", id],
    })
}

fn task_id() -> Schema {
    <TaskId as schemars::JsonSchema>::json_schema(&mut Default::default())
}

/// No control character, and not only white space.
const NAME: &str = r"^[^\x00-\x1f\x7f-\x9f]*[^\x00-\x1f\x7f-\x9f\s][^\x00-\x1f\x7f-\x9f]*$";
