//! Prints each request's verdict, for a person or as a line of JSON.

use std::io::{self, Write as _};

use http::StatusCode;
use jiff::Timestamp;
use lasthop_verify::{Push, Refusal, Verdict};
use serde::Serialize;
use serde_json::value::RawValue;

use crate::output::escape_controls;

/// How much of an event a person is shown.
const SHOWN_CHARS: usize = 2000;

#[derive(Clone, Copy)]
pub(super) struct Printer {
    pub(super) json: bool,
    /// A front's output is a log, where events do not belong.
    pub(super) with_event: bool,
}

impl Printer {
    pub(super) fn print(self, verdict: &Verdict, status: StatusCode) {
        let (name, push, refusal) = match verdict {
            Verdict::Accepted(push) => ("accepted", Some(push), None),
            Verdict::Duplicate(push) => ("duplicate", Some(push), None),
            Verdict::InProgress(push) => ("in_progress", Some(push), None),
            Verdict::Refused(refusal) => ("refused", None, Some(refusal)),
            _ => ("other", None, None),
        };
        let mut entry = Entry::new(name, status, push, refusal);
        if self.with_event && matches!(verdict, Verdict::Accepted(_)) {
            entry.event = push.and_then(event_on_one_line);
        }
        let lines = match self.json {
            true => Vec::from_iter(serde_json::to_string(&entry)),
            false => entry.readable(),
        };
        let mut out = io::stdout().lock();
        for line in lines {
            // A reader that has gone away is no reason to stop receiving.
            let _ = writeln!(out, "{}", escape_controls(&line));
        }
    }
}

#[derive(Serialize)]
struct Entry<'a> {
    time: Timestamp,
    verdict: &'static str,
    status: u16,
    reason: Option<&'static str>,
    message: Option<String>,
    checks: Vec<&'static str>,
    kind: Option<&'static str>,
    task_id: Option<&'a str>,
    state: Option<&'a str>,
    event_id: Option<&'a str>,
    agent: Option<&'a str>,
    owner: Option<&'a str>,
    config_id: Option<&'a str>,
    event: Option<Box<RawValue>>,
}

impl<'a> Entry<'a> {
    fn new(
        verdict: &'static str,
        status: StatusCode,
        push: Option<&'a Push>,
        refusal: Option<&Refusal>,
    ) -> Self {
        Self {
            time: Timestamp::now(),
            verdict,
            status: status.as_u16(),
            reason: refusal.map(|refusal| refusal.reason().code()),
            message: refusal.map(Refusal::to_string),
            checks: push
                .into_iter()
                .flat_map(Push::checks)
                .map(|check| check.name())
                .collect(),
            kind: push.map(|push| push.kind().name()),
            task_id: push.and_then(Push::task_id),
            state: push.and_then(Push::state),
            event_id: push.and_then(Push::event_id),
            agent: push.and_then(Push::agent),
            owner: push.and_then(Push::owner),
            config_id: push.and_then(Push::config_id),
            event: None,
        }
    }

    fn readable(&self) -> Vec<String> {
        let mut words = vec![format!("{:.0} {} {}", self.time, self.verdict, self.status)];
        words.extend(self.reason.map(|reason| format!("{reason}:")));
        words.extend(self.message.clone());
        if let Some(kind) = self.kind {
            let checks = self.checks.join(",");
            let facts = [
                ("task", self.task_id),
                ("state", self.state),
                ("agent", self.agent),
                ("owner", self.owner),
                ("id", self.event_id),
                (
                    "verified",
                    Some(if checks.is_empty() {
                        "nothing"
                    } else {
                        &checks
                    }),
                ),
            ];
            words.push(kind.to_owned());
            words.extend(
                facts
                    .into_iter()
                    .filter_map(|(name, value)| Some(fact(name, value?))),
            );
        }
        let event = self
            .event
            .iter()
            .map(|event| format!("  {}", shortened(event.get())));
        [words.join(" ")].into_iter().chain(event).collect()
    }
}

/// A value that could pass for further facts is quoted.
fn fact(name: &str, value: &str) -> String {
    let value = shortened(value);
    match value
        .chars()
        .all(|c| c.is_ascii_graphic() && !matches!(c, '"' | '='))
    {
        true => format!("{name}={value}"),
        false => format!("{name}={value:?}"),
    }
}

fn shortened(text: &str) -> String {
    match text.char_indices().nth(SHOWN_CHARS) {
        Some((cut, _)) => format!("{}… ({} bytes in all)", &text[..cut], text.len()),
        None => text.to_owned(),
    }
}

/// JSON has line breaks and tabs only between tokens, so dropping them changes no value.
fn event_on_one_line(push: &Push) -> Option<Box<RawValue>> {
    let text = str::from_utf8(push.body())
        .ok()?
        .trim_start_matches('\u{feff}');
    let lines = text
        .split(['\n', '\r', '\t'])
        .map(|line| line.trim_matches(' '));
    RawValue::from_string(lines.collect()).ok()
}
