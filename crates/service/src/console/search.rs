//! The search form, read as people type and paste into it.

use std::net::Ipv6Addr;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use lasthop_policy::WebUrl;
use serde::{Deserialize, Serialize};

use crate::db::{self, Tx};
use crate::ids::{Millis, Name, Serial};
use crate::pasted;
use crate::store::ledger::{self, Filter, Page};
use crate::store::{State, refusals};

/// The form's fields as they were typed. An empty one narrows nothing.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default)]
pub(super) struct Search {
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) task: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) owner: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) agent: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) destination: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) event: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) trace: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) state: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) since: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub(super) until: String,
}

/// Why a search cannot be made.
enum Unusable {
    /// A field is wrong. This says which, and how to mend it.
    Field(String),
    Store(db::StoreError),
}

impl Search {
    /// Text with spaces around it, or a host without a scheme, is taken to mean what the ledger has.
    pub(super) fn filter(&self, tx: &mut Tx<'_>) -> db::Result<Result<Filter, String>> {
        match self.read(tx) {
            Ok(filter) => Ok(Ok(filter)),
            Err(Unusable::Field(complaint)) => Ok(Err(complaint)),
            Err(Unusable::Store(error)) => Err(error),
        }
    }

    fn read(&self, tx: &mut Tx<'_>) -> Result<Filter, Unusable> {
        Ok(Filter {
            task: meant(tx, names("task", &self.task)?, |it| &mut it.task)?,
            owner: meant(tx, names("owner", &self.owner)?, |it| &mut it.owner)?,
            agent: meant(tx, names("agent", &self.agent)?, |it| &mut it.agent)?,
            destination: self.origins(tx)?.into_iter().next(),
            event_id: given(&self.event).map(event_id).transpose()?,
            trace_id: given(&self.trace).map(trace_id).transpose()?,
            states: states(&self.state)?,
            since: given(&self.since).map(time).transpose()?,
            until: given(&self.until).map(time).transpose()?,
            ..Filter::default()
        })
    }

    /// The other schemes and ports that the ledger has for a host that was typed alone.
    pub(super) fn other_origins(&self, tx: &mut Tx<'_>) -> db::Result<Vec<String>> {
        match self.origins(tx) {
            Err(Unusable::Store(error)) => Err(error),
            found => Ok(found.into_iter().flatten().skip(1).collect()),
        }
    }

    /// What the destination may mean, the likeliest first.
    fn origins(&self, tx: &mut Tx<'_>) -> Result<Vec<String>, Unusable> {
        let Some(typed) = given(&self.destination) else {
            return Ok(Vec::new());
        };
        if typed.contains("://") {
            return Ok(vec![origin(typed)?]);
        }
        let host = match typed.parse::<Ipv6Addr>() {
            Ok(address) => format!("[{address}]"),
            Err(_) => typed.to_owned(),
        };
        let plain = [
            origin(&format!("https://{host}"))?,
            origin(&format!("http://{host}"))?,
        ];
        let known = plain.iter().map(|origin| ledger::origins_like(tx, origin));
        let known = known
            .collect::<db::Result<Vec<_>>>()
            .map_err(Unusable::Store)?
            .concat();
        Ok(if known.is_empty() {
            plain[..1].to_vec()
        } else {
            known
        })
    }

    /// The ways to read one word, the likeliest first.
    pub(super) fn readings(word: &str) -> [Self; 6] {
        let mut all: [Self; 6] = Default::default();
        let [task, owner, agent, event, trace, destination] = &mut all;
        task.task = word.into();
        owner.owner = word.into();
        agent.agent = word.into();
        event.event = word.into();
        trace.trace = word.into();
        destination.destination = word.into();
        all
    }

    /// Whether it names a task, an owner, an agent or a destination.
    pub(super) fn is_named(&self) -> bool {
        let names = [&self.task, &self.owner, &self.agent, &self.destination];
        names.into_iter().any(|name| given(name).is_some())
    }

    /// The fields that are filled in, each with its name.
    pub(super) fn filled(&self) -> impl Iterator<Item = (&'static str, &str)> {
        (self.fields().into_iter()).filter_map(|(name, value)| Some((name, given(value)?)))
    }

    pub(super) fn has_field(&self, name: &str) -> bool {
        self.fields().iter().any(|(field, _)| *field == name)
    }

