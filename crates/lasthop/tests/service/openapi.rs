//! The running service does what `/openapi.json` says.

use std::fs;

use crate::schemas;
use crate::support::*;

#[test]
fn the_description_is_served_with_no_key() {
    World::on_sqlite(|world| {
        let served = world.serve("").anonymous().get("/openapi.json");
        assert_eq!(served.status, 200);
        assert!(served.text == schemas::committed("openapi").trim());
    });
}

#[test]
fn schemathesis_finds_no_fault() {
    let python = schemas::python();
    World::on_sqlite(|world| {
        let (node, receiver) = (world.serve("retry = []"), world.receiver());
        // The description's examples name this host and the task `t-1`, which the run erases.
        world
            .net
            .dns()
            .answer("hooks.example.com", &[receiver.ip()]);
        let config = json!({"id": "main", "url": "http://hooks.example.com/"});
        for task in ["t-1", "kept"] {
            node.acme().try_register(task, &config).expect(200);
        }
        let delivery = node.acme().send("kept", 1);
        node.acme().ends(&delivery, "delivered");

        let settings = include_str!("schemas/schemathesis.toml").replace("$DELIVERY", &delivery);
        fs::write(world.path("schemathesis.toml"), settings).unwrap();
        let mut run = world.program(python.with_file_name("schemathesis").to_str().unwrap());
        run.args(["run", "http://127.0.0.1:4700/openapi.json"]);
        run.envs([("AGENT_KEY", AGENT_KEY), ("ADMIN_KEY", ADMIN_KEY)]);
        assert!(run.status().unwrap().success());
        assert!(!node.log().contains("panicked"));
    });
}
