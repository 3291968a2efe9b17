use super::*;

#[test]
fn each_mistake_is_shown_on_its_line_with_a_remedy() {
    for (rule, line, advice) in [
        (
            "owners = ['a']\ncidrs = ['0.0.0.0/0']",
            3,
            "List the narrower ranges",
        ),
        (
            "owners = ['a']\ncidrs = ['::/0']",
            3,
            "List the narrower ranges",
        ),
        (
            "owners = ['a']\ncidrs = ['10.0.0.0/7']",
            3,
            "spans private and public",
        ),
        ("owners = ['a']\ncidrs = ['64:ff9b::/96']", 3, "spans"),
        ("owners = ['a']\ncidrs = ['::ffff:0:0/96']", 3, "spans"),
        (
            "owners = ['a']\ncidrs = ['169.254.0.0/16']",
            3,
            "no grant opens",
        ),
        (
            "owners = ['a']\ncidrs = ['168.63.129.16']",
            3,
            "no grant opens",
        ),
        (
            "owners = ['a']\ncidrs = ['10.1.2.3/8']",
            3,
            "Write 10.1.2.3 or 10.0.0.0/8",
        ),
        ("owners = ['a']\ncidrs = []", 3, "empty list"),
        ("owners = []\ncidrs = 'private'", 2, "empty list"),
        ("owners = ['a']\nhosts = ['10.0.0.5']", 3, "in `cidrs`"),
        (
            "owners = ['a']\nhosts = ['https://x.example/']",
            3,
            "no scheme",
        ),
        (
            "owners = ['a']\nhosts = ['a.*.example']",
            3,
            "expected a host",
        ),
        (
            "owners = ['a']\nhost = ['x.example']",
            3,
            "unknown field `host`",
        ),
        (
            "owners = ['a']\nhosts = 'x'\nports = [70000]",
            4,
            "from 1 to 65535",
        ),
        (
            "owners = ['a']\nhosts = 'x'\nexpires = 2027-06-01T09:00:00",
            4,
            "with its offset",
        ),
        ("owners = ['a']", 1, "names no destination"),
        ("hosts = ['x.example']", 1, "Add owners"),
    ] {
        let error = load(&format!("[[grant]]\n{rule}")).unwrap_err();
        assert!(
            error.starts_with(&format!("settings:{line}: ")),
            "{rule}: {error}"
        );
        assert!(error.contains(advice), "{rule}: {error}");
    }
    let error = load("[[deny]]\nhosts = 'x'\ncidrs = '10.0.0.0/8'").unwrap_err();
    assert!(error.contains("Write two rules"), "{error}");
    let error = load("[policy]\ninternal_cidrs = ['126.0.0.0/7']").unwrap_err();
    assert!(error.contains("holds loopback addresses"), "{error}");
}

#[test]
fn the_digest_follows_the_rules_and_not_their_spelling() {
    let clean = "[policy]\npublic = 'deny'\n[[grant]]\nowners = ['a', 'b']\nhosts = ['x.example']\nexpires = 2027-06-01";
    let saved = "\u{feff}# ours\r\n[policy]\r\npublic = ' DENY'\r\n[[grant]]\r\nowners = ['b ', 'a']\r\nhosts = 'X.Example.'\r\nports = [443, 80]\r\nexpires = '2027-06-01'\r\n";
    assert_eq!(policy(clean).digest(), policy(saved).digest());
    assert_ne!(
        policy(clean).digest(),
        policy(&clean.replace("'b'", "'c'")).digest()
    );
}

#[test]
fn allow_opens_one_range_on_every_port() {
    let allow = |text: &str| Policy::from_settings(&SettingsFile::default(), &[text.to_owned()]);
    let policy = allow("127.0.0.1").unwrap();
    assert_eq!(
        verdict(&policy, "acme", "http://127.0.0.1:25/", &[]),
        "--allow 127.0.0.1"
    );
    assert_eq!(
        verdict(&policy, "acme", "http://127.0.0.2/", &[]),
        "loopback_address"
    );
    assert!(allow("0.0.0.0/0").is_err());
    assert!(allow("private").is_err());
}

#[test]
fn ten_thousand_grants_each_serve_their_own_owner() {
    let grant = |n: u32| {
        format!(
            "[[grant]]\nowners = 'o{n}'\ncidrs = '10.{}.{}.0/24'\n",
            n / 256,
            n % 256
        )
    };
    let policy = policy(&(0..10_000).map(grant).collect::<String>());
    assert_eq!(
        verdict(&policy, "o9999", "http://10.39.15.1/", &[]),
        "grant #10000"
    );
    assert_eq!(
        verdict(&policy, "o9998", "http://10.39.15.1/", &[]),
        "private_address"
    );
}