    fn fields(&self) -> [(&'static str, &str); 9] {
        [
            ("state", &self.state),
            ("task", &self.task),
            ("owner", &self.owner),
            ("agent", &self.agent),
            ("destination", &self.destination),
            ("event", &self.event),
            ("trace", &self.trace),
            ("since", &self.since),
            ("until", &self.until),
        ]
    }

    /// The link to this search on `page`, but for another destination.
    pub(super) fn link_to(&self, page: &str, destination: &str) -> String {
        let destination = destination.to_owned();
        super::words::link(
            page,
            Self {
                destination,
                ..self.clone()
            },
        )
    }

    /// A time as the form shows it.
    pub(super) fn time(at: Millis) -> String {
        at.timestamp().strftime("%F %T").to_string()
    }
}

/// Whether there is such a delivery, or such a refused callback.
pub(super) fn matches_any(tx: &mut Tx<'_>, filter: &Filter) -> db::Result<bool> {
    Ok(
        !ledger::keys(tx, filter, Page::Before(Serial::MAX), 1)?.is_empty()
            || !refusals::list(tx, filter, None, Serial::MAX, 1)?.is_empty(),
    )
}

/// The first of `candidates` that the ledger has in `field`, or else the last.
fn meant(
    tx: &mut Tx<'_>,
    mut candidates: Vec<Name>,
    field: fn(&mut Filter) -> &mut Option<Name>,
) -> Result<Option<Name>, Unusable> {
    let last = candidates.pop();
    for candidate in candidates {
        let mut filter = Filter::default();
        *field(&mut filter) = Some(candidate);
        if matches_any(tx, &filter).map_err(Unusable::Store)? {
            return Ok(field(&mut filter).take());
        }
    }
    Ok(last)
}

fn given(text: &str) -> Option<&str> {
    Some(text.trim()).filter(|text| !text.is_empty())
}

/// As typed, and trimmed. No name is longer than a task id may be.
fn names(field: &str, typed: &str) -> Result<Vec<Name>, Unusable> {
    let Some(trimmed) = given(typed) else {
        return Ok(Vec::new());
    };
    let trimmed = Name::task_id(trimmed).map_err(|_| {
        Unusable::Field(format!(
            "The {field} has a control character, or is over 1,024 bytes."
        ))
    })?;
    let exact = Name::task_id(typed).ok().filter(|exact| *exact != trimmed);
    Ok(exact.into_iter().chain([trimmed]).collect())
}

fn origin(url: &str) -> Result<String, Unusable> {
    let complaint = "The destination takes a host or a URL, such as hooks.example.com.";
    let url = WebUrl::parse(url).map_err(|_| Unusable::Field(complaint.into()))?;
    Ok(url.origin().to_string())
}

fn states(text: &str) -> Result<Vec<State>, Unusable> {
    let complaint = "The state takes pending, delivered, denied, dead or canceled.";
    let states = State::all_named(text.split(',').filter_map(given));
    states.ok_or_else(|| Unusable::Field(complaint.into()))
}

fn event_id(text: &str) -> Result<Name, Unusable> {
    let complaint = "The event takes one webhook-id: evt_ and 32 hexadecimal digits.";
    pasted::event_id(text).ok_or_else(|| Unusable::Field(complaint.into()))
}

fn trace_id(text: &str) -> Result<String, Unusable> {
    let complaint = "The trace takes one id of 32 hexadecimal digits, or a traceparent header.";
    pasted::trace_id(text).ok_or_else(|| Unusable::Field(complaint.into()))
}

/// In UTC, unless it has an offset.
fn time(text: &str) -> Result<Millis, Unusable> {
    let in_utc = |_| TimeZone::UTC.to_timestamp(text.trim_end_matches(" UTC").parse::<DateTime>()?);
    let time = text.parse::<Timestamp>().or_else(in_utc);
    let complaint = "Write a time as 2027-01-05 or 2027-01-05 10:00. It is taken as UTC.";
    time.map(Millis::from)
        .map_err(|_| Unusable::Field(complaint.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_read_as_the_pages_and_the_logs_write_it() {
        for text in [
            "2027-01-05",
            "2027-01-05 00:00",
            "2027-01-05 00:00:00 UTC",
            "2027-01-05T00:00:00Z",
            "2027-01-05T02:00:00+02:00",
        ] {
            assert_eq!(time(text).ok(), Some(Millis(1_799_107_200_000)), "{text}");
        }
        assert!(time("05/01/2027").is_err());
    }
}
