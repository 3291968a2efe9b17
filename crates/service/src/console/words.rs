//! Times, numbers, links and explanations, as the pages write them.

use std::borrow::Borrow;
use std::fmt::Display;
use std::time::Duration;

use askama::Template;
use lasthop_push::Receipt;
use serde::Serialize;

use crate::ids::Millis;
use crate::store::State;
use crate::store::ledger::Delivery;

/// A time as a distance from now, with the exact one in its tooltip.
#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<time datetime="{{ at.timestamp() }}" title="{{ self::utc(at) }}">{{ distance }}</time>"#
)]
pub(super) struct Relative {
    at: Millis,
    distance: String,
}

impl askama::filters::HtmlSafe for Relative {}

pub(super) fn relative(at: &Millis, now: &Millis) -> Relative {
    let (at, now) = (*at, *now);
    let distance = match at <= now {
        true => format!("{} ago", span(now.since(at))),
        false => format!("in {}", span(at.since(now))),
    };
    Relative { at, distance }
}

pub(super) fn utc(at: &Millis) -> impl Display + use<> {
    at.timestamp().strftime("%F %T UTC")
}

pub(super) fn span(span: Duration) -> String {
    match span.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}

/// With a comma between thousands.
pub(super) fn number(count: impl Borrow<i64>) -> String {
    match *count.borrow() {
        count @ ..1000 => count.to_string(),
        count => format!("{},{:03}", number(count / 1000), count % 1000),
    }
}

pub(super) fn link(path: &str, query: impl Serialize) -> String {
    link_with(path, query, ())
}

/// A link with two sets of fields.
pub(super) fn link_with(path: &str, query: impl Serialize, more: impl Serialize) -> String {
    let parts = [
        serde_urlencoded::to_string(query),
        serde_urlencoded::to_string(more),
    ];
    let parts = Vec::from_iter(parts.into_iter().flatten().filter(|it| !it.is_empty()));
    match parts.is_empty() {
        true => path.to_owned(),
        false => format!("{path}?{}", parts.join("&")),
    }
}

/// The deliveries whose `field` is `value`.
pub(super) fn having(field: &str, value: &str) -> String {
    link("/deliveries", [(field, value)])
}

pub(super) fn last_receipt(delivery: &Delivery) -> Option<Receipt> {
    serde_json::from_str(delivery.attempts.last()?.get()).ok()
}

pub(super) fn was_redirected(delivery: &Delivery) -> bool {
    last_receipt(delivery).is_some_and(|receipt| receipt.hops.len() > 1)
}

/// What its state means for this delivery, and what to do about it.
pub(super) fn standing(delivery: &Delivery) -> &'static str {
    match (delivery.state, delivery.reason.as_deref()) {
        (State::Delivered, _) => "The receiver accepted this push.",
        (State::Pending, _) if delivery.next_attempt_at.is_some() => {
            "It is first in line for its callback, and waits for its next attempt."
        }
        (State::Pending, _) => {
            "It is being attempted, or waits behind an earlier event for the same callback."
        }
        (State::Denied, _) if was_redirected(delivery) => {
            "The receiver redirected it to a place that policy refuses, so it is not retried. \
             Register the final URL, or mend the receiver, then replay it."
        }
        (State::Denied, _) => {
            "Policy refused it, so it is not retried. If it should have gone, change the policy \
             or the callback, then replay it."
        }
        (_, Some("rejected")) => {
            "The receiver gave an answer that is not retried. Replay it once the receiver or the \
             callback is mended."
        }
        (_, Some("retries_exhausted")) => {
            "Every retry failed. Replay it once the receiver is back."
        }
        (_, Some("expired")) => {
            "It waited longer than give_up_after. Replay it once the receiver is back."
        }
        (_, Some("gone" | "config_stopped")) => {
            "The receiver answered 410 Gone, which stopped the callback. The agent must register \
             it again before a replay."
        }
        (State::Canceled, _) => {
            "Its callback was removed while it waited. The agent must register one with the same \
             id before a replay."
        }
        (State::Dead, _) => "It is not tried again unless you replay it.",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_read_at_a_glance() {
        assert_eq!([0, 999, 1_002_030].map(number), ["0", "999", "1,002,030"]);
        let spans = [119, 120, 7200, 200_000].map(Duration::from_secs).map(span);
        assert_eq!(spans, ["119 s", "2 min", "2 h", "2 days"]);
    }
}
