//! Signing keys and `whsec_` secrets change without losing a push.

use std::collections::BTreeSet;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use lasthop_verify::{Expected, Jwt, Keys, Verifier};

use crate::support::*;

const ISSUER: &str = "https://push.example";

fn accepts(verifier: &Verifier, request: &Request) -> bool {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    runtime
        .block_on(verifier.verify(&request.headers, request.body.clone()))
        .is_ok()
}

fn key_id(request: &Request) -> String {
    let token = request
        .header("authorization")
        .unwrap()
        .trim_start_matches("Bearer ");
    let header = BASE64_URL_SAFE_NO_PAD
        .decode(token.split('.').next().unwrap())
        .unwrap();
    serde_json::from_slice::<Value>(&header).unwrap()["kid"]
        .as_str()
        .unwrap()
        .into()
}

on_both_engines! {
    fn a_rotation_in_mid_stream_loses_none(world) {
        // With no retries, one refusal by the receiver would be a loss.
        world.configure(&format!("retry = []\n[signing]\nissuer = '{ISSUER}'\n\
            [[grant]]\nowners = ['acme']\ncidrs = ['127.0.0.1']\nports = [4800]"));
        let ports = if world.postgres.is_some() { 4700..4703 } else { 4700..4701 };
        let nodes = Vec::from_iter(ports.map(|port| world.node(port)));
        let (hook, witness) = ("http://127.0.0.1:4800/hook", world.receiver());
        let _receiver = world.start(world.lasthop(&[
            "listen", "--jwks", "http://127.0.0.1:4700/.well-known/jwks.json", "--issuer", ISSUER,
            "--audience", hook, "--agent", "bot", "--owner", "acme",
        ]), 4800);
        for url in [hook, &url(&witness, "/")] {
            let config = json!({"url": url, "authentication": {"scheme": "Bearer"}});
            nodes[0].acme().try_register("t", &config).expect(200);
        }
        let mut sent = 0;
        let mut send = || {
            sent += 1;
            let reply = nodes[sent % nodes.len()].agent().post("/v1/events?wait=60s", &event("t", sent));
            let states = reply.expect(202)["deliveries"].take();
            assert_eq!([&states[0]["state"], &states[1]["state"]], ["delivered"; 2]);
            key_id(witness.requests().last().unwrap())
        };

        let old = send();
        let new = world.run(&["keys", "rotate-signing", "--notice", "8s", "--json"]);
        let new = serde_json::from_str::<Value>(&new).unwrap()["id"].as_str().unwrap().to_owned();
        let published = |node: &Node| node.anonymous().get("/.well-known/jwks.json");
        eventually("the new key in use", || {
            let was_published = nodes.iter().all(|node| published(node).text.contains(&new));
            let is_new = send() == new;
            assert!(was_published || !is_new, "a key signed before it was published");
            is_new
        });
        nodes.iter().for_each(|_| assert_eq!(send(), new));

        // The last token of the old key still verifies against what is published now.
        let keys = Keys::from_json(published(&nodes[0]).text).unwrap();
        let jwt = Jwt::new(keys, ISSUER, url(&witness, "/"));
        let jwt = jwt.agents(Expected::one_of(["bot"])).owners(Expected::one_of(["acme"]));
        let verifier = Verifier::for_tasks(Expected::one_of(["t"])).jwt(jwt).build().unwrap();
        let requests = witness.requests();
        assert!(requests.iter().all(|request| accepts(&verifier, request)));
        assert_eq!(BTreeSet::from_iter(requests.iter().map(key_id)), [old.clone(), new.clone()].into());

        // An hour later the old key is withdrawn.
        drop(nodes);
        world.sql("UPDATE signing_keys SET active_from = active_from - 3600000");
        let node = world.serve("retention = '1s'");
        eventually("the old key withdrawn", || !published(&node).text.contains(&old));
        assert!(published(&node).text.contains(&new));
    }

    fn an_updated_secret_signs_beside_the_old_one_for_a_while(world) {
        let (node, receiver) = (world.serve(""), world.receiver());
        let secrets = [1, 2, 3, 4].map(|n| format!("whsec_{}", BASE64_STANDARD.encode([n; 32])));
        let api = node.acme();
        let register = |secret: usize, path| {
            let config = json!({"id": "c", "url": url(&receiver, path), "token": secrets[secret]});
            api.try_register("t", &config).expect(200);
        };
        let signed_with = || {
            api.ends(&api.send("t", 1), "delivered");
            let request = receiver.requests().pop().unwrap();
            let verifier = |n: usize| Verifier::for_tasks(Expected::any()).token(&secrets[n]).build();
            Vec::from_iter((0..4).filter(|n| accepts(&verifier(*n).unwrap(), &request)))
        };

        register(0, "/");
        assert_eq!(signed_with(), [0]);
        for _repeated in 0..2 {
            register(1, "/");
            assert_eq!(signed_with(), [0, 1]);
        }
        register(2, "/elsewhere");
        assert_eq!(signed_with(), [2]);

        drop(node);
        let _node = world.serve("secret_overlap = '1s'");
        register(3, "/elsewhere");
        eventually("the overlap end", || signed_with() == [3]);
    }
}

#[test]
fn a_signed_token_cannot_be_asked_for_until_there_is_an_issuer() {
    World::on_sqlite(|world| {
        let (node, receiver) = (world.serve(""), world.receiver());
        let config = json!({"url": url(&receiver, "/"), "authentication": {"scheme": "Bearer"}});
        node.acme()
            .try_register("t", &config)
            .refused(400, "no_issuer");
        world.configure(&format!("[signing]\nissuer = '{ISSUER}'"));
        node.reload();
        node.acme().try_register("t", &config).expect(200);
    });
}
