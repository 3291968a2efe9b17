use super::*;

const PUBLIC: &str = "93.184.216.10";

#[test]
fn every_field_of_a_grant_must_match() {
    let text = "[[grant]]
        name = 'ci'
        owners = ['acme']
        agents = ['bot']
        hosts = ['ci.corp', '*.ci.corp']
        cidrs = ['10.20.0.0/16']
        ports = [443]
        expires = 2027-01-06";
    let rules = policy(text);
    for (owner, url, address, expected) in [
        ("acme", "https://ci.corp/", "10.20.0.1", "ci"),
        ("acme", "https://A.b.CI.corp./", "::ffff:10.20.0.1", "ci"),
        ("Acme", "https://ci.corp/", "10.20.0.1", "private_address"),
        (
            "acme",
            "https://evilci.corp/",
            "10.20.0.1",
            "private_address",
        ),
        ("acme", "https://ci.corp/", "10.21.0.1", "private_address"),
        ("acme", "http://ci.corp/", "10.20.0.1", "private_address"),
        ("acme", "https://10.20.0.1/", "10.20.0.1", "private_address"),
    ] {
        assert_eq!(
            verdict(&rules, owner, url, &[address]),
            expected,
            "{owner} {url} {address}"
        );
    }
    let reach = |text: String| ask(&policy(&text), "acme", "https://ci.corp/", &["10.20.0.1"]);
    assert!(reach(text.replace("'bot'", "'other'")).is_err());
    let expired = reach(text.replace("2027-01-06", "2027-01-05T10:00:00Z")).unwrap_err();
    assert!(
        expired
            .to_string()
            .contains(r#"The grant "ci" has expired"#),
        "{expired}"
    );
}

#[test]
fn hosts_alone_open_public_addresses_only() {
    let rules = policy(
        "[policy]\npublic = 'deny'\n[[grant]]\nowners = ['*']\nhosts = ['*.bücher.example']",
    );
    let url = "https://a.xn--bcher-kva.example/";
    assert_eq!(verdict(&rules, "acme", url, &[PUBLIC]), "grant #1");
    assert_eq!(
        verdict(&rules, "acme", url, &["10.0.0.5"]),
        "private_address"
    );
    assert_eq!(
        verdict(&rules, "acme", "https://bücher.example/", &[PUBLIC]),
        "not_granted"
    );
}

#[test]
fn a_narrow_deny_beats_a_wide_grant_and_metadata_stays_closed() {
    let rules = policy(
        "[[grant]]\nowners = ['*']\ncidrs = ['192.168.0.0/16', '100.64.0.0/10', 'fc00::/7']
         [[deny]]\ncidrs = ['192.168.1.5']",
    );
    assert_eq!(verdict_on(&rules, "192.168.1.5"), "denied_by_rule");
    assert_eq!(verdict_on(&rules, "192.168.1.6"), "grant #1");
    assert_eq!(verdict_on(&rules, "100.100.100.200"), "metadata_address");
    assert_eq!(verdict_on(&rules, "100.100.100.201"), "grant #1");
    assert_eq!(verdict_on(&rules, "fd00:ec2::254"), "metadata_address");
}

#[test]
fn a_host_deny_covers_every_spelling_of_the_name() {
    let rules = policy("[[deny]]\nhosts = [' Bad.Example. ']");
    for url in [
        "http://bad.example/",
        "http://BAD.example./",
        "http://ｂａｄ。example:8080/",
        "http://%62ad.example/",
    ] {
        assert_eq!(
            verdict(&rules, "acme", url, &[PUBLIC]),
            "denied_by_rule",
            "{url}"
        );
    }
    assert_eq!(
        verdict(&rules, "acme", "http://good.example/", &[PUBLIC]),
        "policy.public"
    );
}

#[test]
fn ports_and_schemes() {
    for (settings, url, expected) in [
        ("", "http://h.example:8443/", "policy.public"),
        ("", "http://h.example:25/", "port_not_allowed"),
        (
            "[policy]\npublic_ports = 'any'",
            "http://h.example:25/",
            "policy.public",
        ),
        (
            "[policy]\npublic_ports = [443]",
            "http://h.example/",
            "port_not_allowed",
        ),
        (
            "[[grant]]\nowners = '*'\nhosts = '*'\nports = 25",
            "http://h.example:25/",
            "grant #1",
        ),
        (
            "[policy]\nhttps_only = true",
            "http://h.example:443/",
            "https_required",
        ),
        (
            "[policy]\nhttps_only = true",
            "https://h.example/",
            "policy.public",
        ),
    ] {
        assert_eq!(
            verdict(&policy(settings), "acme", url, &[PUBLIC]),
            expected,
            "{settings} {url}"
        );
    }
}

#[test]
fn the_suggested_grant_allows_the_refused_push_and_nobody_else() {
    let owner = "a\"c\\m\ne";
    for (settings, url, answers) in [
        (
            "",
            "http://hooks:5001/",
            &["169.254.0.1", "10.0.0.5", "fd00::5"][..],
        ),
        ("", "http://[::1]:8080/", &[]),
        ("", "http://h.example:25/", &[PUBLIC]),
        ("", "https://h.example/", &["198.18.0.7"]),
        ("[policy]\npublic = 'deny'", "https://h.example/", &[PUBLIC]),
        ("[policy]\npublic = 'deny'", "https://93.184.216.10/", &[]),
    ] {
        let refusal = ask(&policy(settings), owner, url, answers).unwrap_err();
        let mended = policy(&format!(
            "{settings}\n{}",
            refusal.suggested_grant().unwrap()
        ));
        assert_eq!(verdict(&mended, owner, url, answers), "grant #1", "{url}");
        assert!(ask(&mended, "other", url, answers).is_err(), "{url}");
    }
    let suggestion = |owner, url| {
        ask(&Policy::default(), owner, url, &[])
            .unwrap_err()
            .suggested_grant()
    };
    assert_eq!(suggestion("acme", "http://169.254.169.254/"), None);
    for owner in ["*", "* ", "acme\n"] {
        assert_eq!(suggestion(owner, "http://10.0.0.5/"), None);
    }
}

#[test]
fn fake_ip_dns_is_named_with_its_grant_and_its_cost() {
    let refusal = ask(
        &Policy::default(),
        "acme",
        "https://h.example/",
        &["198.18.0.7"],
    )
    .unwrap_err();
    assert!(
        refusal
            .to_string()
            .contains("the real target is then unseen"),
        "{refusal}"
    );
    let grant = refusal.suggested_grant().unwrap();
    assert!(
        grant.contains("hosts = [\"*\"]\ncidrs = [\"198.18.0.0/15\"]"),
        "{grant}"
    );
}

#[test]
fn a_name_goes_to_a_proxy_unseen_only_if_the_name_itself_is_allowed() {
    let delegate = |settings: &str, known: &[&str]| {
        let (policy, anyone) = (policy(settings), Principal::default());
        let url = WebUrl::parse("https://h.example/").unwrap();
        let known: Vec<IpAddr> = known.iter().map(|text| text.parse().unwrap()).collect();
        let screened = policy
            .screen(Question::new(&anyone, url.endpoint(), now()))
            .unwrap();
        screened
            .delegate(&known)
            .map(drop)
            .map_err(|refusal| refusal.reason().code())
    };
    let closed = "[policy]\npublic = 'deny'\n[[grant]]\nowners = '*'\ncidrs = 'private'";
    assert_eq!(delegate("", &[]), Ok(()));
    assert_eq!(delegate("", &[PUBLIC, "10.0.0.5"]), Err("private_address"));
    assert_eq!(delegate(closed, &[]), Err("not_granted"));
    assert_eq!(
        delegate(&format!("{closed}\nhosts = 'h.example'"), &[]),
        Ok(())
    );
}
