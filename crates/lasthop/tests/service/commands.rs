//! `lasthop keys` and `lasthop deliveries`, beside a running service.

use crate::support::*;

on_both_engines! {
    fn keys_are_made_listed_and_revoked_while_it_runs(world) {
        let node = world.serve("");
        let create = ["keys", "create", "--role", "Agent", "--name", "twin"];
        let [first, second] = [(); 2].map(|()| world.run(&create));
        let status = |key: &str| node.anonymous().key(key).get("/v1/deliveries").status;
        assert_eq!([status(&first), status(&second)], [200, 200]);

        let listed: Value = serde_json::from_str(&world.run(&["keys", "list", "--json"])).unwrap();
        let id = |n: usize| listed["keys"][n]["id"].as_str().unwrap();
        assert!(world.refuse(&["keys", "revoke", id(0)]).contains("declared in the settings"));
        assert!(world.refuse(&["keys", "revoke", "twin"]).contains("several keys"));
        assert!(world.refuse(&["keys", "revoke", "nobody"]).contains("no such key"));
        assert_eq!(status(&first), 200);
        world.run(&["keys", "revoke", id(2)]);
        assert_eq!([status(&first), status(&second)], [401, 200]);
        world.run(&["keys", "revoke", "twin"]);
        assert_eq!(status(&second), 401);
        assert_eq!(world.run(&["keys", "list"]).lines().count(), 5);
    }
}

#[test]
fn keys_are_not_looked_for_in_a_folder_that_is_not_there() {
    World::on_sqlite(|world| {
        assert!(
            world
                .refuse(&["keys", "list", "--data", "typo"])
                .contains("typo does not exist")
        );
        assert!(!world.path("typo").exists());
    });
}

#[test]
fn deliveries_are_listed_shown_and_replayed() {
    World::on_sqlite(|world| {
        let (node, receiver) = (world.serve(""), world.receiver());
        script(&receiver, [403; 3].map(Reply::status));
        let task = "a\u{202e}&b";
        node.acme().register("a%E2%80%AE&b", &url(&receiver, "/"));
        let ids = [1, 2, 3].map(|n| node.agent().send(task, n));
        node.agent().ends(&ids[2], "dead");
        let run = |arguments: &[&str]| {
            succeed(
                world
                    .lasthop(&["deliveries"])
                    .args(arguments)
                    .env("LASTHOP_KEY", ADMIN_KEY),
            )
        };

        let list = run(&["list", "--task", task, "--state", "dead", "--limit", "2"]);
        assert!(list.contains(&ids[2]) && !list.contains(&ids[0]), "{list}");
        let token = list.rsplit(' ').next().unwrap();
        assert!(run(&["list", "--page-token", token]).contains(&ids[0]));
        assert_eq!(run(&["list", "--owner", "zeta"]), "No delivery matches.");
        let shown = run(&["show", &ids[0]]);
        assert!(
            shown.contains("is dead (rejected)") && shown.contains("403"),
            "{shown}"
        );
        assert!(!format!("{list}{shown}").contains('\u{202e}'));

        run(&["replay", &ids[2]]);
        node.agent().ends(&ids[2], "delivered");
        assert!(run(&["replay", "--task", task]).starts_with("Replayed 2."));
        node.agent().ends(&ids[1], "delivered");
        assert_eq!(numbers(&receiver), [1, 2, 3, 3, 1, 2]);

        let event = format!("evt_{}", "ab".repeat(16));
        for (arguments, complaint) in [
            (&["list"][..], "LASTHOP_KEY"),
            (&["list", "--key", "wrong"], "401"),
            (&["show", "dlv_1", "--key", ADMIN_KEY], "not found"),
            (&["show", &event, "--key", ADMIN_KEY], "list --event"),
            (&["replay", "--key", ADMIN_KEY], "say what to replay"),
            (
                &["replay", "--task", "", "--key", ADMIN_KEY],
                "An empty filter",
            ),
            (
                &[
                    "list",
                    "--key",
                    ADMIN_KEY,
                    "--server",
                    "http://127.0.0.1:4701",
                ],
                "lasthop serve",
            ),
        ] {
            let said = world.refuse(&[&["deliveries"], arguments].concat());
            assert!(said.contains(complaint), "{said}");
        }
    });
}

#[test]
fn an_empty_variable_counts_as_unset() {
    World::on_sqlite(|world| {
        for blank in ["", " "] {
            let names = ["CONFIG", "LOG", "DATA", "DATABASE", "ENCRYPTION_KEY"];
            let mut create = world.lasthop(&["keys", "create", "--role", "admin", "--name", "a"]);
            succeed(create.envs(names.map(|name| (format!("LASTHOP_{name}"), blank))));
        }
        assert_eq!(world.sql("SELECT count(*) FROM api_keys"), "2");
        assert!(
            world
                .refuse(&["check", "--config", ""])
                .contains("--config")
        );
    });
}

#[test]
fn a_wrong_address_to_listen_on_gets_an_example() {
    World::on_sqlite(|world| {
        let example = "such as 127.0.0.1:4700";
        for [command, flag, address] in [
            ["serve", "--listen", "4700"],
            ["serve", "--operations-listen", ":9090"],
            ["proxy", "--listen", "localhost:4750"],
            ["proxy", "--operations-listen", "0.0.0.0"],
            ["listen", "--listen", "http://127.0.0.1:4800"],
        ] {
            let complaint = world.refuse(&[command, flag, address]);
            assert!(
                complaint.contains(flag) && complaint.contains(example),
                "{complaint}"
            );
        }
        for settings in ["listen = 4700", "[proxy]\noperations_listen = ':9090'"] {
            world.configure(settings);
            let complaint = world.refuse(&["check"]);
            assert!(complaint.contains(example), "{complaint}");
        }
    });
}
