//! Request and response heads, borrowed from their bytes.

use std::mem::MaybeUninit;

use crate::{Error, Framing};

/// The most fields in one head.
pub const MAX_HEADERS: usize = 256;

/// A request's head.
#[non_exhaustive]
pub struct Request<'a> {
    /// The method.
    pub method: &'a str,
    /// The request target, as sent.
    pub target: &'a str,
    /// The fields.
    pub headers: Headers<'a>,
}

impl<'a> Request<'a> {
    /// Reads what [`Inbox::head`](crate::Inbox::head) returned.
    pub fn parse(head: &'a [u8]) -> Result<Self, Error> {
        let mut fields = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut []);
        complete(request.parse_with_uninit_headers(head, &mut fields))?;
        Ok(Self {
            method: request.method.unwrap_or_default(),
            target: request.path.unwrap_or_default(),
            headers: Headers::new(request.headers, request.version),
        })
    }

    /// How its body is delimited.
    pub fn framing(&self) -> Result<Framing, Error> {
        Ok(self.headers.framing()?.unwrap_or(Framing::Empty))
    }
}

/// A response's head.
#[non_exhaustive]
pub struct Response<'a> {
    /// The status code.
    pub status: u16,
    /// The reason phrase.
    pub reason: &'a str,
    /// The fields.
    pub headers: Headers<'a>,
}

impl<'a> Response<'a> {
    /// Reads what [`Inbox::head`](crate::Inbox::head) returned.
    pub fn parse(head: &'a [u8]) -> Result<Self, Error> {
        let mut fields = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut []);
        let parser = httparse::ParserConfig::default();
        complete(parser.parse_response_with_uninit_headers(&mut response, head, &mut fields))?;
        Ok(Self {
            status: response
                .code
                .filter(|code| *code >= 100)
                .ok_or(Error::Malformed)?,
            reason: response.reason.unwrap_or_default(),
            headers: Headers::new(response.headers, response.version),
        })
    }

    /// How its body is delimited, when it answers `method`.
    pub fn framing(&self, method: &str) -> Result<Framing, Error> {
        match method == "HEAD" || matches!(self.status, 100..=199 | 204 | 304) {
            true => Ok(Framing::Empty),
            false => Ok(self.headers.framing()?.unwrap_or(Framing::UntilClose)),
        }
    }
}

/// The status of a response that starts with `bytes`, however broken the rest is.
pub fn status_of(bytes: &[u8]) -> Option<u16> {
    let mut response = httparse::Response::new(&mut []);
    // With no room for fields this ends in an error, but after the status line.
    let _ = response.parse(bytes);
    response.reason.and(response.code)
}

/// The fields of a head, in their order.
pub struct Headers<'a> {
    fields: Vec<httparse::Header<'a>>,
    http_1_0: bool,
}

impl<'a> Headers<'a> {
    /// Each name and value.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a [u8])> {
        self.fields.iter().map(|field| (field.name, field.value))
    }

    /// The value of each field called `name`.
    pub fn all(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        let named = self
            .iter()
            .filter(|(field, _)| field.eq_ignore_ascii_case(name));
        named.map(|(_, value)| value)
    }

    /// The first value of `name`, if it is text.
    pub fn text(&self, name: &str) -> Option<&'a str> {
        str::from_utf8(self.all(name).next()?).ok()
    }

    /// The comma-separated items of every field called `name`.
    pub fn items(&self, name: &str) -> impl Iterator<Item = &'a [u8]> {
        self.all(name)
            .flat_map(|value| value.split(|byte| *byte == b','))
            .map(<[u8]>::trim_ascii)
    }

    /// Whether `name` lists `item`, in any letter case.
    pub fn lists(&self, name: &str, item: &str) -> bool {
        self.items(name)
            .any(|listed| listed.eq_ignore_ascii_case(item.as_bytes()))
    }

    /// Whether the message is HTTP/1.0, which has no chunks.
    pub fn is_http_1_0(&self) -> bool {
        self.http_1_0
    }

    /// Whether the connection may carry another message.
    pub fn keeps_alive(&self) -> bool {
        !self.http_1_0 && !self.lists("connection", "close")
    }

    fn new(fields: &[httparse::Header<'a>], minor_version: Option<u8>) -> Self {
        Self {
            fields: fields.to_vec(),
            http_1_0: minor_version == Some(0),
        }
    }

    fn framing(&self) -> Result<Option<Framing>, Error> {
        let (mut lengths, mut codings) =
            (self.all("content-length"), self.all("transfer-encoding"));
        match (
            [lengths.next(), lengths.next()],
            [codings.next(), codings.next()],
        ) {
            ([None, _], [None, _]) => Ok(None),
            ([Some(length), None], [None, _]) if length.iter().all(u8::is_ascii_digit) => {
                let length = str::from_utf8(length)
                    .ok()
                    .and_then(|text| text.parse().ok());
                Ok(Some(Framing::Length(
                    length.ok_or(Error::AmbiguousFraming)?,
                )))
            }
            ([None, _], [Some(coding), None])
                if coding.eq_ignore_ascii_case(b"chunked") && !self.http_1_0 =>
            {
                Ok(Some(Framing::Chunked))
            }
            _ => Err(Error::AmbiguousFraming),
        }
    }
}

/// Appends one field. The caller has made sure that `value` has no line break.
pub fn write_header(head: &mut Vec<u8>, name: &str, value: impl AsRef<[u8]>) {
    for part in [name.as_bytes(), b": ", value.as_ref(), b"\r\n"] {
        head.extend_from_slice(part);
    }
}

fn complete(parsed: httparse::Result<usize>) -> Result<(), Error> {
    match parsed {
        Ok(httparse::Status::Complete(_)) => Ok(()),
        Err(httparse::Error::TooManyHeaders) => Err(Error::HeadTooLarge),
        _ => Err(Error::Malformed),
    }
}
