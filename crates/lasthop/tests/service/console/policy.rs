//! The rules in force, and the callbacks that they refused.

use super::browser::{Browser, browse};
use crate::support::*;

const UNNAMED: &str = "[[grant]]\nowners = ['acme']\ncidrs = ['10.1.0.0/16']\n";
const RULES: &str = "
[[grant]]
name = 'lapsed'
owners = ['zeta']
cidrs = ['10.0.0.0/24']
expires = 2020-01-01

[[deny]]
name = 'no-pastes'
hosts = ['*.paste.example']
";

#[test]
fn rules_and_refusals_are_explained_on_sqlite() {
    browse(false, explain);
}

#[test]
fn rules_and_refusals_are_explained_on_postgres() {
    browse(true, explain);
}

fn explain(world: &World, browser: &Browser) {
    let node = world.serve(&format!("{UNNAMED}{RULES}"));
    let (api, granted) = (node.acme(), world.net.http("10.1.0.5:80").unwrap());
    let private = world.net.http("10.0.0.5:80").unwrap();
    world.net.dns().answer("ci.example", &[private.ip()]);
    browser.enter_at("/policy");
    assert_eq!(browser.texts("#rules td:last-child"), ["not used"; 3]);
    browser.shows("#rules tr:has-text('lapsed')", "expired");
    browser.shows(".facts", "Public hosts allowed on ports \"web\"");

    api.register("sent", &url(&granted, "/"));
    let id = api.send("sent", 1);
    api.ends(&id, "delivered");
    let refuse = |api: &Api, task, url| api.try_register(task, &json!({"url": url})).status;
    assert_eq!(
        refuse(&api.owner("zeta"), "sent", "http://ci.example/"),
        404
    );
    assert_eq!(refuse(&api, "build", "http://ci.example/s3cret"), 400);
    assert_eq!(refuse(&api, "leak", "http://a.paste.example/"), 400);
    browser.open_until("/refusals", ".refusal", "no-pastes");
    assert_eq!(browser.texts(".refusal .pill"), ["screen", "dial", "owner"]);

    browser.inspect("refusals");

    browser.click("Overview");
    browser.shows(
        "#refusals tr",
        "dial private_address a registration 1 http://ci.example",
    );
    browser.click("not_an_owner");
    assert_eq!(browser.texts(".refusal .pill"), ["owner"]);
    browser.search("ci.example");
    assert_eq!(browser.texts(".refusal .pill"), ["dial"]);
    browser.search("build");
    browser.shows(".refusal", "ci.example resolves to 10.0.0.5");
    let grant = r#"[[grant]] owners = ["acme"] agents = ["bot"] hosts = ["ci.example"] cidrs = ["10.0.0.5/32"] ports = [80]"#;
    assert_eq!(browser.texts(".grant pre"), [grant]);
    assert!(!browser.step(&["source"]).to_string().contains("s3cret"));
    browser.inspect("deliveries-refused");

    browser.click("Policy");
    browser.shows("#rules tr:has-text('no-pastes')", "ago at registration");
    for (label, text) in [
        ("Callback URL", " http://ci.example/ "),
        ("Owner", "acme"),
        ("Agent", "bot"),
    ] {
        browser.fill(label, text);
    }
    browser.click("Explain");
    let check = [
        "check",
        "http://ci.example/",
        "--owner",
        "acme",
        "--agent",
        "bot",
        "--json",
    ];
    let check: Value =
        serde_json::from_slice(&world.lasthop(&check).output().unwrap().stdout).unwrap();
    browser.shows(
        "#verdict",
        &format!("Denied at dial. {}", check["message"].as_str().unwrap()),
    );
    assert_eq!(browser.texts(".grant pre"), [grant]);
    browser.inspect("policy-denied");
    for (url, verdict) in [
        ("http://10.1.2.3/", "Allowed."),
        ("ftp://x", "not a callback URL"),
    ] {
        browser.fill("Callback URL", url);
        browser.click("Explain");
        browser.shows(".notice", verdict);
    }
    assert!(!world.net.touched(private.ip()).unwrap());

    // A rule without a name keeps its last use when it moves in the file.
    world.configure(&format!("{RULES}{UNNAMED}[policy]\npublic = 'deny'"));
    node.reload();
    browser.open("/policy?find=10.1.0.0");
    browser.shows("#rules", "grant #2");
    browser.shows(".facts", "Public hosts need a grant");
    browser.step(&["follow", "#rules a"]);
    browser.shows("dd", &id);

    api.call("DELETE", "/v1/tasks/build", "");
    browser.open("/refusals");
    assert_eq!(browser.texts(".refusal .pill"), ["screen", "owner"]);
}

on_both_engines! {
    fn only_the_latest_refusals_are_kept(world) {
        let _node = world.serve("retention = '1h'\ngive_up_after = '1s'");
        let now = i128::from(jiff::Timestamp::now().as_millisecond());
        let add = |first: i128, count: usize| world.sql(&format!(
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {count}) \
             INSERT INTO refusals SELECT {first} + i, 'bot', 't', 'acme', NULL, 'l', 'r', 'm', NULL FROM n"
        ));
        let kept = || world.sql("SELECT count(*), min(key) FROM refusals");
        add((now - 7_200_000) << 21, 1);
        add(now << 21, 1);
        eventually("the old one go", || kept() == format!("1|{}", (now << 21) + 1));
        add((now << 21) + 1, 10_004);
        eventually("the first five go", || kept() == format!("10000|{}", (now << 21) + 6));
    }
}
