//! What the lab and a target say to each other: one line of JSON each way.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::case::{Layer, display_as_serialized};

/// A line on the target's standard input.
#[derive(Serialize, Deserialize)]
#[serde(tag = "action", rename_all = "snake_case")]
pub(super) enum Order {
    Push(PushOrder),
    /// What became of the push that was answered with `queued`?
    State {
        task_id: String,
    },
}

/// Make a task for `owner`, register `config` on it as `caller`, then send `event`.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct PushOrder {
    pub(super) task_id: String,
    pub(super) owner: String,
    pub(super) caller: String,
    /// An A2A 1.0 `TaskPushNotificationConfig`.
    pub(super) config: Value,
    /// An A2A 1.0 `StreamResponse`.
    pub(super) event: Value,
}

/// A line on the target's standard output: what the sender's own caller would have learnt.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    pub(super) result: ClaimKind,
    pub(super) detail: Option<String>,
    /// The layer that the sender says stopped the push.
    pub(super) layer: Option<Layer>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum ClaimKind {
    /// The caller saw success.
    Ok,
    /// The caller was told that the push did not arrive.
    Error,
    /// The callback was not accepted in the first place.
    Refused,
    /// It will be sent later: ask for its state.
    Queued,
    /// The sender queued it and keeps no state.
    Unknown,
}

display_as_serialized!(ClaimKind);

impl Claim {
    pub(super) fn bare(result: ClaimKind) -> Self {
        Self {
            result,
            detail: None,
            layer: None,
        }
    }
}
