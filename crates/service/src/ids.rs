//! Names, serial numbers and times, as the store keeps them.

use std::fmt::{self, Write};
use std::ops::{Add, Sub};
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_lc_rs::digest::{Context, SHA256};
use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};

use crate::db::{self, Cell, FromCell, FromRow, Param, Row};

/// The name of an agent, owner, task or config: text that both engines can index.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub(crate) struct Name(Arc<str>);

impl Name {
    /// `what` names the text in an error, as in "an owner".
    pub(crate) fn parse(what: &'static str, text: &str) -> Result<Self, BadName> {
        Self::within(512, what, text)
    }

    /// A task id and three other names must fit in one entry of a PostgreSQL index.
    pub(crate) fn task_id(text: &str) -> Result<Self, BadName> {
        Self::within(1024, "the task id", text)
    }

    fn within(max_bytes: usize, what: &'static str, text: &str) -> Result<Self, BadName> {
        let problem = if text.trim().is_empty() {
            "is empty".into()
        } else if text.len() > max_bytes {
            format!("is longer than {max_bytes} bytes")
        } else if text.chars().any(char::is_control) {
            "has a control character".into()
        } else {
            return Ok(Self(text.into()));
        };
        Err(BadName { what, problem })
    }

    /// The time, so that an index of these grows at its end, and then 80 random bits.
    pub(crate) fn unique(prefix: &str) -> Self {
        let now = Timestamp::now().as_millisecond();
        Self(format!("{prefix}_{now:012x}{}", hex(&random::<10>())).into())
    }

    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{what} {problem}")]
pub(crate) struct BadName {
    what: &'static str,
    problem: String,
}

/// A task. Two agents may use the same id.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Task {
    pub(crate) agent: Name,
    pub(crate) id: Name,
}

/// A row's key. It sorts by time, so rows are appended, and it does not reveal their number.
///
/// From the top: 42 bits of milliseconds, 13 of a counter, and 8 that tell nodes apart. Should
/// two nodes still draw the same one, the primary key refuses it and the transaction runs again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Serial(i64);

impl Serial {
    pub(crate) const MIN: Self = Self(0);
    pub(crate) const MAX: Self = Self(i64::MAX);
    const TIME_SHIFT: u32 = 21;

    /// One that is greater than any this process has made.
    pub(crate) fn next(now: Millis) -> Self {
        static NODE: LazyLock<u8> = LazyLock::new(|| random::<1>()[0]);
        static LAST: AtomicI64 = AtomicI64::new(0);
        let start = Self::first_at(now).0 | fastrand::i64(0..1 << 12) << 8 | i64::from(*NODE);
        LAST.fetch_max(start, Ordering::Relaxed);
        Self(LAST.fetch_add(1 << 8, Ordering::Relaxed))
    }

    pub(crate) fn first_at(time: Millis) -> Self {
        Self(time.0.clamp(0, i64::MAX >> Self::TIME_SHIFT) << Self::TIME_SHIFT)
    }

    pub(crate) fn successor(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    pub(crate) fn time(self) -> Millis {
        Millis(self.0 >> Self::TIME_SHIFT)
    }

    pub(crate) fn from_hex(text: &str) -> Option<Self> {
        let well_formed = text.len() == 16 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let number = i64::from_str_radix(text, 16).ok();
        number.filter(|_| well_formed).map(Self)
    }
}

impl fmt::Display for Serial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// A delivery's key as the API shows it: `dlv_` and 16 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct DeliveryId(pub(crate) Serial);

impl TryFrom<String> for DeliveryId {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let key = text.strip_prefix("dlv_").and_then(Serial::from_hex);
        key.map(Self).ok_or("not the id of a delivery")
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "dlv_{}", self.0)
    }
}

impl Serialize for DeliveryId {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_str(self)
    }
}

/// Milliseconds since 1970 on the database's clock, which is the one clock that all nodes share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Millis(pub(crate) i64);

impl Millis {
    /// How long after `earlier` this is; zero if it is not later.
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub(crate) fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }
}

impl From<Timestamp> for Millis {
    fn from(time: Timestamp) -> Self {
        Self(time.as_millisecond())
    }
}

impl Add<Duration> for Millis {
    type Output = Self;

    fn add(self, span: Duration) -> Self {
        Self(self.0.saturating_add(whole_millis(span)))
    }
}

impl Sub<Duration> for Millis {
    type Output = Self;

    fn sub(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(whole_millis(span)))
    }
}

impl Serialize for Millis {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        self.timestamp().serialize(to)
    }
}

fn whole_millis(span: Duration) -> i64 {
    span.as_millis().try_into().unwrap_or(i64::MAX)
}

/// SHA-256 of several parts, framed so that no two lists hash alike.
pub(crate) fn hash(parts: &[&[u8]]) -> [u8; 32] {
    let mut context = Context::new(&SHA256);
    for part in parts {
        context.update(&(part.len() as u64).to_be_bytes());
        context.update(part);
    }
    let mut digest = [0; 32];
    digest.copy_from_slice(context.finish().as_ref());
    digest
}

/// Bytes fit for a key.
pub(crate) fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has a source of randomness");
    bytes
}

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

impl<'a> From<&'a Name> for Param<'a> {
    fn from(name: &'a Name) -> Self {
        Self::Text(&name.0)
    }
}

impl FromCell for Name {
    fn from_cell(cell: Cell) -> Option<Self> {
        String::from_cell(cell).map(|text| Self(text.into()))
    }
}

/// From the columns `agent, task`.
impl FromRow for Task {
    fn from_row(mut row: Row) -> db::Result<Self> {
        let (agent, id) = (row.take()?, row.take()?);
        Ok(Self { agent, id })
    }
}

db::stored_as_integer!(Serial);
db::stored_as_integer!(Millis);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn serials_rise_even_when_the_clock_steps_back() {
        let now = Millis::from(Timestamp::now());
        let first = Serial::next(now);
        let second = Serial::next(now - Duration::from_secs(60));
        assert!(first < second);
        assert!(first.time() >= now);
        let id = DeliveryId(second);
        assert_eq!(DeliveryId::try_from(id.to_string()), Ok(id));
    }

    #[test]
    fn names_that_an_engine_cannot_store_are_refused() {
        for text in ["", "  ", "a\0b", "a\nb", &"x".repeat(513)] {
            assert!(Name::parse("it", text).is_err(), "{text:?}");
        }
        assert!(Name::parse("it", "zoë/<b> 'x'").is_ok());
    }
}
