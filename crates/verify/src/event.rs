//! Finds the kind, task and state of an A2A 1.0 or 0.3 event, and leaves the rest unread.

use std::fmt;

use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::refusal::quoted;
use crate::{Reason, Refusal};

/// What an event holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Kind {
    /// A whole task.
    Task,
    /// A message, which need not belong to a task.
    Message,
    /// A task's new status.
    StatusUpdate,
    /// An artifact, or a chunk of one.
    ArtifactUpdate,
}

impl Kind {
    const ALL: [Self; 4] = [
        Self::Task,
        Self::Message,
        Self::StatusUpdate,
        Self::ArtifactUpdate,
    ];

    /// The name in A2A 1.0, such as `statusUpdate`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Task => "task",
            Self::Message => "message",
            Self::StatusUpdate => "statusUpdate",
            Self::ArtifactUpdate => "artifactUpdate",
        }
    }

    fn name_in_0_3(self) -> &'static str {
        match self {
            Self::Task | Self::Message => self.name(),
            Self::StatusUpdate => "status-update",
            Self::ArtifactUpdate => "artifact-update",
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub(crate) kind: Kind,
    pub(crate) task_id: Option<String>,
    pub(crate) state: Option<String>,
}

impl Event {
    /// The application parses these bytes again, with another parser. So whatever two parsers
    /// could read as different tasks is refused.
    pub(crate) fn parse(body: &[u8]) -> Result<Self, Refusal> {
        let top: Object<'_> = serde_json::from_slice(without_bom(body)).map_err(|error| {
            let (line, column) = (error.line(), error.column());
            malformed(format!(
                "it is not a JSON object (line {line}, column {column})"
            ))
        })?;
        let mut payloads = Vec::new();
        for kind in Kind::ALL {
            payloads.extend(
                top.get::<Object<'_>>(kind.name())?
                    .map(|payload| (kind, payload)),
            );
        }
        // A 0.3 reader that assumes a kind would take these for the task.
        let is_id = |(name, _): &(String, _)| name == "taskid" || name == "id";
        if !payloads.is_empty() && top.0.iter().any(is_id) {
            return Err(malformed("it has an id both inside and beside its payload"));
        }
        if let Some(name) = top.get::<String>("kind")? {
            let kind = Kind::ALL
                .into_iter()
                .find(|kind| kind.name_in_0_3() == name);
            let unknown = || malformed(format!("its kind, {}, is unknown", quoted(&*name)));
            payloads.push((kind.ok_or_else(unknown)?, top));
        }
        match &payloads[..] {
            [(kind, payload)] => Self::read(*kind, payload),
            _ => Err(malformed(
                "it needs exactly one of task, message, statusUpdate, artifactUpdate and kind",
            )),
        }
    }

    fn read(kind: Kind, payload: &Object<'_>) -> Result<Self, Refusal> {
        let id_field = if kind == Kind::Task { "id" } else { "taskId" };
        let task_id = payload.get::<String>(id_field)?.filter(|id| !id.is_empty());
        if task_id.is_none() && kind != Kind::Message {
            return Err(malformed(format!("its {} has no {id_field}", kind.name())));
        }
        // The state decides nothing here, so one that cannot be read is left to the application.
        let status = payload.get::<Object<'_>>("status").ok().flatten();
        let state = status.and_then(|status| status.get("state").ok().flatten());
        Ok(Self {
            kind,
            task_id,
            state,
        })
    }
}

/// A JSON object that keeps repeated names. ProtoJSON also allows `task_id`, and Go matches names
/// in any case, so names are held in a form in which those spellings are one.
struct Object<'a>(Vec<(String, &'a RawValue)>);

impl<'a> Object<'a> {
    fn get<T: Deserialize<'a>>(&self, name: &str) -> Result<Option<T>, Refusal> {
        let wanted = fold(name);
        let mut found = self.0.iter().filter(|(key, _)| *key == wanted);
        match (found.next(), found.next()) {
            (None, _) => Ok(None),
            (Some((_, value)), None) => serde_json::from_str(value.get())
                .map_err(|_| malformed(format!("its {name} has the wrong form"))),
            (Some(_), Some(_)) => Err(malformed(format!("it gives {name} twice"))),
        }
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
            self.0.push((fold(&name), value));
        }
        Ok(self)
    }
}

/// Through upper case first, which also turns the long s into `s`, as Go does.
fn fold(name: &str) -> String {
    name.replace('_', "").to_uppercase().to_lowercase()
}

pub(crate) fn without_bom(json: &[u8]) -> &[u8] {
    json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json)
}

fn malformed(fault: impl fmt::Display) -> Refusal {
    Reason::MalformedEvent.because(format!("The body is not an A2A event: {fault}."))
}
