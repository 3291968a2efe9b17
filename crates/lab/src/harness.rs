//! Runs a `#[test]` function inside the seal.

use std::{env, process::Command, thread};

use crate::network::{Capture, Network};
use crate::seal::{self, Privacy, Seal};

/// Runs the calling test again, alone, in a sealed network, and calls `test` there.
///
/// Make this call the whole body of a `#[test]` function: code around it runs twice, once on the
/// host's network. Inside, the proxy variables are unset, the user is not root, and every process
/// ends with the test.
///
/// # Panics
///
/// If the host allows no namespaces, the seal does not hold, or the inner run fails or does not
/// reach the end of `test`.
pub fn sealed(test: impl FnOnce(&Network)) {
    let thread = thread::current();
    let name = thread.name().expect("call `sealed` on the test's thread");
    if env::var(INSIDE).is_ok_and(|inside| inside == name) {
        run_here(test);
    } else {
        run_again(name);
    }
}

/// [`sealed`] for a test that awaits. It gets a multi-threaded Tokio runtime on the sender's host.
pub fn sealed_async(test: impl AsyncFnOnce(&Network)) {
    sealed(|network| {
        let runtime = tokio::runtime::Runtime::new().expect("start the test's runtime");
        runtime.block_on(test(network));
        runtime.shutdown_background();
    });
}

fn run_here(test: impl FnOnce(&Network)) {
    let seal = Seal::check(&Privacy::default()).expect("the seal holds");
    let network = Network::new(&seal, Capture::Openings).expect("build the network");
    network.enter().expect("move to the sender's host");
    test(&network);
    println!("{FINISHED}");
}

fn run_again(name: &str) {
    let mut command = Command::new(env::current_exe().expect("find the test binary"));
    command
        .args([name, "--exact", "--nocapture"])
        .env(INSIDE, name);
    for variable in ["http_proxy", "https_proxy", "all_proxy", "no_proxy"] {
        command
            .env_remove(variable)
            .env_remove(variable.to_uppercase());
    }
    let output = seal::isolate(&mut command)
        .output()
        .unwrap_or_else(|error| panic!("no namespaces: {error}\n{}", seal::ADVICE));

    let stdout = String::from_utf8_lossy(&output.stdout);
    print!("{stdout}");
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success(), "`{name}` failed inside the seal");
    assert!(
        stdout.contains(FINISHED),
        "`{name}` did not run in the seal"
    );
}

const INSIDE: &str = "LASTHOP_SEALED_TEST";
const FINISHED: &str = "the sealed test ran to its end";
