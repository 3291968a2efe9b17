//! What is stored, and every way it changes: plain functions of a transaction, for both engines.
//!
//! To keep nodes from deadlocking, a transaction locks tasks, then [lanes], then deliveries, then
//! holds and backlogs, each kind in sorted order.

pub(crate) mod api_keys;
pub(crate) mod claim;
pub(crate) mod configs;
pub(crate) mod encryption;
pub(crate) mod intake;
mod lanes;
pub(crate) mod ledger;
pub(crate) mod refusals;
pub(crate) mod replay;
pub(crate) mod retention;
pub(crate) mod rule_uses;
pub(crate) mod sessions;
pub(crate) mod settle;
pub(crate) mod signing_keys;
pub(crate) mod summary;
pub(crate) mod tasks;
pub(crate) mod turn;

use schemars::JsonSchema;
use serde::{Serialize, Serializer};

use crate::db::{Cell, FromCell, Param};

/// Where a delivery stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, JsonSchema)]
#[schemars(rename_all = "lowercase")]
pub(crate) enum State {
    Pending,
    Delivered,
    Denied,
    Dead,
    Canceled,
}

impl State {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Delivered => "delivered",
            Self::Denied => "denied",
            Self::Dead => "dead",
            Self::Canceled => "canceled",
        }
    }

    fn named(name: &str) -> Option<Self> {
        use State::{Canceled, Dead, Delivered, Denied, Pending};
        let mut all = [Pending, Delivered, Denied, Dead, Canceled].into_iter();
        all.find(|state| state.name().eq_ignore_ascii_case(name))
    }

    /// Those whose `names` are given, each once. `None` if one is not a state.
    pub(crate) fn all_named<'a>(names: impl Iterator<Item = &'a str>) -> Option<Vec<Self>> {
        let states = names.map(|name| Self::named(name.trim()));
        let mut states = states.collect::<Option<Vec<_>>>()?;
        states.sort_by_key(|state| state.name());
        states.dedup();
        Some(states)
    }
}

impl Serialize for State {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(self.name())
    }
}

impl From<State> for Param<'_> {
    fn from(state: State) -> Self {
        Self::Text(state.name())
    }
}

impl FromCell for State {
    fn from_cell(cell: Cell) -> Option<Self> {
        Self::named(&String::from_cell(cell)?)
    }
}

/// Why a request changed nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    /// The task does not exist or is someone else's. Nobody is told which.
    NoSuchTask,
    /// A request made for one owner would change what another has.
    OtherOwners,
    TooManyConfigs {
        limit: usize,
    },
    BacklogFull {
        limit: usize,
    },
    IdempotencyKeyReused,
}
