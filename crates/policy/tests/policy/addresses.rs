use super::*;

#[test]
fn both_edges_of_each_range_have_its_class_and_its_neighbours_do_not() {
    let table = [
        ("unspecified_address", "0.0.0.0 0.1.2.3 0.255.255.255 ::"),
        ("loopback_address", "127.0.0.0 127.255.255.255 ::1 ::ffff:127.0.0.1"),
        ("private_address", "10.0.0.0 10.255.255.255 172.16.0.0 172.31.255.255 192.168.0.0
          192.168.255.255 100.64.0.0 100.127.255.255 fc00:: fdff::1 64:ff9b::10.0.0.5"),
        ("link_local_address", "169.254.0.0 169.254.169.254 169.254.255.255 fe80:: febf::1
          64:ff9b::169.254.169.254 2600::5efe:169.254.169.254"),
        ("metadata_address", "168.63.129.16 100.100.100.200 100.100.100.100 192.0.0.192
          fd00:ec2::254 fd00:ec2::23 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:a9fe:a9fe::1 fd00:42::42"),
        ("multicast_address", "224.0.0.0 239.255.255.255 ff00:: ff02::1"),
        ("broadcast_address", "255.255.255.255"),
        ("reserved_address", "192.0.0.0 192.0.0.255 192.0.2.1 192.88.99.1 198.18.0.0 198.19.255.255
          198.51.100.1 203.0.113.1 240.0.0.0 255.255.255.254 3fff::1 3fff:fff::1 5f00::1 2001::1
          2001:1ff::1 2001:db8::1 2002:a00:5::1 fec0::1 100::1 ::10.0.0.5 ::ffff:0:10.0.0.5
          64:ff9b:1::1 1fff::1 4000:: 2600::200:5efe:10.0.0.5"),
        ("policy.public", "1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255
          128.0.0.0 168.63.129.15 168.63.129.17 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0
          192.0.1.0 192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 2000::
          2001:200:: 2003:: 3fff:1000:: 64:ff9b::93.184.216.10 ::ffff:93.184.216.10"),
    ];
    for (expected, addresses) in table {
        for address in addresses.split_whitespace() {
            assert_eq!(
                verdict_on(&Policy::default(), address),
                expected,
                "{address}"
            );
        }
    }
}

#[test]
fn a_declared_nat64_prefix_of_any_length_shows_the_address_inside() {
    for (prefix, private, public) in [
        ("2600:1::/32", "2600:1:a00:5::", "2600:1:5db8:d80a::"),
        ("2600:1:100::/40", "2600:1:10a:0:5::", "2600:1:15d:b8d8:a::"),
        (
            "64:ff9b:1::/48",
            "64:ff9b:1:a00:0:500::",
            "64:ff9b:1:5db8:d8:a00::",
        ),
        (
            "2600:1:2:300::/56",
            "2600:1:2:30a:0:5::",
            "2600:1:2:35d:b8:d80a::",
        ),
        (
            "2600:1:2:3::/64",
            "2600:1:2:3:a:0:500:0",
            "2600:1:2:3:5d:b8d8:a00:0",
        ),
        ("fd64::/96", "fd64::10.0.0.5", "fd64::93.184.216.10"),
    ] {
        let policy = policy(&format!("[policy]\nnat64_prefixes = ['{prefix}']"));
        let refusal = ask(&policy, "acme", "https://h.example/", &[private]).unwrap_err();
        assert!(
            refusal.to_string().contains("10.0.0.5, a private"),
            "{prefix}: {refusal}"
        );
        assert_eq!(verdict_on(&policy, public), "policy.public", "{prefix}");
    }
}

#[test]
fn internal_ranges_are_private() {
    let internal = "[policy]\ninternal_cidrs = ['93.184.0.0/16']\n";
    assert_eq!(
        verdict_on(&policy(internal), "93.184.216.10"),
        "private_address"
    );
    assert_eq!(verdict_on(&policy(internal), "93.185.0.1"), "policy.public");
    let granted = policy(&format!(
        "{internal}[[grant]]\nowners = ['*']\ncidrs = 'private'"
    ));
    assert_eq!(verdict_on(&granted, "93.184.216.10"), "grant #1");
    assert_eq!(verdict_on(&granted, "127.0.0.1"), "loopback_address");
}

#[test]
fn no_grant_opens_our_own_listener() {
    let policy = policy("[[grant]]\nowners = ['*']\ncidrs = ['10.0.0.0/8']");
    let is_own = |address| address == IpAddr::from([10, 0, 0, 2]);
    for (url, expected) in [
        ("http://10.0.0.2/", Some("own_address")),
        ("http://[64:ff9b::10.0.0.2]/", Some("own_address")),
        ("http://10.0.0.3/", None),
    ] {
        let (anyone, url) = (Principal::default(), WebUrl::parse(url).unwrap());
        let question = Question::new(&anyone, url.endpoint(), now()).is_own(&is_own);
        let refused = policy.screen(question).err();
        assert_eq!(
            refused.map(|refusal| refusal.reason().code()),
            expected,
            "{url}"
        );
    }
}
