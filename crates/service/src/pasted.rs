//! Ids as people paste them into a search: in either case, and with their quotes or their label.
//!
//! Each function gives `None` unless the text has exactly one such id.

use crate::ids::{DeliveryId, Name};
use crate::trace::is_hex;

pub(crate) fn delivery_id(text: &str) -> Option<DeliveryId> {
    only_id(text, "dlv_", 16)?.try_into().ok()
}

pub(crate) fn event_id(text: &str) -> Option<Name> {
    Name::parse("the event", &only_id(text, "evt_", 32)?).ok()
}

/// A `traceparent` has one.
pub(crate) fn trace_id(text: &str) -> Option<String> {
    only_id(text, "", 32)
}

fn only_id(text: &str, prefix: &str, digits: usize) -> Option<String> {
    let text = text.to_ascii_lowercase();
    let words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
    let mut ids = words.filter(|word| {
        word.strip_prefix(prefix)
            .is_some_and(|it| is_hex(it, digits))
    });
    let id = ids.next()?;
    ids.all(|other| other == id).then(|| id.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_found_among_what_was_copied_with_it() {
        let trace = "4bf92f3577b34da6a3ce929d0e0e4736";
        let (event, delivery) = (format!("evt_{}", "ab".repeat(16)), "dlv_3455e176e06fd930");
        let line = format!("INFO delivery={delivery} event=\"{event}\" trace_id={trace}");
        for form in ["@", "\t@\r\n", "'@',", "id=@", "A-Header: @", "@ @", &line] {
            let pasted = |id| form.replace('@', id).to_uppercase();
            assert_eq!(trace_id(&pasted(trace)).unwrap(), trace, "{form}");
            assert_eq!(event_id(&pasted(&event)).unwrap().as_str(), event);
            assert_eq!(
                delivery_id(&pasted(delivery)).unwrap().to_string(),
                delivery
            );
        }
        let header = format!("traceparent: 00-{trace}-00f067aa0ba902b7-01");
        assert_eq!(trace_id(&header).unwrap(), trace);
    }

    #[test]
    fn a_part_of_an_id_or_two_ids_give_none() {
        let (one, other) = ("1".repeat(32), "2".repeat(32));
        for text in [
            "",
            &one[1..],
            &format!("{one}0"),
            &format!("evt_{one}"),
            &format!("{one} {other}"),
        ] {
            assert_eq!(trace_id(text), None, "{text}");
        }
        assert_eq!(event_id(&one), None);
    }
}
