//! Bad input gets a 4xx that names its cause, and nothing is stored.

use std::fs;

use crate::support::*;

on_both_engines! {
    fn bad_requests_are_refused_and_leave_nothing_behind(world) {
        let (node, receiver) = (world.serve("[send]\nmax_event_size = '2 KiB'"), world.receiver());
        let (api, good) = (node.acme(), event("t", 1).to_string());
        api.register("t", &url(&receiver, "/"));

        let large = format!("{good}{}", " ".repeat(2048));
        let untasked = r#"{"message": {"messageId": "m"}}"#;
        for (api, path, body, status, cause) in [
            (&api, "/v1/events", "{", 400, "JSON"),
            (&api, "/v1/events", "", 400, "JSON"),
            (&api, "/v1/events", untasked, 400, "task"),
            (&api, "/v1/events", &event("a\0b", 1).to_string(), 400, "task"),
            (&api, "/v1/events", &event(&"t".repeat(1500), 1).to_string(), 400, "task"),
            (&api, "/v1/events", &large, 413, "max_event_size"),
            (&api, "/v1/events?wait=soon", &good, 400, "wait"),
            (&api, "/v1/events?wait=1h", &good, 400, "wait"),
            (&api, "/v1/events?confg=c", &good, 400, "confg"),
            (&api.owner("%FF"), "/v1/events", &good, 400, "Lasthop-Owner"),
            (&api.owner("100%"), "/v1/events", &good, 400, "Lasthop-Owner"),
            (&api.owner("a%00"), "/v1/events", &good, 400, "Lasthop-Owner"),
            (&api.owner(""), "/v1/events", &good, 400, "Lasthop-Owner"),
            (&api.with("lasthop-owner", "zeta"), "/v1/events", &good, 400, "twice"),
            (&api.with("Idempotency-Key", "é"), "/v1/events", &good, 400, "Idempotency-Key"),
            (&api, "/v1/deliveries/replay?state=dying", "", 400, "state"),
            (&api, "/v1/deliveries/replay?task=%00", "", 400, "task"),
            (&api, "/v1/deliveries/replay?page_token=x", "", 400, "page token"),
            (&api, "/v1/tasks/%FF/pushNotificationConfigs", "{}", 400, "task"),
            (&node.agent(), "/v1/tasks/u/pushNotificationConfigs", "{}", 400, "Lasthop-Owner"),
            (&node.agent(), "/v1/check", "{}", 400, "Lasthop-Owner"),
            (&api, "/v1/deliveries", "", 405, "method"),
            (&api, "/v2/events", &good, 404, "route"),
        ] {
            let message = api.call("POST", path, body).expect(status)["error"]["message"].to_string();
            assert!(message.contains(cause), "{path} {body}: {message}");
        }

        let hook = url(&receiver, "/");
        let userinfo = hook.replace("//", "//u:hunter2@");
        let bearer = json!({"scheme": "Bearer", "credentials": "hunter2"});
        for config in [
            json!([]),
            json!({"token": "hunter2"}),
            json!({"url": "ftp://hunter2.example/"}),
            json!({"url": hook, "token": "hunter2\r\nX-Evil: 1"}),
            json!({"url": hook, "token": "whsec_hunter2!"}),
            json!({"url": hook, "authentication": "hunter2"}),
            json!({"url": hook, "authentication": {"scheme": "Basic", "credentials": " "}}),
            json!({"url": userinfo, "authentication": bearer}),
            json!({"url": hook, "id": "a\0"}),
            json!({"url": hook, "taskId": "another"}),
            json!({"url": hook, "metadata": {"big": "x".repeat(5000)}}),
        ] {
            let answer = api.try_register("u", &config);
            assert!(!answer.text.contains("hunter2"), "{}", answer.text);
            assert_eq!(answer.status, 400, "{config}");
        }
        let stored = "SELECT (SELECT count(*) FROM events) + (SELECT count(*) FROM idempotency) \
                      + (SELECT count(*) FROM tasks) + (SELECT count(*) FROM configs)";
        assert_eq!(world.sql(stored), "2");
        api.ends(&api.send("t", 1), "delivered");
    }

    fn a_quota_says_which_it_is_and_binds_only_its_owner(world) {
        let node = world.serve("retry = ['1h']\nconfigs_per_task = 2\nbacklog_per_owner = 3");
        let (api, zeta, receiver) = (node.acme(), node.agent().owner("zeta"), world.receiver());
        always(&receiver, Reply::status(500));
        let config = json!({"url": url(&receiver, "/")});
        api.register("many", &url(&receiver, "/"));
        api.try_register("many", &config).expect(200);
        api.try_register("many", &config).refused(400, "configs_per_task");
        api.register("many", &url(&receiver, "/updated"));

        api.register("t", &url(&receiver, "/"));
        (1..=3).for_each(|n| drop(api.send("t", n)));
        let fourth = api.with("Idempotency-Key", "k");
        fourth.post("/v1/events", &event("many", 4)).refused(429, "backlog_per_owner");
        zeta.register("z", &url(&receiver, "/"));
        zeta.send("z", 1);
        api.call("DELETE", "/v1/tasks/t/pushNotificationConfigs/c", "").expect(200);
        fourth.send("many", 4);
    }

    fn configs_read_back_in_a2a_form_and_are_paged(world) {
        let (node, receiver) = (world.serve(""), world.receiver());
        let (api, hook) = (node.acme(), url(&receiver, "/"));
        let config = json!({
            "task_id": "t", "id": "", "url": hook, "tenant": "eu", "metadata": {"wire": "0.3"},
            "token": "x", "authentication": {"scheme": "Bearer", "credentials": "y"},
        });
        let created = [(); 3].map(|()| api.try_register("t", &config).expect(200));
        for (field, value) in [
            ("taskId", json!("t")), ("url", json!(hook)), ("tenant", json!("eu")), ("token", json!(null)),
            ("metadata", json!({"wire": "0.3"})), ("authentication", json!({"scheme": "Bearer"})),
        ] {
            assert_eq!(created[0][field], value);
        }
        let path = "/v1/tasks/t/pushNotificationConfigs";
        assert_eq!(api.get(&format!("{path}/{}", created[1]["id"].as_str().unwrap())).json, created[1]);
        let first = api.get(&format!("{path}?pageSize=2")).expect(200);
        assert_eq!(first["configs"], json!(created[..2]));
        let rest = api.get(&format!("{path}?pageToken={}", first["nextPageToken"].as_str().unwrap()));
        assert_eq!(rest.expect(200), json!({"configs": [created[2]], "nextPageToken": ""}));

        assert_eq!(api.get(&format!("{path}?agent=bot")).expect(200)["configs"], json!(created));
        api.get(&format!("{path}?agent=another")).refused(404, "task_not_found");
        api.get(&format!("{path}?agent=%00")).refused(400, "invalid_name");
    }
}

