//! What a request's headers say of its sender, for the API and the console alike.

use http::{HeaderMap, header};

/// The key in the one `Authorization: Bearer` header.
pub(crate) fn bearer(headers: &HeaderMap) -> Option<&str> {
    let mut values = headers.get_all(header::AUTHORIZATION).iter();
    let only = values.next().filter(|_| values.next().is_none())?;
    let (scheme, key) = only.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| key.trim())
}

/// What made a request.
#[derive(PartialEq)]
pub(crate) enum Source {
    OurPage,
    ForeignPage,
    Program,
}

impl Source {
    /// `SameSite` is not enough, since another port or subdomain is the same site. Browsers send
    /// `Sec-Fetch-Site` only to https and loopback, and `Origin` with every form.
    pub(crate) fn of(headers: &HeaderMap) -> Self {
        let text = |name| {
            headers
                .get(name)
                .map(|value| value.to_str().unwrap_or_default())
        };
        let is_ours = match (text("sec-fetch-site"), text("origin")) {
            (Some(site), _) => site == "same-origin",
            (None, Some(origin)) => (origin.split_once("://").zip(text("host")))
                .is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host)),
            (None, None) => return Self::Program,
        };
        if is_ours {
            Self::OurPage
        } else {
            Self::ForeignPage
        }
    }
}
