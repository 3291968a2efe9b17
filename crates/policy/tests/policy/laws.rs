//! What must hold under every policy.

use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::RngSeed;

use super::*;

const OWNERS: [&str; 3] = ["a", "b", "*"];
const HOSTS: [&str; 4] = ["x.example", "*.example", "*.x.example", "*"];
const RANGES: [&str; 10] = [
    "private",
    "10.0.0.0/8",
    "10.0.0.0/24",
    "10.0.0.5",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "fc00::/7",
    "168.63.0.0/16",
    "192.0.0.0/24",
    "93.184.0.0/16",
];

/// One rule's fields. Few values, so that rules overlap.
fn rule(hosts: bool, cidrs: bool) -> impl Strategy<Value = String> {
    let fields = (
        subsequence(&OWNERS, 1..=2),
        subsequence(&HOSTS, 1..=2),
        subsequence(&RANGES, 1..=3),
    );
    let rest = select(
        &[
            "",
            "ports = 'any'",
            "ports = [80]",
            "agents = 'bot'",
            "agents = 'x'",
            "expires = 2020-01-01",
        ][..],
    );
    (fields, rest).prop_map(move |((owners, names, ranges), rest)| {
        let hosts = if hosts {
            format!("hosts = {names:?}")
        } else {
            String::new()
        };
        let cidrs = if cidrs {
            format!("cidrs = {ranges:?}")
        } else {
            String::new()
        };
        format!("owners = {owners:?}\n{hosts}\n{cidrs}\n{rest}\n")
    })
}

fn grants() -> impl Strategy<Value = Vec<String>> {
    let one = prop_oneof![rule(true, true), rule(true, false), rule(false, true)];
    prop::collection::vec(one.prop_map(|fields| format!("[[grant]]\n{fields}")), 0..24)
}

/// Addresses around the edges of special ranges, which uniform ones would miss.
fn address() -> impl Strategy<Value = Ipv4Addr> {
    let edges = &[
        "0.0.0.0",
        "10.0.0.0",
        "10.0.0.5",
        "10.0.1.0",
        "11.0.0.0",
        "93.184.216.10",
        "100.64.0.0",
        "100.100.100.200",
        "127.0.0.0",
        "168.63.129.16",
        "169.254.0.0",
        "192.0.0.192",
        "224.0.0.0",
    ][..];
    (select(edges), -2..3i32).prop_map(|(edge, offset)| {
        Ipv4Addr::from_bits(
            edge.parse::<Ipv4Addr>()
                .expect("an address")
                .to_bits()
                .wrapping_add_signed(offset),
        )
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 200, ..Default::default() })]

    #[test]
    fn a_deny_always_wins(grants in grants(), address in address()) {
        let grants = grants.concat();
        let by_address = policy(&format!("{grants}[[deny]]\ncidrs = '{address}'"));
        let by_name = policy(&format!("[[deny]]\nhosts = '*.example'\n{grants}"));
        for answer in [format!("{address}"), format!("::ffff:{address}"), format!("64:ff9b::{address}")] {
            prop_assert!(ask(&by_address, "a", "https://x.example/", &[&answer]).is_err());
            prop_assert!(ask(&by_name, "a", "https://x.example/", &[&answer]).is_err());
        }
    }

    #[test]
    fn no_grant_opens_metadata(grants in grants()) {
        let policy = policy(&grants.concat());
        for address in ["100.100.100.200", "168.63.129.16", "192.0.0.192", "fd00:ec2::254", "64:ff9b::100.100.100.200"] {
            prop_assert!(ask(&policy, "a", "https://x.example/", &[address]).is_err());
        }
    }

    #[test]
    fn every_spelling_of_an_address_gets_one_verdict(grants in grants(), address in address()) {
        let policy = policy(&grants.concat());
        let (bits, [a, b, c, d]) = (address.to_bits(), address.octets());
        let plain = verdict(&policy, "a", &format!("https://{address}/"), &[]);
        for host in [
            format!("{bits}"), format!("{bits:#x}"), format!("0{a:o}.{b}.{c:#x}.{d}."),
            format!("{a}.{}", bits & 0xff_ffff), format!("[::ffff:{address}]"), format!("[64:ff9b::{address}]"),
        ] {
            prop_assert_eq!(&verdict(&policy, "a", &format!("https://{host}/"), &[]), &plain, "{}", host);
        }
    }

    #[test]
    fn the_first_grant_that_suffices_alone_decides(
        grants in grants(),
        address in address(),
        url in select(&["https://x.example/", "http://y.x.example/", "http://other:81/"][..]),
    ) {
        let allows = |rules: &str| {
            let policy = policy(&format!("[policy]\npublic = 'deny'\n{rules}"));
            ask(&policy, "a", url, &[&address.to_string()]).ok()
        };
        let first = grants.iter().position(|grant| allows(grant).is_some());
        prop_assert_eq!(allows(&grants.concat()), first.map(|at| format!("grant #{}", at + 1)));
    }

    #[test]
    fn a_parsed_url_reads_back_the_same(
        text in r"https?://([a-z%:]{1,3}@)?[a-cA0-9x.:\[\]é_-]{1,9}(/[ -~é]{0,12})?",
    ) {
        if let Ok(url) = WebUrl::parse(&text) {
            let again = WebUrl::parse(url.to_secret().expose()).unwrap();
            prop_assert_eq!(again.origin(), url.origin());
            prop_assert_eq!(again.path_and_query(), url.path_and_query());
            prop_assert_eq!(again.userinfo(), url.userinfo());
        }
    }
}
