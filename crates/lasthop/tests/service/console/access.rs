//! Who gets in, and for how long.

use super::browser::browse;
use crate::support::*;

#[test]
fn a_session_holds_on_every_node_until_its_key_is_revoked() {
    browse(true, |world, browser| {
        let (_first, second) = (world.serve(""), world.node(4701));
        let key = world.run(&["keys", "create", "--role", "admin", "--name", "night"]);

        browser.open("/policy?find=x");
        browser.inspect("sign-in");
        for (wrong, why) in [("lh_guess", "unknown"), (AGENT_KEY, "needs an admin key")] {
            browser.sign_in(wrong);
            browser.shows("[role=alert]", why);
            assert_eq!(browser.step(&["cookies"]), json!([]));
        }
        browser.sign_in(&format!(" {key} "));
        assert_eq!(
            browser.step(&["url"]),
            "http://127.0.0.1:4700/policy?find=x"
        );
        let cookie = &browser.step(&["cookies"])[0];
        assert_eq!(
            [&cookie["httpOnly"], &cookie["sameSite"]],
            [&json!(true), &json!("Lax")]
        );
        assert!(!cookie.to_string().contains(&key));

        let headers = browser.step(&["open", "http://127.0.0.1:4701/"]);
        browser.shows(".who", "night");
        let policy = headers["content-security-policy"].as_str().unwrap();
        assert!(policy.starts_with("default-src 'none';") && !policy.contains("unsafe"));
        assert_eq!(headers["cache-control"], "no-store");

        world.run(&["keys", "revoke", "night"]);
        browser.click("Deliveries");
        assert_eq!(browser.texts("h1"), ["Sign in"]);

        // A cookie that was copied dies with the sign-out, and any with its twelve hours.
        let status = |cookie: &Value| {
            let cookie = format!("lasthop_session={}", cookie[0]["value"].as_str().unwrap());
            second.anonymous().with("Cookie", &cookie).get("/").status
        };
        browser.sign_in(ADMIN_KEY);
        let copied = browser.step(&["cookies"]);
        assert_eq!(status(&copied), 200);
        browser.click("Sign out");
        assert_eq!(status(&copied), 303);
        browser.sign_in(ADMIN_KEY);
        world.sql("UPDATE sessions SET expires_at = expires_at - 12 * 3600 * 1000");
        assert_eq!(status(&browser.step(&["cookies"])), 303);
    });
}

#[test]
fn only_an_admin_reads_a_page_and_only_our_own_form_changes_anything() {
    World::on_sqlite(|world| {
        let (node, receiver) = (world.serve(""), world.receiver());
        script(&receiver, [Reply::status(400)]);
        node.acme().register("t", &url(&receiver, "/"));
        let id = node.acme().send("t", 1);
        node.acme().ends(&id, "dead");
        let delivery = format!("/deliveries/{id}");

        for page in [
            "/",
            "/deliveries",
            &delivery,
            "/refusals",
            "/replay",
            "/policy",
        ] {
            let callers = [node.anonymous(), node.agent(), node.admin()];
            assert_eq!(
                callers.map(|it| it.get(page).status),
                [303, 303, 200],
                "{page}"
            );
        }
        let ours = |api: Api| api.with("Origin", "http://test");
        for form in [&delivery, "/replay", "/policy"] {
            assert_eq!(
                ours(node.agent()).call("POST", form, "").status,
                303,
                "{form}"
            );
        }
        for form in [&delivery, "/replay", "/policy", "/sign-in", "/sign-out"] {
            for foreign in [
                node.admin(),
                node.admin().with("Origin", "null"),
                node.admin().with("Origin", "http://test:8080"),
                ours(node.admin()).with("Sec-Fetch-Site", "same-site"),
            ] {
                let answer = foreign.call("POST", form, "");
                assert!(
                    answer.status == 403 && answer.text.contains("another site"),
                    "{form}"
                );
            }
        }
        // Behind a proxy that adds the key, a foreign form could reach the API too.
        let replay = format!("/v1/deliveries/{id}/replay");
        for route in [&replay, "/v1/deliveries/replay"] {
            for (name, value) in [
                ("Origin", "http://test:8080"),
                ("Sec-Fetch-Site", "same-site"),
            ] {
                let answer = node.admin().with(name, value).call("POST", route, "");
                assert!(
                    answer.status == 403 && answer.text.contains("cross_site"),
                    "{route}"
                );
            }
        }
        assert_eq!(
            ours(node.admin())
                .call("POST", "/replay?tasks=other", "")
                .status,
            400
        );
        node.acme().ends(&id, "dead");
        assert_eq!(numbers(&receiver), [1]);

        let stale = node.admin().with("Cookie", "lasthop_session=old");
        assert_eq!(stale.get("/").status, 200);

        ours(node.admin()).call("POST", &delivery, "");
        node.acme().ends(&id, "delivered");
        node.admin().call("POST", &replay, "").expect(202);
        eventually("both replays in the log", || {
            node.log().matches("replayed").count() == 2
        });
    });
}
