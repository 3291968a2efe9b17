use lasthop_lab::sealed;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit, setrlimit};

use super::identity::{AGENTS, credential};
use crate::cli::{curl, status};
use crate::daemon::Daemon;
use crate::wire::Wire;
use crate::{A, PRIVATE_PROXY, eventually};

fn get(fields: &str) -> String {
    format!("GET http://{A}/ HTTP/1.1\r\n{fields}\r\n")
}

#[test]
fn one_principal_at_its_limits_leaves_the_others_alone() {
    sealed(|net| {
        let proxy = Daemon::proxy(
            net,
            PRIVATE_PROXY,
            &format!("{AGENTS}max_connections_per_principal = 2"),
        );
        let (_receiver, listener) = (net.http((A, 80)).unwrap(), net.listen((A, 443)).unwrap());
        let [greedy, modest] = ["greedy", "modest"].map(|owner| {
            format!(
                "Proxy-Authorization: {}\r\n",
                credential(net, "bot", owner, "proxy_authorization")
            )
        });
        let ask = |fields: &str| Wire::to(proxy.address).ask(get(fields));

        let held = [(); 2].map(|()| Wire::tunnel(proxy.address, &listener, &greedy));
        assert!(ask(&greedy).contains(
            "429 Too Many Requests\r\nProxy-Status: lasthop; error=connection_limit_reached"
        ));
        assert_eq!(status(&ask(&modest)), "200");
        drop(held);
        eventually(|| (status(&ask(&greedy)) == "200").then_some(()));

        proxy.reload(&format!("{AGENTS}requests_per_second_per_principal = 1"));
        assert!((0..20).any(|_| ask(&greedy).contains("Retry-After: 1")));
        assert_eq!(status(&ask(&modest)), "200");
    });
}

#[test]
fn each_limit_has_a_clear_answer() {
    sealed(|net| {
        let limits = "[proxy]\nmax_header_size = '1 KiB'\nheader_timeout = '2s'\nconnect_timeout = '2s'\nidle_timeout = '2s'";
        let proxy = Daemon::proxy(net, PRIVATE_PROXY, limits);
        let (_receiver, silent) = (net.http((A, 80)).unwrap(), net.listen((A, 443)).unwrap());
        let (mut idle_tunnel, _origin) = Wire::tunnel(proxy.address, &silent, "");
        let started = [
            (get(&format!("X: {}\r\n", "x".repeat(900))), "200"),
            (get(&format!("X: {}\r\n", "x".repeat(1100))), "431"),
            ("GET http://".to_owned(), "408"),
            (format!("GET https://{A}/ HTTP/1.1\r\n\r\n"), "504"),
            (format!("GET http://{A}:443/ HTTP/1.1\r\n\r\n"), "504"),
        ]
        .map(|(request, expected)| {
            let mut client = Wire::to(proxy.address);
            client.say(request);
            (client, expected)
        });
        for (mut client, expected) in started {
            assert_eq!(status(&client.head()), expected);
            client.rest();
        }
        assert!(idle_tunnel.rest().is_empty());

        let small = Daemon::proxy(net, "10.0.0.3:3128", "[proxy]\nmax_connections = 1");
        let mut first = Wire::to(small.address);
        assert_eq!(status(&first.ask(get(""))), "200");
        assert_eq!(status(&Wire::to(small.address).ask(get(""))), "503");
    });
}

#[test]
fn running_out_of_descriptors_is_outlived() {
    sealed(|net| {
        let proxy = Daemon::proxy(net, PRIVATE_PROXY, "");
        let receiver = net.https((A, 443), &["hooks.example"]).unwrap();
        net.dns().answer("hooks.example", &[receiver.ip()]);
        let request = "GET https://hooks.example/ HTTP/1.1\r\n\r\n";
        let few = Rlimit {
            current: Some(40),
            maximum: Some(40),
        };
        prlimit(Some(Pid::from_child(&proxy.child)), Resource::Nofile, few).unwrap();
        let mut crowd: Vec<_> = (0..80).map(|_| Wire::to(proxy.address)).collect();
        eventually(|| proxy.log().contains("cannot accept").then_some(()));
        assert!(status(&crowd[0].ask(request)).starts_with('5'));
        drop(crowd);
        eventually(|| (status(&Wire::to(proxy.address).ask(request)) == "200").then_some(()));
    });
}

#[test]
fn a_client_that_has_left_soon_gives_up_its_seat() {
    sealed(|net| {
        let proxy = Daemon::proxy(net, PRIVATE_PROXY, "[proxy]\nhalf_closed_timeout = '1s'");
        let listener = net.listen((A, 80)).unwrap();
        for (method, target) in [
            ("CONNECT", format!("{A}:80")),
            ("GET", format!("http://{A}/")),
        ] {
            let mut client = Wire::to(proxy.address);
            client
                .say(format!("{method} {target} HTTP/1.1\r\n\r\n"))
                .half_close();
            let mut silent_origin = Wire::accept(&listener);
            silent_origin.rest();
            let line = proxy.decision("method", method);
            assert!(
                line["verdict"] == "allowed" && line["reason"] == "idle_timeout",
                "{line}"
            );
        }
    });
}

/// Ten thousand tunnels take 21,200 descriptors. Under a lower hard limit, as many as fit.
#[test]
fn a_request_is_served_beside_idle_tunnels_and_dripping_clients() {
    sealed(|net| {
        let maximum = getrlimit(Resource::Nofile).maximum;
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: maximum,
                maximum,
            },
        )
        .unwrap();
        let tunnels = (maximum.unwrap_or(u64::MAX).saturating_sub(1200) / 2).min(10_000);
        assert!(
            tunnels >= 1000,
            "raise the hard limit on open files to 21200"
        );
        println!("with {tunnels} idle tunnels");

        let proxy = Daemon::proxy(net, PRIVATE_PROXY, "[proxy]\nheader_timeout = '10m'");
        let (receiver, listener) = (net.http((A, 80)).unwrap(), net.listen((A, 443)).unwrap());
        let mut idle: Vec<_> = (0..tunnels)
            .map(|_| Wire::tunnel(proxy.address, &listener, ""))
            .collect();
        let mut dripping: Vec<_> = (0..1000).map(|_| Wire::to(proxy.address)).collect();
        for drop in ["G", "E", "T"] {
            dripping.iter_mut().for_each(|client| _ = client.say(drop));
            assert_eq!(
                status(&curl(net, &proxy.url(), &[&format!("http://{A}/")])),
                "200"
            );
        }
        assert_eq!(receiver.requests().len(), 3);

        let (client, origin) = &mut idle[0];
        client.say("awake");
        origin.until("awake");
        assert_eq!(status(&dripping[0].ask(&get("")[3..])), "200");
    });
}
