//! Which fields cross the proxy.

use lasthop_http1::{Framing, Headers, write_header};

/// Copies the fields that are meant for the far end. Framing is ours to state afresh.
pub(crate) fn copy_end_to_end(headers: &Headers<'_>, head: &mut Vec<u8>) {
    let named_by_connection: Vec<_> = headers
        .items("connection")
        .take(MAX_CONNECTION_OPTIONS)
        .collect();
    for (name, value) in headers.iter() {
        let is = |other: &[u8]| other.eq_ignore_ascii_case(name.as_bytes());
        if !OURS.iter().any(|ours| is(ours.as_bytes()))
            && !named_by_connection.iter().any(|named| is(named))
        {
            write_header(head, name, value);
        }
    }
}

/// Passes on a request for, or an agreement to, another protocol. Whether there was one.
pub(crate) fn copy_upgrade(headers: &Headers<'_>, head: &mut Vec<u8>) -> bool {
    let upgrade = headers
        .all("upgrade")
        .next()
        .filter(|_| headers.lists("connection", "upgrade"));
    if let Some(protocol) = upgrade {
        write_header(head, "Connection", "Upgrade");
        write_header(head, "Upgrade", protocol);
    }
    upgrade.is_some()
}

/// States the framing, and ends the head.
pub(crate) fn end_head(framing: Framing, head: &mut Vec<u8>) {
    match framing {
        Framing::Length(length) => write_header(head, "Content-Length", length.to_string()),
        Framing::Chunked => write_header(head, "Transfer-Encoding", "chunked"),
        Framing::Empty | Framing::UntilClose => {}
    }
    head.extend_from_slice(b"\r\n");
}

/// Hop-by-hop fields, and those that this proxy writes itself. An origin's `Proxy-Status` is forged.
const OURS: [&str; 15] = [
    "connection",
    "content-length",
    "host",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authentication-info",
    "proxy-authorization",
    "proxy-connection",
    "proxy-status",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "via",
    "x-squid-error",
];
const MAX_CONNECTION_OPTIONS: usize = lasthop_http1::MAX_HEADERS;