#[test]
fn every_form_of_event_arrives_as_it_was_sent() {
    World::on_sqlite(|world| {
        let (node, receiver) = (world.serve(""), world.receiver());
        let captures = fs::read_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/../../fixtures/captures"
        ));
        let captures = captures.unwrap().map(|entry| entry.unwrap().path());
        let captures = captures.filter(|path| path.extension().is_some_and(|it| it == "http"));
        let captures = captures.map(|path| fs::read_to_string(path).unwrap());
        let mut bodies =
            Vec::from_iter(captures.map(|it| it.split_once("\r\n\r\n").unwrap().1.into()));
        bodies.push(r#"{"status_update": {"task_id": "t", "status": {"state": 2}}}"#.to_owned());
        assert_eq!(bodies.len(), 22);

        for body in &bodies {
            let event: Value = serde_json::from_str(body).unwrap();
            let inner = match event.get("kind") {
                Some(_) => &event,
                None => event.as_object().unwrap().values().next().unwrap(),
            };
            let task = ["taskId", "task_id", "id"]
                .iter()
                .find_map(|name| inner[name].as_str());
            node.acme().register(task.unwrap(), &url(&receiver, "/"));
            let with_bom = format!("\u{feff}{body}");
            node.agent()
                .call("POST", "/v1/events?wait=60s", &with_bom)
                .expect(202);
        }
        assert_eq!(
            Vec::from_iter(receiver.requests().iter().map(|it| &it.body)),
            Vec::from_iter(&bodies)
        );
    });
}

#[test]
fn an_empty_page_size_or_token_is_the_default() {
    World::on_sqlite(|world| {
        let (node, receiver) = (world.serve(""), world.receiver());
        let api = node.acme();
        api.register("t", &url(&receiver, "/"));
        api.ends(&api.send("t", 1), "delivered");
        for path in ["/v1/deliveries", "/v1/tasks/t/pushNotificationConfigs"] {
            let whole = api.get(path).expect(200);
            for query in [
                "page_size=&page_token=",
                "pageSize=&pageToken=",
                "page_size=0",
            ] {
                assert_eq!(api.get(&format!("{path}?{query}")).expect(200), whole);
            }
            for query in ["page_size=-1", "page_size=ten"] {
                api.get(&format!("{path}?{query}"))
                    .refused(400, "invalid_query");
            }
        }
        let replay = "/v1/deliveries/replay?state=delivered&page_size=";
        assert_eq!(api.call("POST", replay, "").expect(202)["replayed"], 1);
    });
}
