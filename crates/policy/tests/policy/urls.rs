use lasthop_policy::{Endpoint, HostError, UrlError};

use super::*;

#[test]
fn spellings_become_one_canonical_form() {
    for (written, endpoint) in [
        ("http://0x7f000001/", "127.0.0.1:80"),
        ("http://2130706433/", "127.0.0.1:80"),
        ("http://0177.1/", "127.0.0.1:80"),
        ("http://127.0.0.1./", "127.0.0.1:80"),
        ("http://１２７.０.０.１/", "127.0.0.1:80"),
        ("http://0/", "0.0.0.0:80"),
        ("http://[::ffff:7f00:1]/", "127.0.0.1:80"),
        (" HTTPS://Hooks.Example./a \r\n", "hooks.example:443"),
        ("http://ok.example@127.0.0.1/", "127.0.0.1:80"),
        ("http://hooks:5001/", "hooks:5001"),
        ("http://my_app/", "my_app:80"),
        ("http://svc.ns.svc/", "svc.ns.svc:80"),
    ] {
        assert_eq!(
            WebUrl::parse(written).unwrap().endpoint().to_string(),
            endpoint,
            "{written}"
        );
    }
}

#[test]
fn what_parsers_disagree_on_is_refused() {
    let long = format!("http://h.example/{}", "a".repeat(WebUrl::MAX_BYTES));
    for (written, error) in [
        ("http://127.0.0.1\\@ok.example/", UrlError::Ambiguous),
        ("http://ok.ex\tample/", UrlError::Ambiguous),
        ("http://[bad.example]/", HostError::Malformed.into()),
        ("http://[fe80::1%25eth0]/", HostError::Malformed.into()),
        ("http://a..example/", HostError::Malformed.into()),
        ("http://*.example/", HostError::Malformed.into()),
        ("http://h.example:0/", HostError::Port.into()),
        ("http://h.example:99999/", HostError::Port.into()),
        ("http:h.example/?next=http://x", UrlError::Scheme),
        ("http:///h.example", UrlError::NoHost),
        ("ftp://h.example/", UrlError::Scheme),
        ("not a url", UrlError::Scheme),
        (&long, UrlError::TooLong),
    ] {
        assert_eq!(WebUrl::parse(written).unwrap_err(), error, "{written}");
    }
}

#[test]
fn an_authority_is_read_like_a_url() {
    let read = |text| Endpoint::parse(text, None).map(|endpoint| endpoint.to_string());
    assert_eq!(read("0x7f.1:443").unwrap(), "127.0.0.1:443");
    assert_eq!(read("[::1]:443").unwrap(), "[::1]:443");
    for bad in [
        "h.example",
        "[::1]",
        "::1:443",
        "h:0",
        "h:+80",
        "h:99999",
        "u@h:80",
        "h/x:80",
        ":80",
    ] {
        assert!(read(bad).is_err(), "{bad}");
    }
}

#[test]
fn only_the_origin_is_ever_shown() {
    let url = WebUrl::parse("https://user:p%40ss@h.example:8443/hook/SECRET?key=SECRET#x").unwrap();
    assert_eq!(
        format!("{url} {url:?}"),
        "https://h.example:8443/… WebUrl(https://h.example:8443/…)"
    );
    assert_eq!(url.userinfo().unwrap(), b"user:p@ss");
    assert_eq!(url.path_and_query(), "/hook/SECRET?key=SECRET");
    assert_eq!(
        url.without_password(),
        "https://user@h.example:8443/hook/SECRET?key=SECRET"
    );
    assert_eq!(
        url.join("../other").unwrap().to_secret().expose(),
        "https://h.example:8443/other"
    );
}
