//! The manual's shell blocks, run as they are written.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::Command;

use crate::support::*;

/// The page that has the blocks marked `sh quickstart`.
const QUICK_START: &str = "README.md";
const OPERATIONS: &str = "docs/service-operations.md";

fn blocks(page: &str, mark: &str) -> Vec<String> {
    let text = fs::read_to_string(Path::new(CHECKOUT).join(page)).unwrap();
    let opening = format!("```sh {mark}\n");
    let blocks = text.split(&opening).skip(1);
    let blocks =
        Vec::from_iter(blocks.map(|rest| rest.split("```").next().unwrap().trim().to_owned()));
    assert!(!blocks.is_empty(), "{page} has no {mark} block");
    blocks
}

/// A shell in which `lasthop` and `cargo run --release --` are the binary under test.
fn shell(world: &World, script: &str) -> Command {
    let bin = world.path("bin");
    if fs::create_dir(&bin).is_ok() {
        let cargo =
            "#!/bin/sh\n[ \"$1 $2 $3\" = 'run --release --' ] && shift 3 && exec lasthop \"$@\"\n";
        fs::write(bin.join("cargo"), cargo).unwrap();
        fs::set_permissions(bin.join("cargo"), fs::Permissions::from_mode(0o755)).unwrap();
        symlink(env!("CARGO_BIN_EXE_lasthop"), bin.join("lasthop")).unwrap();
        symlink(Path::new(CHECKOUT).join("fixtures"), world.path("fixtures")).unwrap();
    }
    let mut shell = world.program("sh");
    let path = format!(
        "{}:{}:{}",
        bin.display(),
        Postgres::tools().display(),
        std::env::var("PATH").unwrap()
    );
    shell
        .args(["-ec", script])
        .env("PATH", path)
        .env_remove("LASTHOP_CONFIG");
    shell
}

#[test]
fn cargo_run_means_the_binary_that_the_shell_stands_in() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let workspace: Value = serde_json::from_str(&succeed(&mut cargo)).unwrap();
    let packages = workspace["packages"].as_array().unwrap().iter();
    let defaults = packages.filter_map(|package| package["default_run"].as_str());
    assert_eq!(Vec::from_iter(defaults), ["lasthop"]);
}

#[test]
fn the_quick_start_goes_from_a_key_to_a_receipt() {
    World::on_sqlite(|world| {
        let blocks = blocks(QUICK_START, "quickstart");
        let [run, restart, listen, steps @ ..] = &blocks[..] else {
            panic!("too few blocks")
        };
        assert_eq!(run, "cargo run --release -- serve");
        let terminal = |block: &str| shell(world, &format!("exec {block}"));

        let mut first = world.start(terminal(run), 4700);
        first.anonymous().get("/readyz").expect(200);
        first.signal("INT");
        assert!(first.wait().success());
        let _service = world.start(terminal(restart), 4700);
        let _receiver = world.start(terminal(listen), 4800);
        let printed = succeed(&mut shell(world, &steps.join("\n")));

        let replies = serde_json::Deserializer::from_str(&printed).into_iter::<Value>();
        let [config, event, ledger] = &Vec::from_iter(replies.map(Result::unwrap))[..] else {
            panic!("{printed}")
        };
        assert_eq!(config["url"], "http://127.0.0.1:4800/hook");
        assert_eq!(event["deliveries"][0]["state"], "delivered");
        assert_eq!(
            ledger["deliveries"][0]["attempts"][0]["hops"][0]["dialed"],
            "127.0.0.1:4800"
        );
        let received = || fs::read_to_string(world.path("4800.out")).unwrap();
        eventually("the push printed", || {
            received().contains(config["taskId"].as_str().unwrap())
        });
    });
}

#[test]
fn the_first_start_at_a_terminal_shows_steps_that_work() {
    World::on_sqlite(|world| {
        let at_terminal = "exec script -qfc 'lasthop serve' /dev/null >&2";
        let (node, receiver) = (
            world.start(shell(world, at_terminal), 4700),
            world.receiver(),
        );
        eventually("the whole hint", || node.log().contains("--allow"));
        let log = node.log();
        let steps = Vec::from_iter(log.lines().filter(|line| line.starts_with("  ")));
        let steps = steps
            .join("\n")
            .replace("https://YOUR-RECEIVER", &url(&receiver, ""));
        succeed(&mut shell(world, &steps));
        assert_eq!(receiver.wait_for(1).len(), 1);
    });
}

on_both_engines! {
    fn a_backup_of_a_running_service_is_restored(world) {
        let (node, receiver) = (world.serve("retry = ['1h']"), world.receiver());
        script(&receiver, [Reply::status(500)]);
        let config = json!({"url": url(&receiver, "/"), "token": "kept"});
        node.acme().try_register("t", &config).expect(200);
        let id = node.agent().send("t", 1);
        node.agent().attempted(&id);

        let engine = if world.postgres.is_some() { "postgres" } else { "sqlite" };
        let [backup, restore] = &blocks(OPERATIONS, engine)[..] else { panic!("not two blocks") };
        succeed(&mut shell(world, backup));
        drop(node);
        match &world.postgres {
            Some(postgres) => drop(postgres.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")),
            None => fs::remove_dir_all(world.path("lasthop-data")).unwrap(),
        }
        succeed(&mut shell(world, restore));

        let node = world.node(4700);
        node.agent().replay(&id).expect(202);
        assert_eq!(node.agent().ends(&id, "delivered")["attempts"][0]["outcome"], "rejected");
        assert_eq!(receiver.requests()[1].header("a2a-notification-token"), Some("kept"));
    }
}
