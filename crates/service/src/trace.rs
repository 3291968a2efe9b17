//! W3C trace context.

/// The trace id in a `traceparent` header. As the standard asks, an invalid one is ignored.
pub(crate) fn trace_id(traceparent: &str) -> Option<&str> {
    let is_id =
        |part: &str, length| is_hex(part, length) && part.bytes().any(|digit| digit != b'0');
    let [version, trace, parent, flags, more @ ..] =
        &Vec::from_iter(traceparent.splitn(5, '-'))[..]
    else {
        return None;
    };
    let is_known_form =
        is_hex(version, 2) && *version != "ff" && (*version != "00" || more.is_empty());
    (is_known_form && is_id(trace, 32) && is_id(parent, 16) && is_hex(flags, 2)).then_some(trace)
}

/// In lower case.
pub(crate) fn is_hex(part: &str, length: usize) -> bool {
    let is_digit = |digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f');
    part.len() == length && part.bytes().all(is_digit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_valid_header_gives_an_id() {
        let (id, zeros) = ("ab".repeat(16), "0".repeat(32));
        for (header, is_valid) in [
            (format!("00-{id}-0000000000000001-01"), true),
            (format!("01-{id}-0000000000000001-01-later"), true),
            (format!("00-{id}-0000000000000001-01-later"), false),
            (format!("ff-{id}-0000000000000001-01"), false),
            (format!("00-{id}-0000000000000000-01"), false),
            (format!("00-{zeros}-0000000000000001-01"), false),
            (
                format!("00-{}-0000000000000001-01", id.to_uppercase()),
                false,
            ),
            (format!("00-{id}"), false),
        ] {
            assert_eq!(trace_id(&header), is_valid.then_some(&*id), "{header}");
        }
    }
}
